#include "core/program/mutator.hpp"

#include <gtest/gtest.h>

#include <set>

#include "core/program/descriptor.hpp"
#include "core/program/printer.hpp"
#include "programs.hpp"

namespace tensorsan {
namespace {

Mix full_mix() {
  Mix mix = mix_of(all_scenarios().front());
  mix.scenarios.clear();
  for (const Scenario& scenario : all_scenarios()) {
    if (is_supported(scenario, mix.runtimes)) mix.scenarios.push_back(&scenario);
  }
  return mix;
}

void expect_sound(const Program& program) {
  ASSERT_EQ(parse_program(to_text(program)), program) << to_text(program);
  EXPECT_LE(program.steps.size(), kMostMutatedSteps);
  for (const Step& step : program.steps) {
    EXPECT_TRUE(!step.is(Op::forge) || RawDescriptor(step).is_valid()) << to_text(step);
  }
}

TEST(Mutator, EveryGenerationParses) {
  const Mix mix = full_mix();
  for (uint64_t seed = 0; seed < 50; ++seed) {
    Random random(seed);
    Program program;
    const Program other = generate(mix, seed, 0);
    for (int generation = 0; generation < 30; ++generation) {
      if (generation % 5 == 4) {
        cross_over(program, other, random);
      } else {
        mutate(program, mix, random);
      }
      ASSERT_NO_FATAL_FAILURE(expect_sound(program));
    }
  }
}

TEST(Mutator, TheSeedAloneDecidesAndAlwaysChangesSomething) {
  const Mix mix = full_mix();
  const Program parent = program_of("t0 = create rich shape=4\nt1 = share t0 to=native\nread t1\n");
  const auto child = [&](uint64_t seed) {
    Random random(seed);
    Program program = parent;
    mutate(program, mix, random);
    return to_text(program);
  };
  std::set<std::string> children;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    ASSERT_EQ(child(seed), child(seed));
    children.insert(child(seed));
  }
  EXPECT_FALSE(children.contains(to_text(parent)));
  EXPECT_GT(children.size(), 100U);
}

TEST(Mutator, InsertsOnlyWhatAHandlesRuntimeCanDo) {
  const Mix mix = full_mix();
  const RuntimeInfo* runtimes[] = {&mix.runtimes[0], &mix.runtimes[2]};
  const StepGenerator copy[] = {{[](Draft& draft) {
                                   if (const auto able = draft.pick_tensor_that_can("copy")) {
                                     draft.add(Op::copy, {*able});
                                   }
                                 },
                                 1}};
  const std::string shared = "t0 = create native\nt1 = share t0 to=reader\n";
  Random random(1);
  Program program = program_of(shared + "drop t0\n");
  insert_generated(program, 3, copy, runtimes, random);
  EXPECT_EQ(program, program_of(shared + "drop t0\n"));
  insert_generated(program, 2, copy, runtimes, random);
  EXPECT_EQ(program, program_of(shared + "t2 = copy t0\ndrop t0\n"));
}

TEST(CrossOver, JoinsTheStepsOfOneToTheHandlesOfTheOther) {
  const Program donor = program_of("t0 = create rich\nresize t0\n");
  bool is_joined = false;
  for (uint64_t seed = 0; seed < 50; ++seed) {
    Random random(seed);
    Program program = program_of("t0 = create native\n");
    cross_over(program, donor, random);
    is_joined |= to_text(program).find("t0 = create native") != std::string::npos &&
                 to_text(program).find("resize t0") != std::string::npos;
  }
  EXPECT_TRUE(is_joined);
}

}  // namespace
}  // namespace tensorsan
