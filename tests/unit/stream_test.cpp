#include <gtest/gtest.h>

#include <algorithm>

#include "core/support/random.hpp"
#include "supervisor/processes/log_parser.hpp"
#include "worker/runtimes/cuda/gpu.hpp"
#include "worker/runtimes/cuda/stream_model.hpp"

namespace tensorsan {
namespace {

constexpr Floats kPlace = {0x1000, 4};

struct Written : testing::Test {
  Written() { model.write(block, kPlace, 1, {1, 2, 3, 4}); }

  StreamModel model;
  std::shared_ptr<char> holder = std::make_shared<char>();
  const StreamModel::BlockId block = model.add(kPlace, Memory::device, 1, holder, 0);
};

TEST_F(Written, AWaitOrdersOnlyWhatCameBeforeIt) {
  EXPECT_TRUE(model.can_write(block, 1));
  EXPECT_FALSE(model.can_read(block, 2));
  model.wait(2, 1);
  model.wait(3, 2);
  EXPECT_TRUE(model.can_write(block, 3));
  EXPECT_EQ(model.read(block, kPlace.narrowed(1, 2), 1), (std::vector<float>{2, 4}));
  EXPECT_TRUE(model.can_read(block, 3));
  EXPECT_FALSE(model.can_write(block, 3));
}

TEST_F(Written, LendingPromisesTheLastWriteOnly) {
  model.lend(block, 0, 3);
  EXPECT_FALSE(model.can_read(block, 3));
  model.read(block, kPlace, 1);
  model.lend(block, 1, 2);
  EXPECT_TRUE(model.can_read(block, 2));
  EXPECT_FALSE(model.can_write(block, 2));
}

TEST_F(Written, TheHostSeesItAfterADrain) {
  EXPECT_FALSE(model.can_read(block, kHost));
  model.drain();
  EXPECT_TRUE(model.can_write(block, kHost));
  model.write(block, kPlace, kHost, {5, 6, 7, 8});
  EXPECT_TRUE(model.can_write(block, 2));
}

TEST_F(Written, ReuseIsSuspectOnlyIfAnotherStreamMayStillUseTheMemory) {
  EXPECT_EQ(model.live_block_at({0x100c, 1}), block);
  holder.reset();
  EXPECT_FALSE(model.live_block_at(kPlace));
  EXPECT_FALSE(model.all_suspects_of(model.add(kPlace, Memory::device, 1, {}, 5)).reused_at);
  EXPECT_FALSE(model.all_suspects_of(model.add({0x1010, 4}, Memory::device, 2, {}, 6)).reused_at);
  const auto reuser = model.add(kPlace, Memory::device, 2, {}, 7);
  EXPECT_EQ(model.all_suspects_of(reuser).reused_at, 7);
  EXPECT_TRUE(model.all_suspects_of(block).traits.contains(kMemoryReused));
}

// Returns how many reads differ from the model's values.
int count_wrong_reads(uint64_t seed, bool keeps_to_the_model) {
  Random random(seed);
  Gpu gpu(make_simulated_device());
  Device& device = *gpu.device;
  StreamModel model;
  const Floats place = gpu.on_device.take(1);
  const auto block = model.add(place, Memory::device, 0, {}, 0);
  std::vector<std::pair<Floats, float>> reads;
  for (int step = 1; step <= 40; ++step) {
    const auto lane = Lane(random.below(kStreamCount));
    const auto other = Lane(random.below(kStreamCount));
    const Stream stream = gpu.streams.at(lane);
    const uint64_t action = random.below(5);
    if (action == 0) device.stall(stream);
    if (action == 1 || action == 2) {
      device.wait(stream, gpu.streams.at(other));
      action == 1 ? model.wait(lane, other) : model.lend(block, other, lane);
    } else if (action == 3 && (!keeps_to_the_model || model.can_write(block, lane))) {
      device.fill(stream, place, float(step), 0);
      model.write(block, place, lane, {float(step)});
    } else if (action == 4 && (!keeps_to_the_model || model.can_read(block, lane))) {
      reads.emplace_back(gpu.fetched.take(1), model.read(block, place, lane)[0]);
      device.copy(stream, reads.back().first, place, 1);
    }
  }
  EXPECT_FALSE(device.drain());
  return int(std::ranges::count_if(reads, [](const auto& read) {
    return *reinterpret_cast<float*>(read.first.address) != read.second;
  }));
}

TEST(StreamModel, AllowsOnlyWhatNoStallCanSpoil) {
  int racing_runs = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    EXPECT_EQ(count_wrong_reads(seed, true), 0) << seed;
    racing_runs += count_wrong_reads(seed, false) > 0 ? 1 : 0;
  }
  EXPECT_GT(racing_runs, 100);
}

TEST(SimulatedDevice, FaultsPastTheEndOfASlot) {
  Gpu gpu(make_simulated_device());
  Floats place = gpu.on_device.take(3);
  gpu.device->fill(kDefaultStream, place, 0, 1);
  EXPECT_FALSE(gpu.device->drain());
  ++place.count;
  gpu.device->fill(kDefaultStream, place, 0, 1);
  EXPECT_EQ(gpu.device->drain(), "CUDA_ERROR_ILLEGAL_ADDRESS");
}

// These logs are written in the forms that the tool's manual shows. They were not captured.
TEST(DeviceReport, GivesTheFirstErrorWithItsKernelAndLaunch) {
  const auto failure = parse_device_report(R"(========= COMPUTE-SANITIZER
========= Invalid __global__ read of size 4 bytes
=========     at scale(float *, int)+0x90 in scale.cu:12
=========     by thread (3,0,0) in block (0,0,0)
=========     Access at 0x7f0000000010 is out of bounds
=========     and is 1 bytes after the nearest allocation at 0x7f0000000000 of size 16 bytes
=========     Saved host backtrace up to driver entry point at kernel launch time
=========         Host Frame: launch_scale() [0xadb6] in libscale.so
=========         Host Frame:  [0x1979f8] in libscale.so
=========
========= Invalid __global__ write of size 8 bytes
=========     at other()+0x10
)");
  ASSERT_TRUE(failure);
  EXPECT_EQ(failure->kind, Kind::out_of_bounds);
  EXPECT_EQ(failure->title, "compute-sanitizer reported: Invalid __global__ read of size 4 bytes");
  ASSERT_EQ(failure->places.size(), 2U);
  ASSERT_EQ(failure->places[0].stack.size(), 1U);
  EXPECT_EQ(failure->places[0].stack[0].function, "scale(float *, int)");
  EXPECT_EQ(failure->places[0].stack[0].source, "scale.cu:12");
  ASSERT_EQ(failure->places[1].stack.size(), 1U);
  EXPECT_EQ(failure->places[1].stack[0].function, "launch_scale()");
}

TEST(DeviceReport, ReadsTheOlderFormAndMisalignment) {
  const auto failure = parse_device_report(R"(========= Invalid __shared__ write of size 8 bytes
=========     at 0x3b0 in void sum<int>(int *)
=========     Address 0x1 is misaligned
)");
  ASSERT_TRUE(failure);
  EXPECT_EQ(failure->kind, Kind::undefined_behavior);
  EXPECT_EQ(failure->places.at(0).stack.at(0).function, "void sum<int>(int *)");
}

TEST(DeviceReport, IgnoresNotesOnTheToolAndTheProcess) {
  EXPECT_FALSE(parse_device_report(R"(========= COMPUTE-SANITIZER
========= Error: process didn't terminate successfully
========= Target application terminated before first instrumented API call
========= ERROR SUMMARY: 0 errors
Invalid __global__ read, says the program itself
)"));
}

}  // namespace
}  // namespace tensorsan
