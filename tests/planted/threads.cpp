// `planted_threads`: a correct library without Python, until PLANTED_FAULT switches on a race
// from thread_faults.def.
#include <tensorsan/library.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <new>

#include "fault.hpp"
#include "layout.hpp"

namespace planted {
namespace {

// A tensor is a pointer to one of these. It and each of its exports hold one reference.
struct Buffer {
  DLTensor view{};
  uint64_t flags = 0;
  DLManagedTensorVersioned* source = nullptr;  // Null if the buffer owns its data.
  std::atomic<int> count = 1;
  int plain_count = 1;  // Replaces `count` under either planted fault.
};

// Not in the buffer, so that the planted race never locks a freed mutex.
std::mutex count_mutex;

void call_deleter(DLManagedTensorVersioned* managed) {
  if (managed->deleter) managed->deleter(managed);
}

void retain(Buffer& buffer) {
  if (has(Fault::non_atomic_count)) {
    ++buffer.plain_count;
  } else if (has(Fault::check_then_free)) {
    const std::lock_guard lock(count_mutex);
    ++buffer.plain_count;
  } else {
    ++buffer.count;
  }
}

bool was_last_reference(Buffer& buffer) {
  if (has(Fault::non_atomic_count)) return --buffer.plain_count == 0;
  if (has(Fault::check_then_free)) {
    {
      const std::lock_guard lock(count_mutex);
      --buffer.plain_count;
    }
    const std::lock_guard lock(count_mutex);
    return buffer.plain_count == 0;
  }
  return --buffer.count == 0;
}

void release(void* tensor) {
  auto* buffer = static_cast<Buffer*>(tensor);
  if (!was_last_reference(*buffer)) return;
  if (buffer->source) {
    call_deleter(buffer->source);
  } else {
    std::free(buffer->view.data);
  }
  delete[] buffer->view.shape;
  delete buffer;
}

Buffer* new_buffer(const DLTensor& tensor) {
  auto* buffer = new (std::nothrow) Buffer;
  auto* shape = new (std::nothrow) int64_t[2 * size_t(tensor.ndim)];
  if (!buffer || !shape) {
    delete buffer;
    delete[] shape;
    return nullptr;
  }
  int64_t* strides = std::copy_n(tensor.shape, tensor.ndim, shape);
  if (tensor.strides) {
    std::copy_n(tensor.strides, tensor.ndim, strides);
  } else {
    write_compact_strides(tensor, strides);
  }
  char* data = byte_count(tensor) ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr;
  buffer->view = {data, {kDLCPU, 0}, tensor.ndim, tensor.dtype, shape, strides, 0};
  return buffer;
}

void* from_dlpack(DLManagedTensorVersioned* managed) {
  const bool usable =
      managed->version.major == DLPACK_MAJOR_VERSION && !tensor_problem(managed->dl_tensor);
  Buffer* buffer = usable ? new_buffer(managed->dl_tensor) : nullptr;
  if (!buffer) {
    call_deleter(managed);
    return nullptr;
  }
  buffer->flags = managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY;
  buffer->source = managed;
  return buffer;
}

void delete_export(DLManagedTensorVersioned* managed) {
  release(managed->manager_ctx);
  delete managed;
}

DLManagedTensorVersioned* to_dlpack(void* tensor) {
  auto* buffer = static_cast<Buffer*>(tensor);
  auto* managed =
      new (std::nothrow) DLManagedTensorVersioned{{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                                                  buffer,
                                                  delete_export,
                                                  buffer->flags,
                                                  buffer->view};
  if (managed) retain(*buffer);
  return managed;
}

void* create(const DLTensor* values) {
  if (tensor_problem(*values)) return nullptr;
  const size_t size = byte_count(*values);
  DLTensor copy = *values;
  copy.data = size > 0 ? std::malloc(size) : nullptr;
  if (size > 0 && !copy.data) return nullptr;
  copy_elements(*values, copy.data);
  copy.strides = nullptr;
  copy.byte_offset = 0;
  Buffer* buffer = new_buffer(copy);
  if (!buffer) std::free(copy.data);
  return buffer;
}

int read(void* tensor, void* out, size_t size) {
  const DLTensor& view = static_cast<Buffer*>(tensor)->view;
  if (size < byte_count(view)) return -1;
  copy_elements(view, out);
  return 0;
}

}  // namespace
}  // namespace planted

const TensorsanLibrary* tensorsan_library() {
  using namespace planted;
  static const TensorsanLibrary library = {
      TENSORSAN_LIBRARY_VERSION, "planted_threads", from_dlpack, to_dlpack, release, create, read};
  static const bool known = select_faults();
  if (known) return &library;
  std::fputs("PLANTED_FAULT names no fault of planted_threads\n", stderr);
  return nullptr;
}
