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

// A block that is about to be freed. It may be null, or no live block at all.
class Dying {
 public:
  explicit Dying(void* block);

  // Its size, if its fence was written over.
  std::optional<size_t> find_overrun() const;
  // ASan fills it, and take_write_after_free() looks at it.
  void free_and_watch(void (*release)(void*)) const;
  // If it is small, it keeps its contents.
  void free_unfilled(void (*release)(void*)) const;

 private:
  void* block_;
  size_t size_;  // With its fence. 0 unless ASan knows it as live.
};

// An address that was written after its block was freed, among those watched since the last call.
std::optional<uintptr_t> take_write_after_free();

}  // namespace tensorsan::library_heap
