#include <gtest/gtest.h>

#include <set>

#include "core/program/printer.hpp"
#include "core/support/strings.hpp"
#include "programs.hpp"

namespace tensorsan {
namespace {

TEST(Generator, SeedAndIndexAloneDecideTheProgram) {
  for (const Scenario& scenario : all_scenarios()) {
    const Mix mix = mix_of(scenario);
    const std::string first = to_text(generate(mix, 5, 9));
    EXPECT_NE(to_text(generate(mix, 6, 9)), first) << scenario.name;
    EXPECT_NE(to_text(generate(mix, 5, 10)), first) << scenario.name;
    EXPECT_EQ(to_text(generate(mix_of(scenario), 5, 9)), first) << scenario.name;
  }
}

// Published values: saved seeds and finding ids depend on these never changing.
TEST(Generator, UsesSplitMix64AndFnv1a) {
  EXPECT_EQ(Random(0).next(), 0xe220a8397b1dcdafU);
  EXPECT_EQ(stable_hash("foobar"), 0x85944171f73967e8U);
}

TEST(Generator, EveryOperationButProbeIsGenerated) {
  std::set<std::string_view> seen;
  for (const Scenario& scenario : all_scenarios()) {
    const Mix mix = mix_of(scenario);
    for (uint64_t index = 0; index < 300; ++index) {
      for (const Step& step : generate(mix, 3, index).steps) seen.insert(step.name());
    }
  }
  for (const Operation& operation : all_operations()) {
    // Products and recorded calls have generators of their own.
    if (contains(std::array{Op::multiply, Op::input, Op::call, Op::examine, Op::enlarge},
                 operation.id))
      continue;
    EXPECT_EQ(seen.contains(operation.name), operation.id != Op::probe) << operation.name;
  }
}

TEST(Generator, AsksARuntimeOnlyForWhatItCanDo) {
  const Mix mix = mix_of(*find_scenario("sharing"));
  int entries = 0;
  for (uint64_t index = 0; index < 200; ++index) {
    for (const Step& step : generate(mix, 4, index).steps) {
      if (step.runtime != "reader") continue;
      ++entries;
      const bool by_dlpack = step.is(Op::share) && step.get<Via>() == Via::dlpack;
      ASSERT_TRUE(by_dlpack || step.is(Op::import_capsule)) << to_text(step);
    }
  }
  EXPECT_GT(entries, 0);
}

TEST(Generator, TheLongestProgramsThatCanBeAskedForStillParse) {
  for (const Scenario& scenario : all_scenarios()) {
    Mix mix = mix_of(scenario);
    mix.longest = kMaxSteps / 4;
    const Program program = generate(mix, 4, 0);
    EXPECT_GT(program.steps.size(), size_t(scenario.longest)) << scenario.name;
    EXPECT_EQ(parse_program(to_text(program)), program) << scenario.name;
  }
}

TEST(Generator, ScenarioIsUnsupportedWithoutTheAbilityThatItNeeds) {
  const Scenario& autograd = *find_scenario("autograd");
  std::vector<RuntimeInfo> runtimes = {able_runtime("rich")};
  EXPECT_TRUE(is_supported(autograd, runtimes));
  runtimes[0].abilities.erase("backward");
  EXPECT_FALSE(is_supported(autograd, runtimes));
}

}  // namespace
}  // namespace tensorsan
