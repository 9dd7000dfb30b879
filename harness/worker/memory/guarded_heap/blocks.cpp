// One stretch of addresses is divided among size classes, and each class into equal slots. So the
// slot of any address, and with it the block, is found by arithmetic and without a lock.
#include "worker/memory/guarded_heap/blocks.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <utility>

#include "worker/memory/fork_safe_lock.hpp"
#include "worker/memory/guarded_heap/pages.hpp"
#include "worker/memory/heap.hpp"

namespace tensorsan::guarded_heap {
namespace {

using pages::Barrier;

constexpr size_t kKibibyte = 1024;
constexpr size_t kMebibyte = kKibibyte * kKibibyte;
constexpr size_t kGibibyte = kKibibyte * kMebibyte;
constexpr size_t kLongestMarked = 256 * kKibibyte;
constexpr uint32_t kMarkedAtOnce = 64;
constexpr uint8_t kSlackByte = 0xc5;

struct Slot {
  Block block;
  uint32_t next_freed;
  uint8_t slack_byte;
  bool is_used;   // It holds a block, live or freed.
  bool is_ready;  // The block is live, and its slack has been filled.
  bool is_lifted = false;
};

struct SizeClass {
  size_t longest;
  uint32_t slot_count;

  Barrier barrier = Barrier::mapping;
  // The part of a slot before its block's pages, and the whole. The rest of a slot is its guard.
  size_t lead = 0;
  size_t stride = 0;
  uintptr_t begin = 0;
  uint32_t first_slot = 0;

  uint32_t used = 0;
  uint32_t marked = 0;
  // The quarantine, a list through `next_freed`.
  uint32_t freed = 0;
  uint32_t oldest = 0;
  uint32_t newest = 0;

  uintptr_t start_of(uint32_t slot) const { return begin + (slot - first_slot) * stride; }
};

constinit std::array<SizeClass, 9> classes = {{{4 * kKibibyte, 1 << 20},
                                               {16 * kKibibyte, 1 << 18},
                                               {64 * kKibibyte, 1 << 17},
                                               {kLongestMarked, 1 << 15},
                                               {4 * kMebibyte, 1 << 13},
                                               {64 * kMebibyte, 1 << 9},
                                               {kGibibyte, 1 << 6},
                                               {16 * kGibibyte, 12},
                                               {64 * kGibibyte, 3}}};
// After a fork the quarantine may be half changed. Its slots are then not used again.
constinit struct {
  ForkSafeLock inner;
  void lock() {
    if (inner.lock()) return;
    for (SizeClass& sizes : classes) sizes.freed = 0;
  }
  void unlock() { inner.unlock(); }
} lock;
Slot* slots = nullptr;
uintptr_t heap_begin = 0;
std::atomic<size_t> heap_size = 0;  // Set last, since owns() takes no lock.
bool has_tried_to_reserve = false;
uint32_t quarantine_length = 1 << 14;
uint32_t most_mappings = 0;
uint32_t mappings = 0;
Statistics counted;

void (*tell_made)(const Block&) = nullptr;
void (*tell_release)(const Block&) = nullptr;

size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

void reserve_once() {
  if (std::exchange(has_tried_to_reserve, true)) return;
  const bool has_markers = pages::has_markers();
  most_mappings = pages::most_mappings();
  size_t size = 0;
  uint32_t slot_count = 0;
  for (SizeClass& sizes : classes) {
    if (has_markers && sizes.longest <= kLongestMarked) sizes.barrier = Barrier::marker;
    sizes.lead = round_up(sizes.longest / 2, pages::size());
    sizes.stride = 4 * sizes.lead;
    sizes.begin = std::exchange(size, size + sizes.stride * sizes.slot_count);
    sizes.first_slot = std::exchange(slot_count, slot_count + sizes.slot_count);
  }
  heap_begin = pages::reserve(size);
  if (heap_begin != 0)
    slots = reinterpret_cast<Slot*>(pages::reserve_zeroed(kSlots * sizeof(Slot)));
  if (slots == nullptr) return;
  for (SizeClass& sizes : classes) sizes.begin += heap_begin;
  heap_size.store(size, std::memory_order_release);
}

SizeClass& class_at(uintptr_t address) {
  size_t index = 0;
  while (index + 1 < classes.size() && address >= classes[index + 1].begin) ++index;
  return classes[index];
}

Slot& slot_at(uintptr_t address) {
  const SizeClass& sizes = class_at(address);
  return slots[sizes.first_slot + (address - sizes.begin) / sizes.stride];
}

Span pages_of(const Block& block) {
  const size_t page = pages::size();
  return {block.span.begin / page * page, round_up(block.span.end, page)};
}

std::optional<uint32_t> take_slot(SizeClass& sizes) {
  if (sizes.barrier == Barrier::mapping && mappings >= most_mappings) return std::nullopt;
  for (; sizes.freed > 0 && slots[sizes.oldest].is_lifted; --sizes.freed) {
    sizes.oldest = slots[sizes.oldest].next_freed;
  }
  uint32_t slot = sizes.first_slot + sizes.used;
  if (sizes.freed > quarantine_length || (sizes.used == sizes.slot_count && sizes.freed > 0)) {
    slot = std::exchange(sizes.oldest, slots[sizes.oldest].next_freed);
    --sizes.freed;
  } else if (sizes.used == sizes.slot_count) {
    return std::nullopt;
  } else {
    if (sizes.barrier == Barrier::marker && sizes.used == sizes.marked) {
      if (!pages::mark({sizes.start_of(slot), sizes.start_of(slot + kMarkedAtOnce)}))
        return std::nullopt;
      sizes.marked += kMarkedAtOnce;
    }
    ++sizes.used;
  }
  if (sizes.barrier == Barrier::mapping) ++mappings;
  return slot;
}

void quarantine(SizeClass& sizes, uint32_t slot) {
  const std::scoped_lock locked(lock);
  (sizes.freed++ == 0 ? sizes.oldest : slots[sizes.newest].next_freed) = slot;
  sizes.newest = slot;
  if (sizes.barrier == Barrier::mapping) --mappings;
}

void count_live(const Block& block, int change) {
  if (block.origin == Origin::caller) return;
  counted.live_blocks += change;
  counted.live_bytes += change * int64_t(block.span.size());
  if (change > 0) ++counted.guarded;
}

std::array<Span, 2> slack_of(const Block& block) {
  const Span all = pages_of(block);
  return {{{block.span.end, all.end}, {all.begin, block.span.begin}}};
}

// The overwritten byte that is furthest from the block, which says how far the write went.
std::optional<uintptr_t> find_overwritten(const Slot& slot) {
  for (const Span& slack : slack_of(slot.block)) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(slack.begin);
    const size_t size = slack.size();
    if (size == 0 || (bytes[0] == slot.slack_byte && std::memcmp(bytes, bytes + 1, size - 1) == 0))
      continue;
    const bool is_behind = slack.begin == slot.block.span.end;
    for (size_t i = 0; i < size; ++i) {
      const size_t offset = is_behind ? size - 1 - i : i;
      if (bytes[offset] != slot.slack_byte) return slack.begin + offset;
    }
  }
  return std::nullopt;
}

void check_live(const Slot& slot) {
  std::unique_lock locked(lock);
  const auto overwritten = slot.is_ready ? find_overwritten(slot) : std::nullopt;
  const Block block = slot.block;
  locked.unlock();
  if (overwritten) report_overwritten_slack(block, *overwritten);
}

}  // namespace

void* place(size_t size, size_t alignment, Block kind, uint8_t slack_byte) {
  const auto sizes =
      std::ranges::find_if(classes, [&](const SizeClass& each) { return size <= each.longest; });
  if (sizes == classes.end() || alignment > pages::size()) return nullptr;
  std::unique_lock locked(lock);
  reserve_once();
  const auto taken = slots == nullptr ? std::nullopt : take_slot(*sizes);
  locked.unlock();
  if (!taken) return nullptr;

  uintptr_t begin = sizes->start_of(*taken) + sizes->lead;
  if (kind.side == Guard::after) begin += round_up(size, pages::size()) - round_up(size, alignment);
  Block block = kind;
  block.span = {begin, begin + size};
  block.made_step = heap::step();
  block.slot = *taken;
  if (!pages::open(pages_of(block), sizes->barrier)) {
    quarantine(*sizes, *taken);
    return nullptr;
  }
  // Elements that lie far apart would cost a huge page each.
  if (block.origin == Origin::caller && size > kMebibyte) pages::avoid_huge_pages(pages_of(block));
  for (const Span& slack : slack_of(block)) {
    std::memset(reinterpret_cast<void*>(slack.begin), slack_byte, slack.size());
  }
  locked.lock();
  slots[*taken] = {block, 0, slack_byte, true, true};
  count_live(block, 1);
  locked.unlock();
  heap::record_made(begin, size);
  if (tell_made != nullptr) tell_made(block);
  return reinterpret_cast<void*>(begin);
}

void* allocate(size_t size, Guard side, size_t alignment, int tag) {
  return place(size, alignment, {.span = {}, .side = side, .tag = tag}, kSlackByte);
}

void release(void* block) {
  if (block == nullptr) return;
  const auto address = uintptr_t(block);
  if (!owns(block)) return report_bad_free({}, address);
  Slot& slot = slot_at(address);
  std::unique_lock locked(lock);
  const Block dying = slot.block;
  if (!slot.is_ready || dying.span.begin != address) {
    locked.unlock();
    return report_bad_free(dying, address);
  }
  slot.is_ready = false;
  count_live(dying, -1);
  locked.unlock();

  if (const auto overwritten = find_overwritten(slot))
    report_overwritten_slack(dying, *overwritten);
  if (tell_release != nullptr) tell_release(dying);
  heap::record_freed(address);
  slot.block.freed_step = heap::step();
  slot.block.is_freed = true;
  SizeClass& sizes = class_at(address);
  if (dying.is_read_only) pages::set_writable(pages_of(dying), true);
  // Pages that a library has locked in memory take no marker. Such a slot is not used again.
  if (pages::close(pages_of(dying), sizes.barrier)) quarantine(sizes, dying.slot);
}

bool owns(const void* address) {
  const size_t size = heap_size.load(std::memory_order_acquire);
  return size != 0 && uintptr_t(address) - heap_begin < size;
}

void set_read_only(void* block, bool is_read_only) {
  Block& live = slot_at(uintptr_t(block)).block;
  if (pages::set_writable(pages_of(live), !is_read_only)) live.is_read_only = is_read_only;
}

std::optional<Block> find(uintptr_t address) {
  if (!owns(reinterpret_cast<const void*>(address))) return std::nullopt;
  const Slot& slot = slot_at(address);
  return slot.is_used ? std::optional(slot.block) : std::nullopt;
}

bool lift_guard(uintptr_t address) {
  Slot& slot = slot_at(address);
  const uintptr_t page = address / pages::size() * pages::size();
  slot.is_lifted = true;
  if (!pages::open({page, page + pages::size()}, class_at(address).barrier)) return false;
  if (!slot.block.is_freed)
    std::memset(reinterpret_cast<void*>(page), slot.slack_byte, pages::size());
  return true;
}

std::optional<uintptr_t> furthest_write(uintptr_t lifted) {
  const Slot& slot = slot_at(lifted);
  const uintptr_t page = lifted / pages::size() * pages::size();
  for (uintptr_t byte = page + pages::size(); byte-- > page;) {
    if (*reinterpret_cast<const uint8_t*>(byte) != slot.slack_byte) return byte;
  }
  return std::nullopt;
}

void check_slack(const void* block) {
  if (owns(block)) check_live(slot_at(uintptr_t(block)));
}

void check_all_slack() {
  for (const SizeClass& sizes : classes) {
    for (uint32_t i = 0; i < sizes.used; ++i) {
      if (slots[sizes.first_slot + i].is_ready) check_live(slots[sizes.first_slot + i]);
    }
  }
}

void observe(void (*on_made)(const Block&), void (*on_release)(const Block&)) {
  tell_made = on_made;
  tell_release = on_release;
}

void set_quarantine(uint32_t blocks) {
  const std::scoped_lock locked(lock);
  quarantine_length = blocks;
}

uint32_t capacity() {
  const std::scoped_lock locked(lock);
  reserve_once();
  if (slots == nullptr) return 0;
  const SizeClass& small = classes.front();
  return small.barrier == Barrier::marker ? small.slot_count
                                          : std::min(small.slot_count, most_mappings);
}

void count(uint64_t Statistics::* events) {
  const std::scoped_lock locked(lock);
  ++(counted.*events);
}

Statistics statistics() {
  const std::scoped_lock locked(lock);
  return counted;
}

}  // namespace tensorsan::guarded_heap
