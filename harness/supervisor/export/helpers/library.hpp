// The definitions that exported programs for C libraries draw on. Each may use only those above it.
#include <dlfcn.h>
#include <dlpack/dlpack.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <functional>
#include <iostream>
#include <memory>
#include <thread>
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

template <typename T>
void show(const T& value) {
  if constexpr (requires { value.size(); }) {
    for (const auto element : value) std::cout << ' ' << +element;
  } else {
    std::cout << ' ' << value;
  }
}

template <typename T>
void expect(const char* what, const T& actual, const T& expected) {
  if (actual == expected) return;
  std::cout << "BUG: " << what << ':', show(actual);
  std::cout << ", but expected", show(expected);
  std::cout << std::endl;
  _exit(10);
}

template <typename T>
T* unless_refused(T* result) {
  if (!result) std::cout << "A step was refused, which is safe." << std::endl, _exit(0);
  return result;
}

// A tensor of the library's.
using Tensor = std::shared_ptr<void>;

Tensor own(void* tensor) { return {unless_refused(tensor), library.release}; }

// A tensor of our own.
struct Array {
  std::shared_ptr<void> owner;
  char* first;
  DLDataType dtype;
  std::vector<int64_t> shape, strides;
  uint64_t flags = 0;
  std::function<void(Managed&)> edit = {};  // Applied to each export.

  DLTensor describe() {
    return {first, {kDLCPU, 0}, int(shape.size()), dtype, shape.data(), strides.data(), 0};
  }
};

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

void* copy_into_library(Array array) {
  const DLTensor tensor = array.describe();
  return library.create(&tensor);
}

Array slice(Array array, int axis, int64_t start, int64_t stop, int64_t step) {
  array.first += start * array.strides[axis] * array.dtype.bits / 8;
  array.shape[axis] = (stop - start + step - 1) / step;
  array.strides[axis] *= step;
  return array;
}

Array index(Array array, int axis, int64_t at) {
  array.first += at * array.strides[axis] * array.dtype.bits / 8;
  array.shape.erase(array.shape.begin() + axis);
  array.strides.erase(array.strides.begin() + axis);
  return array;
}

Array flip(Array array, int axis) {
  array.first += (array.shape[axis] - 1) * array.strides[axis] * array.dtype.bits / 8;
  array.strides[axis] *= -1;
  return array;
}

Array transpose(Array array, int one, int other) {
  std::swap(array.shape[one], array.shape[other]);
  std::swap(array.strides[one], array.strides[other]);
  return array;
}

Array broadcast(Array array, std::vector<int64_t> shape) {
  array.shape = shape;
  array.strides.insert(array.strides.begin(), 0);
  return array;
}

Array readonly(Array array) {
  array.flags |= DLPACK_FLAG_BITMASK_READ_ONLY;
  return array;
}

std::atomic<int> live_exports = 0;

Managed* lend(const Array& array) {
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
  if (array.edit) array.edit(*made);
  live_exports.fetch_add(made->deleter ? 1 : 0, std::memory_order_relaxed);
  return made;
}

Array borrow(Managed* managed) {
  const DLTensor& tensor = unless_refused(managed)->dl_tensor;
  Array array = {{managed, [](Managed* self) { self->deleter ? self->deleter(self) : void(); }},
                 (char*)tensor.data + tensor.byte_offset,
                 tensor.dtype};
  array.shape.assign(tensor.shape, tensor.shape + tensor.ndim);
  array.strides.assign(tensor.strides, tensor.strides + tensor.ndim);
  array.flags = managed->flags;
  return array;
}

// The shape and strides that a borrowed array's export has now.
std::vector<int64_t> layout(const Array& array) {
  const DLTensor& tensor = static_cast<Managed*>(array.owner.get())->dl_tensor;
  std::vector<int64_t> numbers(tensor.shape, tensor.shape + tensor.ndim);
  numbers.insert(numbers.end(), tensor.strides, tensor.strides + tensor.ndim);
  return numbers;
}

template <typename T>
std::vector<T> values(const Array& array) {
  if (array.shape.empty()) return {*(T*)array.first};
  std::vector<T> all;
  for (int64_t at = 0; at < array.shape[0]; ++at) {
    for (const T value : values<T>(index(array, 0, at))) all.push_back(value);
  }
  return all;
}

template <typename T>
std::vector<T> read_out(const Tensor& tensor, size_t count) {
  const auto out = std::make_unique<T[]>(count);
  if (library.read(tensor.get(), out.get(), count * sizeof(T)) != 0) unless_refused<T>(nullptr);
  return {out.get(), out.get() + count};
}

extern "C" size_t __sanitizer_get_current_allocated_bytes();

size_t leaked_by_each(void (*steps)()) {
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
