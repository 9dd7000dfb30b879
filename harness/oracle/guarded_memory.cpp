#include "oracle/guarded_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <new>

#include "support/spin_lock.hpp"

namespace tensorsan {
namespace {

constexpr int kSmallSlots = 2048;
constexpr int kSlots = kSmallSlots + 256;
// A slot's block starts in its middle, which leaves a wide guard on either side.
constexpr size_t kSmallSpacing = size_t{1} << 17;
constexpr size_t kLargeSpacing = size_t{1} << 24;
constexpr size_t kSmallRegion = kSmallSlots * kSmallSpacing;
constexpr size_t kRegion = kSmallRegion + (kSlots - kSmallSlots) * kLargeSpacing;

struct Slot {
  const char* role = nullptr;
  Span block;
  Span pages;
  bool live = false;
};

struct Pool {
  SpinLock lock;
  uintptr_t base = 0;
  int next_small = 0;
  int next_large = 0;
  std::array<Slot, kSlots> slots;
};
constinit Pool pool;

size_t page_size() {
  static const size_t size = sysconf(_SC_PAGESIZE);
  return size;
}

bool protect(const Span& pages, int access) {
  return mprotect(reinterpret_cast<void*>(pages.begin), pages.size(), access) == 0;
}

// Round robin, so that a released slot stays inaccessible for as long as possible.
int take_slot(bool large) {
  const int first = large ? kSmallSlots : 0;
  const int count = large ? kSlots - kSmallSlots : kSmallSlots;
  int& next = large ? pool.next_large : pool.next_small;
  for (int tried = 0; tried < count; ++tried) {
    const int slot = first + next;
    next = (next + 1) % count;
    if (!pool.slots[slot].live) return slot;
  }
  throw std::bad_alloc();
}

uintptr_t middle_of(int slot) {
  if (slot < kSmallSlots) return pool.base + slot * kSmallSpacing + kSmallSpacing / 2;
  return pool.base + kSmallRegion + (slot - kSmallSlots) * kLargeSpacing + kLargeSpacing / 2;
}

}  // namespace

GuardedBlock::GuardedBlock(size_t size, const char* role, Guard guard, size_t slack) {
  const size_t page = page_size();
  const size_t length = std::max((size + slack + page - 1) / page * page, page);
  if (length > kLargeSpacing / 4) throw std::bad_alloc();
  const std::scoped_lock locked(pool.lock);
  if (pool.base == 0) {
    void* region =
        mmap(nullptr, kRegion, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (region == MAP_FAILED) throw std::bad_alloc();
    pool.base = reinterpret_cast<uintptr_t>(region);
  }
  slot_ = take_slot(length > page);
  const Span pages = {middle_of(slot_), middle_of(slot_) + length};
  const uintptr_t begin = guard == Guard::after ? pages.end - size - slack : pages.begin + slack;
  if (!protect(pages, PROT_READ | PROT_WRITE)) throw std::bad_alloc();
  pool.slots[slot_] = {role, {begin, begin + size}, pages, true};
}

GuardedBlock::~GuardedBlock() {
  const std::scoped_lock locked(pool.lock);
  Slot& slot = pool.slots[slot_];
  protect(slot.pages, PROT_NONE);
  if (slot_ >= kSmallSlots) {
    madvise(reinterpret_cast<void*>(slot.pages.begin), slot.pages.size(), MADV_DONTNEED);
  }
  slot.live = false;
}

uintptr_t GuardedBlock::address() const { return pool.slots[slot_].block.begin; }

void GuardedBlock::make_read_only() { protect(pool.slots[slot_].pages, PROT_READ); }

void GuardedBlock::make_unreadable() { protect(pool.slots[slot_].pages, PROT_NONE); }

std::optional<GuardedPlace> find_guarded(uintptr_t address) {
  const uintptr_t offset = address - pool.base;
  if (pool.base == 0 || offset >= kRegion) return std::nullopt;
  const Slot& slot = offset < kSmallRegion
                         ? pool.slots[offset / kSmallSpacing]
                         : pool.slots[kSmallSlots + (offset - kSmallRegion) / kLargeSpacing];
  if (slot.role == nullptr) return std::nullopt;
  return GuardedPlace{slot.role, slot.block, !slot.live};
}

}  // namespace tensorsan
