#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

// ASan does not see prebuilt code write past its own heap blocks, or into freed ones. The bytes
// that such a write changes are looked at instead. Under the other sanitizers this does nothing.
namespace tensorsan::library_heap {

// What to allocate for a request of `size`, to have room for a fence.
size_t with_fence(size_t size);
// Puts the fence behind the first `size` bytes of such a block, which may be null.
void* fence(void* block, size_t size);

// For a block about to be freed: its size, if its fence was written over.
std::optional<size_t> check_before_free(void* block);
// An address that was written after its block was freed, among those freed since the last call.
std::optional<uintptr_t> take_write_after_free();

}  // namespace tensorsan::library_heap
