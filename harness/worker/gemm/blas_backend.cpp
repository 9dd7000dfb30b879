// Every call is built from a row of kSignatures. That rests on two facts of the 64-bit Linux ABIs:
// each integer argument takes a whole little-endian word, so one call suits LP64 and ILP64; and
// floating-point arguments have registers of their own, so they can all come last.
#include "worker/gemm/blas_backend.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "core/program/product_operation.hpp"
#include "worker/gemm/blas_library.hpp"

namespace tensorsan::gemm {
namespace {

enum Slot {
  kEnd,
  kSide,
  kUplo,
  kTransA,
  kTransB,
  kM,
  kN,
  kK,
  kRowsOfA,
  kColumnsOfA,
  kAlpha,
  kBeta,
  kA,
  kB,
  kC
};

struct Signature {
  std::string_view routine;
  std::array<Slot, 11> slots;  // An operand's slot stands for its address and leading dimension.
};

constexpr Signature kSignatures[] = {
    {"gemm", {kTransA, kTransB, kM, kN, kK, kAlpha, kA, kB, kBeta, kC}},
    {"gemv", {kTransA, kRowsOfA, kColumnsOfA, kAlpha, kA, kB, kBeta, kC}},
    {"dot", {kK, kA, kB}},
    {"syrk", {kUplo, kTransA, kM, kK, kAlpha, kA, kBeta, kC}},
    {"symm", {kSide, kUplo, kM, kN, kAlpha, kA, kB, kBeta, kC}},
    {"hemm", {kSide, kUplo, kM, kN, kAlpha, kA, kB, kBeta, kC}},
    {"symv", {kUplo, kM, kAlpha, kA, kB, kBeta, kC}},
    {"hemv", {kUplo, kM, kAlpha, kA, kB, kBeta, kC}},
};

enum Cblas { kRowMajor = 101, kColumnMajor, kNoTrans = 111, kUpper = 121, kLeft = 141 };
using Word = intptr_t;

template <typename Real>
class Call {
 public:
  Call(const Product& product, bool is_cblas) : product_(product), is_cblas_(is_cblas) {}
  Call(const Call&) = delete;

  void add_word(Word word) { words_[count_++] = word; }

  void add(const Signature& signature) {
    for (const Slot slot : signature.slots) add(slot);
    // Fortran passes the length of each option after the other arguments.
    while (options_-- > 0) add_word(1);
  }

  template <typename Result = void>
  Result invoke(void* function) const {
    return invoke<Result>(function, std::make_index_sequence<kMostWords>());
  }

 private:
  static constexpr size_t kMostWords = 15;

  template <typename Result, size_t... kAt>
  Result invoke(void* function, std::index_sequence<kAt...>) const {
    using Function = Result(decltype(Word(kAt))..., Real, Real);
    return reinterpret_cast<Function*>(function)(words_[kAt]..., alpha_[0], beta_[0]);
  }

  void add(Slot slot) {
    const Matrix& a = product_.a;
    switch (slot) {
      case kEnd:
        return;
      case kSide:
        return add_option("LR", kLeft, product_.a_on_right ? 1 : 0);
      case kUplo:
        return add_option("UL", kUpper, product_.upper ? 0 : 1);
      case kTransA:
        return add_transposition(a);
      case kTransB:
        return add_transposition(product_.b);
      case kM:
        return add_integer(product_.m);
      case kN:
        return add_integer(product_.n);
      case kK:
        return add_integer(product_.k);
      case kRowsOfA:
        return add_integer(a.transposed ? a.columns : a.rows);
      case kColumnsOfA:
        return add_integer(a.transposed ? a.rows : a.columns);
      case kAlpha:
        return add_scalar(alpha_);
      case kBeta:
        return add_scalar(beta_);
      case kA:
        return add_operand(a);
      case kB:
        return add_operand(product_.b);
      case kC:
        return add_operand(product_.c);
    }
  }

  void add_option(const char* letters, Cblas first, int choice) {
    add_word(is_cblas_ ? first + choice : Word(letters + choice));
    if (!is_cblas_) ++options_;
  }
  void add_transposition(const Matrix& matrix) {
    add_option("NTC", kNoTrans, matrix.conjugated ? 2 : matrix.transposed ? 1 : 0);
  }
  void add_integer(int64_t value) {
    integers_[count_] = value;
    add_word(is_cblas_ ? value : Word(&integers_[count_]));
  }
  void add_scalar(const std::array<Real, 2>& scalar) {
    if (!is_cblas_ || product_.element_size > int(sizeof(Real))) add_word(Word(scalar.data()));
  }
  // With a negative increment, BLAS still wants the lowest address.
  void add_operand(const Matrix& matrix) {
    add_word(Word(matrix.data + matrix.lowest * product_.element_size));
    add_integer(matrix.leading);
  }

  const Product& product_;
  const bool is_cblas_;
  const std::array<Real, 2> alpha_ = {Real(product_.alpha[0]), Real(product_.alpha[1])};
  const std::array<Real, 2> beta_ = {Real(product_.beta[0]), Real(product_.beta[1])};
  std::array<Word, kMostWords> words_{};
  std::array<int64_t, kMostWords> integers_{};
  size_t count_ = 0;
  int options_ = 0;
};

// Fortran compilers disagree on how a function gives back a float or a complex number.
enum class Returns { value, as_double, through_first_argument };

template <typename Real>
Returns probe_dot(void* dot, bool is_complex) {
  const int64_t one = 1;
  const std::array<Real, 64> x = {3};
  if (!is_complex) {
    using Dot = Real(const int64_t*, const Real*, const int64_t*, const Real*, const int64_t*);
    const Real square = reinterpret_cast<Dot*>(dot)(&one, x.data(), &one, x.data(), &one);
    return square == 9 ? Returns::value : Returns::as_double;
  }
  // A function that returns its value takes this zero for the count, and reads nothing.
  std::array<Real, 4> square{};
  using Dot = void(Real*, const int64_t*, const Real*, const int64_t*, const Real*, const int64_t*);
  reinterpret_cast<Dot*>(dot)(square.data(), &one, x.data(), &one, x.data(), &one);
  return square[0] == 9 ? Returns::through_first_argument : Returns::value;
}

class BlasBackend : public Backend {
 public:
  BlasBackend(const std::string& path, const std::string& family) : library_(path, family) {
    info.name = "blas";
    info.library = kernel_owner = library_.name;
    // One that we do not know may be three plain loops.
    if (!library_.version.empty()) info.abilities.emplace("quick");
    version = library_.version;
    kernels = library_.kernels;
    conventions.row_major = false;
    conventions.skips_factors_if_alpha_is_zero = conventions.aligns_complex_as_real = true;
    if (!library_.has_wide_integers) conventions.longest_stride = INT32_MAX;
    for (size_t type = 0; type < kLetters.size(); ++type) {
      for (const Signature& signature : kSignatures) look_up(signature, type);
    }
  }

  std::string multiply(const Product& product) override {
    const auto found = entries_.find({product.routine, product.dtype});
    if (found == entries_.end()) return "the library lacks the routine";
    const Entry& entry = found->second;
    const size_t variant = product.a.conjugated && entry.is_complex_dot ? 1 : 0;
    const bool is_cblas = entry.cblas[variant] != nullptr &&
                          (product.prefers_cblas || entry.fortran[variant] == nullptr);
    void* const function = (is_cblas ? entry.cblas : entry.fortran)[variant];
    const bool is_dot = entry.signature->routine == "dot";
    if (function == nullptr || (product.row_major && !is_cblas && !is_dot)) {
      return "the library lacks the routine";
    }
    library_.use_threads(product.threads);
    (entry.is_double ? call<double> : call<float>)(entry, function, product, is_cblas);
    return {};
  }

 private:
  static constexpr std::string_view kLetters = "sdcz";

  // A complex dot has two variants: plain and conjugating.
  struct Entry {
    const Signature* signature;
    bool is_double, is_complex_dot;
    std::array<void*, 2> fortran{}, cblas{};
    Returns returns = Returns::value;
  };

  void look_up(const Signature& signature, size_t type) {
    const std::string name = kLetters[type] + std::string(signature.routine);
    const bool is_dot = signature.routine == "dot";
    Entry entry = {&signature, type % 2 == 1, is_dot && type >= 2};
    if (entry.is_complex_dot) {
      entry.fortran = {library_.fortran(name + "u"), library_.fortran(name + "c")};
      entry.cblas = {library_.cblas(name + "u_sub"), library_.cblas(name + "c_sub")};
    } else {
      entry.fortran[0] = library_.fortran(name);
      entry.cblas[0] = library_.cblas(name);
    }
    if (entry.fortran[0] == nullptr && entry.cblas[0] == nullptr) return;
    if (is_dot && entry.fortran[0] != nullptr) {
      entry.returns = (entry.is_double ? probe_dot<double>
                                       : probe_dot<float>)(entry.fortran[0], entry.is_complex_dot);
    }
    entries_.emplace(std::pair(signature.routine, kProductDTypes[type]), entry);
    conventions.row_major = conventions.row_major || entry.cblas[0] != nullptr;
    info.abilities.emplace(signature.routine);
    const DType* dtype = find_dtype(kProductDTypes[type]);
    if (info.dtypes.empty() || info.dtypes.back() != dtype) info.dtypes.push_back(dtype);
  }

  template <typename Real>
  static void call(const Entry& entry, void* function, const Product& product, bool is_cblas) {
    Call<Real> call(product, is_cblas);
    if (entry.signature->routine != "dot") {
      if (is_cblas) call.add_word(product.row_major ? kRowMajor : kColumnMajor);
      call.add(*entry.signature);
      return call.invoke(function);
    }
    struct Pair {
      Real real, imaginary;
    };
    alignas(16) Pair result{};
    const Returns returns = is_cblas ? Returns::value : entry.returns;
    if (returns == Returns::through_first_argument) call.add_word(Word(&result));
    call.add(*entry.signature);
    if (is_cblas && entry.is_complex_dot) call.add_word(Word(&result));
    if (!entry.is_complex_dot) {
      result.real = returns == Returns::value ? call.template invoke<Real>(function)
                                              : Real(call.template invoke<double>(function));
    } else if (is_cblas || returns == Returns::through_first_argument) {
      call.invoke(function);
    } else {
      result = call.template invoke<Pair>(function);
    }
    std::memcpy(product.c.data, &result, product.element_size);
  }

  BlasLibrary library_;
  std::map<std::pair<std::string_view, std::string_view>, Entry> entries_;
};

}  // namespace

std::unique_ptr<Backend> make_blas_backend(const std::string& path, const std::string& family) {
  return std::make_unique<BlasBackend>(path, family);
}

}  // namespace tensorsan::gemm
