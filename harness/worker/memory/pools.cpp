#include "worker/memory/pools.hpp"

#include <array>
#include <atomic>
#include <mutex>
#include <span>

#include "core/support/spin_lock.hpp"

namespace tensorsan::pools {
namespace {

constexpr uintptr_t kCollectorBits = 15;

enum class State { noted, elsewhere, allocated, freed };

struct Watch {
  uintptr_t address = 0;
  State state = State::noted;
  uintptr_t object = 0;
  uintptr_t type = 0;
};

std::atomic<bool> watching = false;
SpinLock lock;
std::array<Watch, 8192> watches;
size_t watch_count = 0;

// The word before an object. The free list's link replaces it, unless a whole page is freed.
uintptr_t type_of(uintptr_t object) {
  return reinterpret_cast<const uintptr_t*>(object)[-1] & ~kCollectorBits;
}

}  // namespace

void start_watching() { watching = true; }

int watch(uintptr_t address) {
  if (!watching) return -1;
  const std::scoped_lock locked(lock);
  if (watch_count == watches.size()) return -1;
  watches[watch_count] = {address};
  return int(watch_count++);
}

bool was_freed(int ticket) {
  if (ticket < 0) return false;
  const std::scoped_lock locked(lock);
  const Watch& watched = watches[ticket];
  return watched.state == State::freed ||
         (watched.state == State::allocated && type_of(watched.object) != watched.type);
}

void forget_watches() {
  const std::scoped_lock locked(lock);
  watch_count = 0;
}

void review(uintptr_t (*object_around)(uintptr_t address)) {
  const std::scoped_lock locked(lock);
  for (Watch& watched : std::span(watches).first(watch_count)) {
    if (watched.state == State::noted) {
      watched.object = object_around(watched.address);
      watched.state = watched.object == 0 ? State::elsewhere : State::allocated;
      if (watched.object != 0) watched.type = type_of(watched.object);
    } else if (watched.state == State::allocated && object_around(watched.address) == 0) {
      watched.state = State::freed;
    }
  }
}

}  // namespace tensorsan::pools
