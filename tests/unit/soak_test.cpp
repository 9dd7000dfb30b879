#include <gtest/gtest.h>
#include <unistd.h>

#include "core/support/files.hpp"
#include "core/support/random.hpp"
#include "supervisor/campaigns/soak_scheduler.hpp"
#include "supervisor/processes/growth.hpp"

namespace tensorsan {
namespace {

TEST(Growth, NoticesARiseAndNotNoiseOrWarmingUp) {
  Random random(1);
  GrowthWatch level, leaking;
  std::optional<std::string> noticed;
  for (int64_t sample = 0; sample < 5000; ++sample) {
    const int64_t memory = (std::min<int64_t>(sample, 10) * 20 + random.between(0, 30)) << 20;
    ASSERT_FALSE(level.add({memory, random.between(5, 9), random.between(1, 6)})) << sample;
    if (!noticed) noticed = leaking.add({memory, 5 + sample / 50, 1});
  }
  ASSERT_TRUE(noticed);
  EXPECT_TRUE(noticed->ends_with("open descriptors")) << *noticed;
}

TEST(Growth, ReadsAProcess) {
  const Usage before = usage_of(getpid());
  const Descriptor extra(dup(STDERR_FILENO));
  EXPECT_EQ(usage_of(getpid()).descriptors, before.descriptors + 1);
  EXPECT_GT(before.memory, 0);
  EXPECT_GE(before.threads, 1);
}

TEST(SoakScheduler, FavoursWhatFindsNewBehaviourAndStarvesNothing) {
  const std::vector<std::string> names = {"dry", "fruitful", "spent"};
  SoakState state;
  for (int round = 0; round < 700; ++round) {
    const std::string& name = names[next_part(state, names, 0)];
    record_round(state, name, 1, name == "fruitful" || (name == "spent" && round < 10) ? 50 : 0);
  }
  EXPECT_NEAR(state.parts["fruitful"].seconds, 500, 5);
  EXPECT_NEAR(state.parts["dry"].seconds, 100, 5);
  EXPECT_NEAR(state.parts["spent"].seconds, 100, 5);
}

}  // namespace
}  // namespace tensorsan
