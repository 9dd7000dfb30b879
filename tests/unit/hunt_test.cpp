#include <gtest/gtest.h>

#include <algorithm>

#include "core/support/random.hpp"
#include "core/support/strings.hpp"
#include "supervisor/campaigns/hunt/reduce.hpp"

namespace tensorsan::hunt {
namespace {

std::vector<Event> collections(uint64_t count) {
  std::vector<Event> events;
  for (uint64_t point = 1; point <= count; ++point) {
    events.push_back({Action::collect_all, "train.py:7", point});
  }
  return events;
}

TEST(Reduce, LeavesExactlyTheEventsThatAreNeeded) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    std::vector<Event> events = collections(random.below(40));
    std::vector<Event> needed = events;
    std::erase_if(needed, [&](const Event&) { return !random.one_in(12); });
    const bool is_minimal = reduce(events, [&](const std::vector<Event>& tried) {
      return std::ranges::all_of(needed,
                                 [&](const Event& event) { return contains(tried, event); });
    });
    EXPECT_TRUE(is_minimal && events == needed) << "seed " << seed;
  }
}

TEST(Reduce, KeepsAFailingSetWhenTimeRunsOut) {
  std::vector<Event> events = collections(32);
  const Event needed = events[20];
  int runs = 0;
  EXPECT_FALSE(reduce(events, [&](const std::vector<Event>& tried) {
    return ++runs > 3 ? std::nullopt : std::optional(contains(tried, needed));
  }));
  EXPECT_TRUE(contains(events, needed));
  EXPECT_LT(events.size(), 32U);
}

TEST(Journal, ARecordSurvivesAndAPartOfOneIsIgnored) {
  const Frame line = {"", 0, "step", "/a b/träin.py:3"};
  const Failure failure = {
      Kind::leak, {"heap-grows", {}, {"via-dlpack"}}, "grows", -1, {{"shared", -1, {line}}}};
  const std::string written =
      encode(Record{.event = collections(1)[0], .failure = failure, .process = 7});
  EXPECT_EQ(encode(decode_record(written).value()), written);
  EXPECT_EQ(decode_record(written)->failure->places.at(0).stack.at(0).source, line.source);
  EXPECT_FALSE(decode_record(written.substr(0, written.size() / 2)));
  EXPECT_FALSE(decode_record("{}"));
}

}  // namespace
}  // namespace tensorsan::hunt
