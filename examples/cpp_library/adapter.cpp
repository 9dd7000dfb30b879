// All that tensorsan needs from a C++ library: `tensorsan check ./libexample_library.so`.
#include <tensorsan/library.h>

#include <exception>

#include "tensor.hpp"

namespace {

using example::Tensor;

// No exception may cross a C interface.
template <class Function>
auto or_null(Function function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::exception&) {
    return nullptr;
  }
}

void* from_dlpack(DLManagedTensorVersioned* managed) {
  return or_null([&] {
    // Before `new`, which could otherwise fail while nothing owns `managed`.
    Tensor tensor = Tensor::from_dlpack(managed);
    return new Tensor(std::move(tensor));
  });
}

DLManagedTensorVersioned* to_dlpack(void* tensor) {
  return or_null([&] { return static_cast<Tensor*>(tensor)->to_dlpack(); });
}

void release(void* tensor) { delete static_cast<Tensor*>(tensor); }

void* create(const DLTensor* values) {
  return or_null([&] { return new Tensor(Tensor::copy_of(*values)); });
}

int read_elements(void* tensor, void* out, size_t size) {
  const Tensor& source = *static_cast<Tensor*>(tensor);
  if (size < source.byte_count()) return -1;
  source.copy_to(out);
  return 0;
}

}  // namespace

const TensorsanLibrary* tensorsan_library() {
  static const TensorsanLibrary library = {.version = TENSORSAN_LIBRARY_VERSION,
                                           .name = "example_library",
                                           .from_dlpack = from_dlpack,
                                           .to_dlpack = to_dlpack,
                                           .release = release,
                                           .create = create,
                                           .read = read_elements};
  return &library;
}
