#include "worker/memory/forgery.hpp"

#include <dlpack/dlpack.h>

#include <cstring>

#include "core/values/values.hpp"

namespace tensorsan {
namespace {

constexpr size_t kPage = 4096;

// A descriptor that means nothing claims nothing, and gets a page.
Footprint footprint_of(const RawDescriptor& descriptor) {
  return descriptor.is_meaningless() ? Footprint{kPage, 0} : descriptor.footprint().value();
}

}  // namespace

Forgery::Forgery(const Step& forge)
    : descriptor(forge),
      size_(footprint_of(descriptor).size),
      block_(size_, descriptor.is_host_memory() ? "data" : "device memory",
             Guard(forge.number("guard")), forge.number("offset")) {
  const DType* dtype = descriptor.dtype();
  view_ = {block_.address() + footprint_of(descriptor).first,
           dtype != nullptr ? dtype : find_dtype("uint8"), descriptor.shape, descriptor.strides};
  for (int64_t& stride : view_.strides) stride = int64_t(uint64_t(stride) * view_.dtype->size);
  view_.read_only = (descriptor.flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;

  // A small block has what its last user left in it.
  if (size_ <= kPage) std::memset(block_.as<void>(), 0, size_);
  if (dtype != nullptr && !descriptor.is_meaningless() && view_.count() > 0) fill();
  if (view_.read_only) block_.make_read_only();
  if (!descriptor.is_host_memory()) block_.make_unreadable();
  if (descriptor.is_huge() || !descriptor.is_valid()) ration_.emplace();
}

// The gaps stay zero, so a read beside an element shows.
void Forgery::fill() {
  const std::vector<uintptr_t> elements = descriptor.has_many_elements()
                                              ? std::vector{view_.address, last_element(view_)}
                                              : view_.addresses();
  const size_t size = view_.dtype->size;
  const std::string bytes = pattern_bytes(*view_.dtype, int64_t(elements.size()), 0);
  for (size_t i = 0; i < elements.size(); ++i) {
    std::memcpy(reinterpret_cast<void*>(elements[i]), &bytes[i * size], size);
  }
}

}  // namespace tensorsan
