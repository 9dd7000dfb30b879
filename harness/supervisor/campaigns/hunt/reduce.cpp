#include "supervisor/campaigns/hunt/reduce.hpp"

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
  for (size_t chunk = (events.size() + 1) / 2; has_time; chunk = (chunk + 1) / 2) {
    bool has_shrunk = false;
    for (size_t at = 0; at < events.size();) {
      std::vector<Event> fewer = events;
      fewer.erase(fewer.begin() + at, fewer.begin() + std::min(at + chunk, events.size()));
      if (attempt(fewer)) {
        has_shrunk = true;
      } else {
        at += chunk;
      }
    }
    if (chunk == 1 && !has_shrunk) break;
  }
  return has_time;
}

}  // namespace tensorsan::hunt
