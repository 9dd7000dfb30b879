#include "worker/memory/library_heap.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "worker/memory/sanitizer.hpp"

namespace tensorsan::library_heap {
namespace {

using sanitizer::kGranule;
using sanitizer::shadow_of;

constexpr size_t kLongestFenced = size_t{1} << 40;
constexpr uint8_t kFenceByte = 0xc5;
// ASan fills this much of each freed block. Half is watched, since the next block in the same
// place may be longer.
constexpr size_t kFilled = 1024;
constexpr size_t kLongestWatched = kFilled / 2;
constexpr uint64_t kFill = 0x5555555555555555;

// The latest freed blocks, each as its address times kFilled plus its size.
std::array<std::atomic<uint64_t>, 512> freed;
std::atomic<size_t> freed_count = 0;

bool has_fences(size_t size) {
  return sanitizer::active() == Sanitizer::address && size > 0 && size < kLongestFenced;
}

template <typename Value>
volatile Value& at(uintptr_t address) {
  return *reinterpret_cast<volatile Value*>(address);
}

// A user's own ASAN_OPTIONS can switch the filling off.
bool freed_blocks_are_filled() {
  static const bool are_filled = [] {
    void* volatile block = std::calloc(1, kFilled);
    const auto address = uintptr_t(block);
    std::free(block);
    return at<uint64_t>(address + kFilled - kGranule) == kFill;
  }();
  return are_filled;
}

// ASan leaves a block's first and last granule unfilled.
bool is_spoilt(uintptr_t granule) {
  const volatile uint8_t* mark = shadow_of(granule);
  return mark[-1] == sanitizer::kFreedMark && mark[0] == sanitizer::kFreedMark &&
         mark[1] == sanitizer::kFreedMark && at<uint64_t>(granule) != kFill;
}

}  // namespace

size_t with_fence(size_t size) {
  if (!has_fences(size)) return size;
  return (size + kGranule - 1) / kGranule * kGranule + sanitizer::kFenceGranules * kGranule;
}

void* fence(void* block, size_t size) {
  if (block == nullptr || !has_fences(size)) return block;
  const uintptr_t end = uintptr_t(block) + size;
  const uintptr_t fence_end = uintptr_t(block) + with_fence(size);
  for (uintptr_t byte = end; byte < fence_end; ++byte) at<uint8_t>(byte) = kFenceByte;
  sanitizer::mark_fence({end, fence_end});
  return block;
}

Dying::Dying(void* block) : block_(block), size_(sanitizer::size_of_live_block(uintptr_t(block))) {}

std::optional<size_t> Dying::find_overrun() const {
  if (size_ == 0) return std::nullopt;
  const Span whole = {uintptr_t(block_), uintptr_t(block_) + size_};
  const Span usable = sanitizer::without_fence(whole);
  for (uintptr_t byte = usable.end; byte < whole.end; ++byte) {
    if (at<uint8_t>(byte) != kFenceByte) return usable.size();
  }
  return std::nullopt;
}

void Dying::free_and_watch(void (*release)(void*)) const {
  const auto begin = uintptr_t(block_);
  release(block_);
  // A block that is aligned further may share its place with far longer ones.
  if (size_ == 0 || size_ > kLongestWatched || begin % kLongestWatched == 0) return;
  freed[freed_count.fetch_add(1, std::memory_order_relaxed) % freed.size()].store(
      begin * kFilled + size_, std::memory_order_relaxed);
}

void Dying::free_unfilled(void (*release)(void*)) const {
  std::array<uint64_t, kLongestWatched / kGranule> contents{};
  const auto begin = uintptr_t(block_);
  const size_t granules = size_ <= kLongestWatched ? size_ / kGranule : 0;
  for (size_t i = 1; i < granules; ++i) contents[i] = at<uint64_t>(begin + i * kGranule);
  release(block_);
  if (granules == 0) return;
  // It may lie where a watched block once did.
  freed_count = 0;
  // The first granule is ASan's now. The others are in its quarantine, where nobody else writes.
  for (size_t i = 1; i < granules; ++i) at<uint64_t>(begin + i * kGranule) = contents[i];
}

std::optional<uintptr_t> take_write_after_free() {
  const size_t count = std::min(freed_count.exchange(0), freed.size());
  if (count == 0 || !freed_blocks_are_filled()) return std::nullopt;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t entry = freed[i].load(std::memory_order_relaxed);
    const uintptr_t begin = entry / kFilled;
    for (uintptr_t granule = begin; granule < begin + entry % kFilled; granule += kGranule) {
      // Twice, since another thread may have been given the block between two looks.
      // NOLINTNEXTLINE(misc-redundant-expression)
      if (is_spoilt(granule) && is_spoilt(granule)) return granule;
    }
  }
  return std::nullopt;
}

}  // namespace tensorsan::library_heap
