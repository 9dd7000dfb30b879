#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "faults.hpp"
#include "worker/memory/guarded_memory.hpp"
#include "worker/memory/shadow.hpp"
#include "worker/oracles/leak_meter.hpp"

namespace tensorsan {
namespace {

TEST(GuardedMemoryDeathTest, OverrunByOneByteFaults) {
  for (const size_t size : {10, 100'000}) {
    const GuardedBlock block(size, "data");
    poke(block.address());
    poke(block.address() + size - 1);
    expect_fault(peek, block.address() + size);
  }
}

TEST(GuardedMemoryDeathTest, UnderrunByOneByteFaults) {
  const GuardedBlock block(10, "data", Guard::before);
  poke(block.address());
  expect_fault(peek, block.address() - 1);
}

TEST(GuardedMemoryDeathTest, UseAfterReleaseFaultsAndIsExplained) {
  const uintptr_t address = GuardedBlock(10, "shape").address();
  const GuardedBlock successor(10, "data");
  expect_fault(peek, address);
  const GuardedPlace place = find_guarded(address).value();
  EXPECT_STREQ(place.role, "shape");
  EXPECT_TRUE(place.released);
}

TEST(GuardedMemoryDeathTest, WriteToReadOnlyBlockFaults) {
  GuardedBlock block(10, "data");
  *block.as<char>() = 'x';
  block.make_read_only();
  EXPECT_EQ(peek(block.address()), 'x');
  expect_fault(poke, block.address());
}

TEST(Regions, FollowAGuardedBlock) {
  std::optional<GuardedBlock> block(std::in_place, 16, "data");
  const uintptr_t begin = block->address();
  const Region whole({begin, begin + 16});
  EXPECT_EQ(whole.condition(), Condition::live);
  EXPECT_EQ(Region({begin, begin + 17}).condition(), Condition::out_of_bounds);
  EXPECT_EQ(Region({begin - 1, begin + 4}).condition(), Condition::out_of_bounds);
  block.reset();
  EXPECT_EQ(whole.condition(), Condition::freed);
  EXPECT_EQ(Region({begin, begin}).condition(), Condition::live);
}

TEST(Regions, FollowAMapping) {
  const size_t page = sysconf(_SC_PAGESIZE);
  void* memory = mmap(nullptr, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const Region region({uintptr_t(memory) + 8, uintptr_t(memory) + page + 8});
  EXPECT_EQ(region.condition(), Condition::live);
  munmap(static_cast<char*>(memory) + page, page);
  EXPECT_EQ(region.condition(), Condition::out_of_bounds);
  munmap(memory, page);
  EXPECT_EQ(region.condition(), Condition::freed);
}

TEST(Shadows, ReportOnlyWritesThatWereNotAccepted) {
  const GuardedBlock block(16, "data");
  const uintptr_t begin = block.address();
  Shadow shadow(TensorView::compact(begin, *find_dtype("int32"), {4}));
  EXPECT_EQ(shadow.first_change(), std::nullopt);
  poke(begin + 7);
  poke(begin + 8);
  EXPECT_EQ(shadow.first_change(), begin + 7);
  shadow.accept_write({begin + 4, begin + 64}, 4);
  EXPECT_EQ(shadow.first_change(), begin + 8);
  shadow.accept_everything();
  EXPECT_EQ(shadow.first_change(), std::nullopt);
}

// Counter 0 stays still; counter 1 reads `after_runs(n)` after n runs.
std::optional<Drift> drift_of(int64_t (*after_runs)(int64_t)) {
  int64_t runs = 1;
  return find_steady_drift({5, after_runs(0)}, {5, after_runs(1)},
                           [&] { return Readings{5, after_runs(++runs)}; });
}

TEST(LeakMeter, FindsSteadyGrowthAndLoss) {
  const Drift growth = drift_of([](int64_t n) { return 3 * n; }).value();
  EXPECT_EQ(growth.counter, 1U);
  EXPECT_EQ(growth.per_run, 3);
  EXPECT_EQ(drift_of([](int64_t n) { return 500 - n; }).value().per_run, -1);
  // The first run also empties a cache.
  EXPECT_EQ(drift_of([](int64_t n) { return n == 0 ? 90 : n; }).value().per_run, 1);
}

TEST(LeakMeter, IgnoresCachesAndNoise) {
  EXPECT_FALSE(drift_of([](int64_t n) { return std::min<int64_t>(n, 1) * 100; }));
  EXPECT_FALSE(drift_of([](int64_t n) { return std::min<int64_t>(n, 32); }));
  EXPECT_FALSE(drift_of([](int64_t n) { return n % 2; }));
}

TEST(LeakMeter, TellsALeakFromALogThatFills) {
  const auto outlasts = [](int64_t capacity) {
    int64_t runs = 0;
    return outlasts_caches(0, [&] { return Readings{std::min(++runs, capacity)}; });
  };
  EXPECT_FALSE(outlasts(100));
  EXPECT_FALSE(outlasts(1024));
  EXPECT_TRUE(outlasts(INT64_MAX));
}

TEST(LeakMeter, DoesNotRerunABalancedProgram) {
  EXPECT_FALSE(
      find_steady_drift({1, 2}, {1, 2}, []() -> Readings { throw std::logic_error("rerun"); }));
}

}  // namespace
}  // namespace tensorsan
