#include "worker/memory/guarded_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <new>

#include "core/support/spin_lock.hpp"

namespace tensorsan {
namespace {

// Slots of one size, in a region that is reserved when the first is needed. A slot's block starts
// in its middle, which leaves a wide guard on either side.
struct Tier {
  size_t longest;
  size_t spacing;
  int first;
  int count;
  uintptr_t base = 0;
  int next = 0;
};
constexpr int kSmallSlots = 2048;
constexpr int kLargeSlots = 256;
constexpr int kVastSlots = 4;
constexpr int kSlots = kSmallSlots + kLargeSlots + kVastSlots;
constexpr size_t kMebibyte = size_t{1} << 20;
constexpr size_t kLongestVast = (size_t{1} << 36) + kMebibyte;

struct Slot {
  const char* role = nullptr;
  Span block;
  Span pages;
  bool live = false;
};

struct Pool {
  SpinLock lock;
  std::array<Tier, 3> tiers = {{
      {4096, size_t{1} << 17, 0, kSmallSlots},
      {4 * kMebibyte, 16 * kMebibyte, kSmallSlots, kLargeSlots},
      {kLongestVast, 2 * (kLongestVast + 16 * kMebibyte), kSmallSlots + kLargeSlots, kVastSlots},
  }};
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

Tier& tier_for(size_t size) {
  const auto tier =
      std::ranges::find_if(pool.tiers, [&](const Tier& other) { return size <= other.longest; });
  if (tier == pool.tiers.end()) throw std::bad_alloc();
  if (tier->base == 0) {
    const size_t length = tier->count * tier->spacing;
    void* region =
        mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (region == MAP_FAILED) throw std::bad_alloc();
    // Elements that lie far apart would cost a huge page each.
    madvise(region, length, MADV_NOHUGEPAGE);
    tier->base = reinterpret_cast<uintptr_t>(region);
  }
  return *tier;
}

// Round robin, so that a released slot stays inaccessible for as long as possible.
int take_slot(Tier& tier) {
  for (int tried = 0; tried < tier.count; ++tried) {
    const int slot = tier.first + tier.next;
    tier.next = (tier.next + 1) % tier.count;
    if (!pool.slots[slot].live) return slot;
  }
  throw std::bad_alloc();
}

}  // namespace

GuardedBlock::GuardedBlock(size_t size, const char* role, Guard guard, size_t slack) {
  const size_t page = page_size();
  const size_t length = std::max((size + slack + page - 1) / page * page, page);
  const std::scoped_lock locked(pool.lock);
  Tier& tier = tier_for(size + slack);
  slot_ = take_slot(tier);
  const uintptr_t middle = tier.base + (slot_ - tier.first) * tier.spacing + tier.spacing / 2;
  const Span pages = {middle, middle + length};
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
  for (const Tier& tier : pool.tiers) {
    const uintptr_t position = (address - tier.base) / tier.spacing;
    if (tier.base == 0 || position >= size_t(tier.count)) continue;
    const Slot& slot = pool.slots[tier.first + position];
    if (slot.role != nullptr) return GuardedPlace{slot.role, slot.block, !slot.live};
  }
  return std::nullopt;
}

}  // namespace tensorsan
