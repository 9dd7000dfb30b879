// The definitions that exported programs for C libraries draw on. Each may use only those above it.
#include <dlfcn.h>
#include <dlpack/dlpack.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <functional>
#include <iostream>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

using Managed = DLManagedTensorVersioned;

// The table of functions that the library offers for testing.
struct Library {
  uint32_t version;
  const char* name;
  void* (*from_dlpack)(Managed*);
  Managed* (*to_dlpack)(void*);
  void (*release)(void*);
  void* (*create)(const DLTensor*);
  int (*read)(void*, void* out, size_t size);
};

Library library = {};

void load(const char* path) {
  void* file = dlopen(path, RTLD_NOW);
  if (!file) std::cerr << dlerror() << '\n', _exit(2);
  library = *reinterpret_cast<const Library* (*)()>(dlsym(file, "tensorsan_library"))();
}

void bug(const char* what) {
  std::cout << "BUG: " << what << std::endl;
  _exit(10);
}

template <typename T>
void show(const T& value) {
  if constexpr (requires { std::cout << value; }) {
    std::cout << ' ' << value;
  } else {
    for (const auto element : value) show(element);
  }
}

template <typename T>
void expect(const char* what, const T& actual, const std::type_identity_t<T>& expected) {
  if (actual == expected) return;
  std::cout << what << ':', show(actual);
  std::cout << ", but expected", show(expected);
  std::cout << '\n';
  bug(what);
}

// An expected NaN stands for any value.
void expect_values(const std::vector<double>& actual, std::vector<double> expected) {
  for (size_t i = 0; i < expected.size() && i < actual.size(); ++i) {
    if (std::isnan(expected[i])) expected[i] = actual[i];
  }
  expect("the values", actual, expected);
}

struct Refused {};

template <typename T>
T* unless_refused(T* result) {
  return result ? result : throw Refused();
}

void may_be_refused(std::function<void()> step) {
  try {
    step();
  } catch (Refused) {
    std::cout << "A step was refused, which is safe.\n";
  }
}

// A tensor of the library's.
using Tensor = std::shared_ptr<void>;

Tensor own(void* tensor) { return {unless_refused(tensor), library.release}; }

Tensor from_dlpack(Managed* managed) { return own(library.from_dlpack(managed)); }

Managed* to_dlpack(const Tensor& tensor) { return unless_refused(library.to_dlpack(tensor.get())); }

// A tensor of our own.
struct Array {
  std::shared_ptr<void> owner;
  char* first;
  DLDataType dtype;
  std::vector<int64_t> shape, strides;
  uint64_t flags = 0;

  DLTensor describe() {
    return {first, {kDLCPU, 0}, int(shape.size()), dtype, shape.data(), strides.data(), 0};
  }
};

// The memory of a forged export, until that is handed over.
Array source = {};

Array take(Array& array) { return std::exchange(array, {nullptr, array.first}); }

// Zeros that have an unreadable page `gap` bytes before or after them.
Array guarded(size_t size, size_t gap, bool before) {
  const size_t page = getpagesize(), room = ((size + gap) / page + 1) * page;
  auto* start = (char*)mmap(0, room + 2 * page, 0, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  mprotect(start + page, room, PROT_READ | PROT_WRITE);
  const auto release = [=](void*) { mprotect(start + page, room, PROT_NONE); };
  return {{start, release}, start + page + (before ? gap : room - gap - size)};
}

Array with_layout(Array array, DLDataType dtype, std::vector<int64_t> shape,
                  std::vector<int64_t> strides, int64_t first = 0) {
  return {array.owner, array.first + first, dtype, shape, strides, array.flags};
}

template <typename T>
Array array_of(std::vector<T> values, size_t gap = 0, bool before = false) {
  Array array = guarded(values.size() * sizeof(T), gap, before);
  for (size_t i = 0; i < values.size(); ++i) ((T*)array.first)[i] = values[i];
  return array;
}

template <typename T>
void put(const Array& array, int64_t offset, T value) {
  *(T*)(array.first + offset) = value;
}

Tensor copy_into_library(Array array) {
  const DLTensor tensor = array.describe();
  return own(library.create(&tensor));
}

Array read_only(Array array) {
  array.flags |= DLPACK_FLAG_BITMASK_READ_ONLY;
  return array;
}

// A shape or strides that end at an unreadable page, and are never freed.
int64_t* numbers(std::vector<int64_t> values) {
  return (int64_t*)(new Array(array_of(values)))->first;
}

std::atomic<int> live_exports = 0;

int undeleted_exports() { return live_exports; }

Managed* lend(const Array& array, void (*edit)(Managed&) = nullptr) {
  struct Export : Managed {
    Array kept;
  };
  auto* made = new Export{{{1, 3}, nullptr, nullptr, array.flags}, array};
  made->dl_tensor = made->kept.describe();
  made->manager_ctx = made;
  made->deleter = [](Managed* self) {
    live_exports.fetch_sub(1, std::memory_order_relaxed);
    delete static_cast<Export*>(self);
  };
  if (edit) edit(*made);
  live_exports.fetch_add(made->deleter ? 1 : 0, std::memory_order_relaxed);
  return made;
}

Array borrow(Managed* managed) {
  const DLTensor& tensor = managed->dl_tensor;
  Array array = {{managed, [](Managed* self) { self->deleter ? self->deleter(self) : void(); }},
                 (char*)tensor.data + tensor.byte_offset,
                 tensor.dtype};
  array.shape.assign(tensor.shape, tensor.shape + tensor.ndim);
  array.strides.assign(tensor.ndim, 1);
  for (int i = tensor.ndim - 1; i > 0; --i)
    array.strides[i - 1] = array.strides[i] * array.shape[i];
  if (tensor.strides) array.strides.assign(tensor.strides, tensor.strides + tensor.ndim);
  array.flags = managed->flags;
  return array;
}

const Managed& struct_of(const Array& borrowed) { return *(Managed*)borrowed.owner.get(); }

// The shape and strides that an export has now.
std::vector<int64_t> layout(const Managed& managed) {
  const DLTensor& tensor = managed.dl_tensor;
  std::vector<int64_t> all(tensor.shape, tensor.shape + tensor.ndim);
  if (tensor.strides) all.insert(all.end(), tensor.strides, tensor.strides + tensor.ndim);
  return all;
}

std::string type_name(const Array& array) {
  const char* names[] = {"int", "uint", "float", "handle", "bfloat", "complex"};
  if (array.dtype.code > kDLComplex) return array.dtype.code == kDLBool ? "bool" : "another";
  return names[array.dtype.code] + std::to_string(array.dtype.bits);
}

double number_at(const char* at, DLDataType type) {
  if (type.code == kDLFloat) return type.bits == 32 ? *(float*)at : *(double*)at;
  uint64_t bits = 0;
  for (int byte = 0; byte < type.bits / 8; ++byte) bits |= uint64_t(uint8_t(at[byte])) << 8 * byte;
  const int unused = 64 - type.bits;
  return type.code == kDLInt ? double(int64_t(bits << unused) >> unused) : double(bits);
}

std::vector<double> values(Array array, size_t axis = 0) {
  if (axis == array.shape.size()) return {number_at(array.first, array.dtype)};
  std::vector<double> all;
  for (int64_t at = 0; at < array.shape[axis]; ++at) {
    for (const double value : values(array, axis + 1)) all.push_back(value);
    array.first += array.strides[axis] * array.dtype.bits / 8;
  }
  return all;
}

std::vector<double> last_value(Array array) {
  for (size_t axis = 0; axis < array.shape.size(); ++axis) {
    array.first += (array.shape[axis] - 1) * array.strides[axis] * array.dtype.bits / 8;
  }
  return {number_at(array.first, array.dtype)};
}

// The values, as the library itself reads them.
std::vector<double> read_out(const Tensor& tensor) {
  const Array seen = borrow(to_dlpack(tensor));
  int64_t count = 1;
  for (const int64_t extent : seen.shape) count *= extent;
  const size_t size = count * seen.dtype.bits / 8;
  const Array out = with_layout(guarded(size, 0, false), seen.dtype, {count}, {1});
  if (library.read(tensor.get(), out.first, size) != 0) throw Refused();
  return values(out);
}

extern "C" size_t __sanitizer_get_current_allocated_bytes();

size_t bytes_leaked_by(void (*steps)()) {
  steps();
  const size_t before = __sanitizer_get_current_allocated_bytes();
  for (int i = 0; i < 100; ++i) steps();
  return (std::max(before, __sanitizer_get_current_allocated_bytes()) - before) / 100;
}

void race(std::vector<std::function<void()>> bodies) {
  std::atomic<size_t> ready = 0;
  std::vector<std::jthread> threads;
  for (auto& body : bodies) {
    threads.emplace_back([&] {
      for (++ready; ready < bodies.size();) std::this_thread::yield();
      body();
    });
  }
}
