#include "supervisor/campaigns/triage_queue.hpp"

#include <gtest/gtest.h>

#include <initializer_list>

namespace tensorsan {
namespace {

TriageQueue queue_of(std::initializer_list<const char*> signatures) {
  TriageQueue queue;
  for (const char* line : signatures)
    queue.push_back({{Kind::crash, Signature::from_text(line), {}}, {}});
  return queue;
}

bool always_needs_triage(const Candidate&) { return true; }

TEST(TriageQueue, FailuresThatMayBeOneBugAreNotTriagedTogether) {
  TriageQueue queue = queue_of({"abort [a:x] [empty]", "abort [a:y] []", "abort [a:y a:z] []"});
  const Signature judged = Signature::from_text("abort [a:x] []");
  const TriageQueue::Entry* taken = queue.take_ahead(judged, always_needs_triage);
  ASSERT_NE(taken, nullptr);
  EXPECT_EQ(taken->candidate.failure.signature.to_text(), "abort [a:y] []");
  EXPECT_EQ(queue.take_ahead(judged, always_needs_triage), nullptr);
  EXPECT_EQ(queue.count_in_triage(), 1);
}

TEST(TriageQueue, NothingLeavesBeforeAnEarlierEntry) {
  TriageQueue queue = queue_of({"abort [a:x] []", "segfault [a:x] []"});
  TriageQueue::Entry* first = queue.take_ahead(std::nullopt, always_needs_triage);
  ASSERT_NE(first, nullptr);
  EXPECT_FALSE(queue.pop());
  first->is_in_triage = false;
  EXPECT_EQ(queue.pop().value().candidate.failure.signature.check, "abort");
  EXPECT_EQ(queue.pop().value().candidate.failure.signature.check, "segfault");
  EXPECT_TRUE(queue.is_empty());
}

TEST(TriageQueue, AnExplainedFailureIsLeftForItsTurn) {
  TriageQueue queue = queue_of({"abort [a:x] []"});
  EXPECT_EQ(queue.take_ahead(std::nullopt, [](const Candidate&) { return false; }), nullptr);
  EXPECT_TRUE(queue.pop());
}

}  // namespace
}  // namespace tensorsan
