#include "worker/agent/stress.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "core/support/random.hpp"

namespace tensorsan::hunt::stress {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr int64_t kMillisecond = 1000000;

struct Allowance {
  int64_t milliseconds;
  int64_t percent;  // Of the time since it began.
};
// By whether the run is thorough. The first is not, so that a long program stays near its own pace.
using Allowances = std::array<Allowance, 2>;
constexpr Allowances kForFullCollections = {{{300, 3}, {1200, 40}}};
constexpr Allowances kForOtherCollections = {{{100, 2}, {400, 20}}};
constexpr Allowances kForPauses = {{{20, 3}, {80, 40}}};

auto& points = *new std::map<std::string, uint64_t>;
auto& replayed = *new std::map<std::pair<std::string, uint64_t>, Action>;
std::atomic<bool> jitters = false;
std::atomic<const void*> last_unlocker = nullptr;
std::atomic<int64_t> first_handover = 0;
std::atomic<uint64_t> jittered_threads = 0;
[[gnu::tls_model("initial-exec")]] thread_local std::optional<Random> thread_random;

bool can_afford(const Allowances& allowances, int64_t spent, int64_t since) {
  const Allowance& allowance = allowances[plan().is_thorough ? 1 : 0];
  const int64_t elapsed = since == 0 ? 0 : nanoseconds() - since;
  return spent <= allowance.milliseconds * kMillisecond + elapsed / 100 * allowance.percent;
}

// The odds fall as a line repeats, so that rare lines get their turn and hot ones stay fast.
std::optional<Action> choose_collection(const std::string& line, uint64_t point) {
  Random random(plan().seed ^ stable_hash(line), point);
  const Counters& spent = counters();
  if (random.one_in(2 + point / 8) &&
      can_afford(kForFullCollections, spent.in_full_collections, spent.first_exchange)) {
    return Action::collect_all;
  }
  if (random.one_in(2 + point / 64) &&
      can_afford(kForOtherCollections, spent.in_other_collections, spent.first_exchange)) {
    return random.pick({Action::collect_young, Action::collect_middle});
  }
  return std::nullopt;
}

// Just after an unlock, which the GIL's release is too, a thread has often left something half
// done.
void jitter() {
  const void* last = last_unlocker.load(kRelaxed);
  const bool is_handover = last != &thread_random;
  if (is_handover) last_unlocker.store(&thread_random, kRelaxed);
  if (first_handover.load(kRelaxed) == 0) {
    if (is_handover && last != nullptr) first_handover = nanoseconds();
    return;
  }
  if (!thread_random) thread_random.emplace(plan().seed, ++jittered_threads);
  if (!thread_random->one_in(is_handover ? 4 : 128)) return;
  if (!can_afford(kForPauses, counters().in_pauses, first_handover)) return;
  const int program_errno = errno;
  const int64_t began = nanoseconds();
  const timespec length = {0, long(10000) << thread_random->below(8)};
  syscall(SYS_nanosleep, &length, nullptr);
  ++counters().pauses;
  counters().in_pauses += nanoseconds() - began;
  errno = program_errno;
}

}  // namespace

void start() {
  for (const Event& event : plan().events.value_or(std::vector<Event>())) {
    replayed[{event.line, event.point}] = event.action;
  }
  jitters = plan().includes(Action::jitter);
}

std::optional<Action> collection_at(const std::string& source) {
  // Without the folder, a seed or a reproducer means the same wherever the program is.
  const std::string line = source.substr(source.rfind('/') + 1);
  const Locked locked;
  const uint64_t point = ++points[line];
  std::optional<Action> action;
  if (!plan().events) {
    action = choose_collection(line, point);
  } else if (const auto found = replayed.find({line, point}); found != replayed.end()) {
    action = found->second;
  }
  if (action) write({.event = Event{*action, line, point}});
  return action;
}

void charge(Action collection, int64_t nanoseconds) {
  Counters& spent = counters();
  (collection == Action::collect_all ? spent.in_full_collections : spent.in_other_collections) +=
      nanoseconds;
}

}  // namespace tensorsan::hunt::stress

extern "C" int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  using namespace tensorsan::hunt;
  static std::atomic<void*> next;
  const int result = reinterpret_cast<int (*)(pthread_mutex_t*)>(
      next_function(next, "pthread_mutex_unlock"))(mutex);
  if (stress::jitters.load(stress::kRelaxed) && !Locked::by_this_thread()) stress::jitter();
  return result;
}
