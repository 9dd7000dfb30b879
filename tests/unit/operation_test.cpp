#include <gtest/gtest.h>

#include <memory>
#include <set>

#include "core/messages/checks.hpp"
#include "core/messages/messages.hpp"
#include "programs.hpp"

namespace tensorsan {
namespace {

TEST(Operations, NamesAreUniqueAndOnlyViewsShareAnIdentity) {
  std::set<std::string_view> names;
  for (const Operation& operation : all_operations()) {
    EXPECT_TRUE(names.insert(operation.name).second) << operation.name;
    const bool is_view = operation.id == Op::view;
    EXPECT_EQ(operation.view_rule != nullptr, is_view) << operation.name;
    EXPECT_TRUE(is_view || &operation_of(operation.id) == &operation) << operation.name;
  }
}

TEST(Operations, ChoicesReadTheWordsOfTheProgramText) {
  const Program program = program_of(
      "t0 = create native\n"
      "t1 = share t0 to=native via=buffer copy=no version=1.0 request=fortran\n"
      "drop t1 how=raising\n");
  const Step& share = program.steps[1];
  EXPECT_EQ(share.get<Via>(), Via::buffer);
  EXPECT_EQ(share.get<Copy>(), Copy::no);
  EXPECT_EQ(share.get<MaxVersion>(), MaxVersion::first);
  EXPECT_EQ(share.get<BufferRequest>(), BufferRequest::fortran);
  EXPECT_EQ(program.steps[2].get<DropMode>(), DropMode::raising);
  for (const Route& route : all_routes()) EXPECT_EQ(&route_of(route.via), &route);
}

TEST(StepLog, GivesEveryStepAStatusAndCutsLongReasons) {
  const auto log = std::make_unique<StepLog>();
  const Step step(Op::share);
  log->start(4);
  log->record(0, step, StepStatus::ran);
  log->record(1, step, StepStatus::refused, "it is read-only", "BufferError");
  log->record(2, step, StepStatus::skipped, std::string(5000, 'x'));
  log->record(4, step, StepStatus::ran);
  log->record(-1, step, StepStatus::ran);
  Outcome outcome;
  outcome.step_results = log->results();
  ASSERT_EQ(outcome.step_results.size(), 4U);
  EXPECT_EQ(outcome.first_declined(), &outcome.step_results[1]);
  EXPECT_EQ(outcome.refusal(), "`share` was refused: BufferError: it is read-only");
  EXPECT_LT(outcome.step_results[2].reason.size(), 500U);
  EXPECT_EQ(outcome.step_results[3].status, StepStatus::not_reached);

  log->clear();
  outcome.step_results = log->results();
  EXPECT_EQ(outcome.first_declined(), nullptr);
}

TEST(Place, TheStoredWordsGiveBackTheRoleAndTheHolder) {
  for (const Place& place :
       {Place(Role::made), Place(Role::freed), Place(Role::used), Place::held_by(12)}) {
    const Place loaded(place.what);
    EXPECT_EQ(loaded.role, place.role) << place.what;
    EXPECT_EQ(loaded.holder, place.holder) << place.what;
  }
  EXPECT_EQ(Place::held_by(12).what, "still held by t12");
  EXPECT_EQ(Place("still held by the consumer").holder, kNoHandle);
  EXPECT_EQ(Place("launched").role, Role::other);
}

TEST(Checks, OnlyListedMemoryFaultsLeaveTheWorkerUsable) {
  EXPECT_EQ(severity_of(Kind::use_after_free, "dangling-view"), Severity::recoverable);
  EXPECT_EQ(severity_of(Kind::use_after_free, "struct-freed"), Severity::corrupting);
  EXPECT_EQ(severity_of(Kind::protocol, "rule-7"), Severity::recoverable);
}

}  // namespace
}  // namespace tensorsan
