// The definitions that exported matrix products draw on. Each may use only those above it.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <complex>
#include <cstdio>
#include <cstring>
#include <limits>
#include <string>
#include <vector>

// Zeros that have unreadable memory `gap` bytes before or after them.
template <typename T>
T* guarded(long count, long gap = 0, bool before = false) {
  const long page = getpagesize(), guard = 1L << 30, size = count * sizeof(T);
  const long room = ((size + gap) / page + 1) * page;
  auto* start = (char*)mmap(0, room + 2 * guard, 0, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  mprotect(start + guard, room, PROT_READ | PROT_WRITE);
  return (T*)(start + guard + (before ? gap : room - gap - size));
}

using Number = std::complex<double>;

template <typename T>
Number widen(T value) {
  if constexpr (requires { value.imag(); }) {
    return {value.real(), value.imag()};
  } else {
    return double(value);
  }
}

template <typename T>
T narrow(Number value) {
  if constexpr (requires(T any) { any.imag(); }) {
    return T(value.real(), value.imag());
  } else {
    return T(value.real());
  }
}

template <typename T>
T poison() {
  using Limits = std::numeric_limits<T>;
  if constexpr (requires(T any) { any.imag(); }) {
    return T(poison<typename T::value_type>(), poison<typename T::value_type>());
  } else {
    return Limits::has_signaling_NaN ? Limits::signaling_NaN() : Limits::max();
  }
}

// A matrix as the product sees it: small whole numbers, with NaN between them.
template <typename T>
struct Matrix {
  T* memory;
  long size, first, batches, rows, columns, batch_stride, row_stride, column_stride;

  T& at(long batch, long row, long column) const {
    return memory[first + batch * batch_stride + row * row_stride + column * column_stride];
  }
  void each(auto visit) const {
    for (long batch = 0; batch < batches; ++batch) {
      for (long row = 0; row < rows; ++row) {
        for (long column = 0; column < columns; ++column) visit(batch, row, column);
      }
    }
  }
  long watched() const { return std::min(size, 1L << 24); }
  Matrix filled() const {
    const auto draw = [] { return rand() % 2 ? 1 + rand() % 2 : -1 - rand() % 2; };
    std::fill_n(memory, watched(), poison<T>());
    each([&](long b, long i, long j) { at(b, i, j) = narrow<T>(Number(draw(), draw())); });
    return *this;
  }
};

// Copies one triangle over the other.
template <typename T>
void mirror(const Matrix<T>& a, bool hermitian) {
  a.each([&](long, long i, long j) {
    const Number other = widen(a.at(0, j, i));
    if (i > j) a.at(0, i, j) = narrow<T>(hermitian ? std::conj(other) : other);
    if (i == j && hermitian) a.at(0, i, j) = narrow<T>(other.real());
  });
}

// The routine must neither read nor write the triangle that is not stored.
template <typename T>
void keep_triangle(const Matrix<T>& a, bool upper) {
  a.each([&](long, long i, long j) {
    if (upper ? i > j : i < j) a.at(0, i, j) = poison<T>();
  });
}

// Leaves few enough terms that every sum fits a narrow type.
template <typename T>
void thin_out(const Matrix<T>& a) {
  a.each([&](long b, long i, long j) {
    if (j % (a.columns / 15 + 1) != 0) a.at(b, i, j) = T(0);
  });
}

// alpha * a * b + beta * c, element by element.
template <typename T>
std::vector<Number> product(Number alpha, const Matrix<T>& a, bool conjugate_a, const Matrix<T>& b,
                            bool conjugate_b, Number beta, const Matrix<T>& c) {
  std::vector<Number> result;
  c.each([&](long batch, long i, long j) {
    Number sum = 0;
    for (long k = 0; k < a.columns; ++k) {
      const Number x = widen(a.at(batch, i, k)), y = widen(b.at(batch, k, j));
      sum += (conjugate_a ? std::conj(x) : x) * (conjugate_b ? std::conj(y) : y);
    }
    result.push_back(alpha * sum + beta * widen(c.at(batch, i, j)));
  });
  return result;
}

template <typename T>
void spoil(const Matrix<T>& m) {
  m.each([&](long b, long i, long j) { m.at(b, i, j) = poison<T>(); });
}

// Only elements whose column minus row lies in [low, high] are results.
template <typename T>
void check(const Matrix<T>& c, const std::vector<Number>& expected, long low = -1e9,
           long high = 1e9) {
  const Number* next = expected.data();
  c.each([&](long b, long i, long j) {
    const Number actual = widen(c.at(b, i, j)), due = *next++;
    if (j - i < low || j - i > high) return;
    c.at(b, i, j) = poison<T>();
    if (actual == due) return;
    printf("BUG: element (%ld, %ld) of result %ld is %g%+gi, but expected %g%+gi\n", i, j, b,
           actual.real(), actual.imag(), due.real(), due.imag());
    exit(10);
  });
  const T untouched = poison<T>();
  for (long at = 0; at < c.watched(); ++at) {
    if (memcmp(&c.memory[at], &untouched, sizeof(T)) == 0) continue;
    printf("BUG: offset %ld, between the result's elements, was written\n", at);
    exit(10);
  }
}

template <typename T>
void make_read_only(const Matrix<T>& m) {
  char* start = (char*)m.memory - (size_t)m.memory % getpagesize();
  mprotect(start, (char*)(m.memory + m.size) - start, PROT_READ);
}

extern "C" const char* bli_arch_string(int);

// Before 1.0, BLIS takes only the number of a kernel family.
void use_blis_kernels(const char* family) {
  int id = 0;
  while (strcmp(bli_arch_string(id), family) != 0 && strcmp(bli_arch_string(id), "generic")) ++id;
  setenv("BLIS_ARCH_TYPE", std::to_string(id).c_str(), 1);
}
