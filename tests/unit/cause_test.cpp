#include <gtest/gtest.h>

#include "core/program/parser.hpp"
#include "core/program/printer.hpp"
#include "supervisor/campaigns/steering.hpp"
#include "supervisor/findings/cause.hpp"
#include "supervisor/findings/conditions.hpp"
#include "supervisor/findings/first_ids.hpp"

namespace tensorsan {
namespace {

Cause cause(std::string_view signature, Access access = Access::unknown,
            std::string function = {}) {
  const Signature parsed = Signature::from_text(signature);
  return {parsed.check, access, parsed.sites, parsed.traits, {"lib", std::move(function)}};
}

Program parsed_steps(const std::string& steps) {
  return parse_program("tensorsan 1\n" + steps + "\nend");
}

Program shared(const std::string& tensor) {
  return parsed_steps("t0 = create native " + tensor + "\nt1 = share t0 to=lib");
}

Failure failure(std::string_view signature, int step = 1) {
  return {Kind::crash, Signature::from_text(signature), "", step};
}

TEST(Causes, EachKindOfEvidenceTellsBugsApart) {
  const char* signature = "null-dereference [lib:import] [rank=3]";
  const Cause accepted = cause(signature, Access::read, "copy_axes");
  EXPECT_TRUE(explains(accepted, cause("null-dereference [lib:import x:export] [empty rank=3]",
                                       Access::read, "copy_axes")));
  for (const Cause& other : {
           cause(signature, Access::write, "copy_axes"),
           cause(signature, Access::read, "copy_data"),
           cause("segfault [lib:import] [rank=3]", Access::read, "copy_axes"),
           cause("null-dereference [lib:export] [rank=3]", Access::read, "copy_axes"),
           cause("null-dereference [lib:import] [rank=4]", Access::read, "copy_axes"),
           cause("null-dereference [lib:import] []", Access::read, "copy_axes"),
           cause("null-dereference [lib:import] [invalid-rank rank=3]", Access::read, "copy_axes"),
       }) {
    EXPECT_FALSE(explains(accepted, other)) << other.to_text();
    EXPECT_NE(accepted.id(), other.id()) << other.to_text();
  }
}

TEST(Causes, OneInstructionIsOneBugWhateverLeadsToIt) {
  Cause first = cause("null-dereference [lib:import] [null-strides]", Access::read, "copy_axes");
  Cause second = cause("null-dereference [lib:export] [copy]", Access::read, "copy_axes");
  first.instructions = second.instructions = {0x120, 0x480};
  EXPECT_TRUE(explains(first, second));
  second.instructions = {0x120, 0x500};
  EXPECT_FALSE(explains(first, second));
  // Any bug may hand a spoilt pointer to one instruction.
  first.symptom = second.symptom = "segfault";
  second.instructions = first.instructions;
  EXPECT_FALSE(explains(first, second));
}

TEST(Causes, ConsequencesGoOneWay) {
  const Cause kept = cause("deleter-never-called [lib:import] [legacy]");
  const Cause grows = cause("heap-grows [lib:import] [legacy]");
  EXPECT_TRUE(explains(kept, grows));
  EXPECT_FALSE(explains(grows, kept));
  EXPECT_FALSE(explains(kept, cause("heap-grows [lib:import] []")));
}

TEST(Causes, ASizeIsALowerBoundOrExact) {
  const auto is_explained = [](const char* condition, const char* tensor) {
    Cause accepted = plain_cause(failure("abort [lib:import] []"), {});
    accepted.conditions = {condition};
    return explains(accepted, observed_cause(failure("abort [lib:import] []"), shared(tensor)));
  };
  EXPECT_TRUE(is_explained("elements>=5", "shape=2x3"));
  EXPECT_FALSE(is_explained("elements>=5", "shape=4"));
  EXPECT_TRUE(is_explained("shape=5", "shape=5 dtype=int8"));
  EXPECT_FALSE(is_explained("shape=5", "shape=7"));
}

TEST(Causes, IdsNeverChange) {
  EXPECT_EQ(cause("dangling-view [planted:import.dlpack] []").to_text(),
            "dangling-view [planted:import.dlpack] [] in lib");
  EXPECT_EQ(plain_cause(failure("dangling-view [planted:import.dlpack] []"), {}).id(),
            "8a294e62f2");
}

TEST(FirstIds, KeptOnlyTheLeadingTrait) {
  const char* signature = "deleter-never-called [planted:import.dlpack] [refused unknown-dtype]";
  EXPECT_TRUE(fits_first_id(Signature::from_text(signature), "23840da21d"));
  EXPECT_FALSE(fits_first_id(Signature::from_text(signature), "a8cd65c3f6"));
}

TEST(Triggers, TakingOneAwayLeavesTheRest) {
  const Program met = parsed_steps(R"(t0 = create native shape=2x3 dtype=float64 readonly=yes
                                 t1 = flip t0
                                 t2 = share t1 to=lib copy=yes)");
  const Program by_type = without_trigger(met, shared("dtype=float64"));
  EXPECT_EQ(by_type.steps[0].dtype().name, "float32");
  EXPECT_EQ(by_type.steps[0].shape, (Shape{2, 3}));
  const Program reversed = parsed_steps("t0 = create native\nt1 = flip t0\nt2 = share t1 to=lib");
  EXPECT_EQ(to_text(without_trigger(met, reversed)),
            to_text(parsed_steps(R"(t0 = create native shape=2x3 dtype=float64 readonly=yes
                               t1 = share t0 to=lib copy=yes)")));
}

TEST(Steering, AvoidsOnlyWhatAllCrashesShare) {
  Steering steering;
  const Failure crash = failure("null-dereference [lib:import] []");
  steering.add({crash, shared("shape=2x2x2 dtype=int8")});
  EXPECT_TRUE(steering.avoided().at(0).details.contains("dtype=int8"));
  steering.add({crash, shared("shape=1x1x1")});
  ASSERT_EQ(steering.avoided().size(), 1U);
  EXPECT_EQ(steering.avoided()[0].details, std::set<std::string>{"rank=3"});
  Failure write = crash;
  write.access = Access::write;
  steering.add({write, shared("dtype=float64")});
  EXPECT_EQ(steering.avoided()[0].details, std::set<std::string>{"rank=3"});
  EXPECT_TRUE(steering.avoided().at(1).details.contains("dtype=float64"));
}

TEST(Steering, ALeakIsAvoidedOnlyByTheTraitsThatItNeeds) {
  Steering steering;
  const auto add = [&](const std::string& traits) {
    steering.add({failure("deleter-never-called [lib:import] [" + traits + "]", -1), {}});
  };
  add("legacy strided");
  add("empty legacy");
  EXPECT_EQ(steering.avoided().at(0).traits, std::set<std::string>{"legacy"});
  add("empty");
  EXPECT_TRUE(steering.avoided().empty());
}

}  // namespace
}  // namespace tensorsan
