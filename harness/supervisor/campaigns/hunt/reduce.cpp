#include "supervisor/campaigns/hunt/reduce.hpp"

#include "core/support/reduce.hpp"
#include "core/support/strings.hpp"

namespace tensorsan::hunt {

bool reduce(std::vector<Event>& events, const StillFails& still_fails) {
  bool has_time = true;
  std::vector<std::vector<Event>> passed;
  const auto attempt = [&](const std::vector<Event>& fewer) {
    if (!has_time || fewer.size() == events.size() || contains(passed, fewer)) return false;
    const auto fails = still_fails(fewer);
    has_time = fails.has_value();
    if (fails != true) {
      passed.push_back(fewer);
      return false;
    }
    events = fewer;
    return true;
  };
  // A run is costly, so the likely answers come first. The agent stops a run soon after the cause.
  if (events.empty() || attempt({}) || attempt({events.back()})) return true;
  if (events.front().point == 0 && attempt({events.front()})) return true;
  // For the same reason ranges count from the end here, so that the earliest events go first.
  const auto try_without = [&](size_t first, size_t last) {
    std::vector<Event> fewer = events;
    fewer.erase(fewer.end() - last, fewer.end() - first);
    return attempt(fewer);
  };
  while (has_time && remove_chunks([&] { return events.size(); }, try_without)) {
  }
  return has_time;
}

}  // namespace tensorsan::hunt
