#include <gtest/gtest.h>

#include <mutex>
#include <set>
#include <thread>

#include "programs.hpp"
#include "worker/schedule/step_order.hpp"
#include "worker/schedule/thread_scheduler.hpp"

namespace tensorsan {
namespace {

constexpr Thread kTwo[] = {Thread::main, Thread::native1};
constexpr int kPoints = 10;

TEST(StepOrder, StepsWaitOnlyForWhatTheyCouldRaceWith) {
  const std::pair<std::string, std::set<int>> rows[] = {
      {"t0 = create native", {}},
      {"t1 = callback", {}},
      {"read t0", {0}},
      {"t2 = copy t0 on=native1", {0}},  // Readers may overlap.
      {"read t0 in=t1", {}},
      {"drop t0", {0, 2, 3}},
      {"write t2", {0, 1, 2, 3, 5}},  // Any other tensor may be a view of this one.
      {"collect", {6}},
      {"fork", {6, 7}},
  };
  std::string steps;
  for (const auto& row : rows) steps += row.first + "\n";
  const auto needs = prerequisites_of(program_of(steps));
  ASSERT_EQ(needs.size(), std::size(rows));
  for (size_t i = 0; i < needs.size(); ++i) {
    EXPECT_EQ(std::set(needs[i].begin(), needs[i].end()), rows[i].second) << rows[i].first;
  }
}

// Who runs at each point of one step while two threads stay ready: "m" for main, "n" for native1.
std::string choices_of(Schedule schedule) {
  Program program;
  program.schedule = schedule;
  const auto policy = make_policy(program, kPoints);
  std::string chosen;
  Thread running = Thread::main;
  for (int point = 0; point <= kPoints; ++point) {
    running = policy->choose({kTwo, running, 0, point});
    chosen += kThreadNames[int(running)].front();
  }
  return chosen;
}

TEST(Policies, ReplayTakesAWrittenSwitchOnlyAtItsPointAndIfReady) {
  const Program program = program_of("collect\ncollect switch=2:native1,3:python1\n");
  const auto policy = make_policy(program, kPoints);
  EXPECT_EQ(policy->choose({kTwo, Thread::main, 1, 2}), Thread::native1);
  EXPECT_EQ(policy->choose({kTwo, Thread::main, 0, 2}), Thread::main);
  EXPECT_EQ(policy->choose({kTwo, Thread::main, 1, 1}), Thread::main);
  EXPECT_EQ(policy->choose({kTwo, Thread::main, 1, 3}), Thread::main);
}

TEST(Policies, SeedsRepeatAndDifferAndChooseOnlyReadyThreads) {
  for (const Scheduler scheduler : {Scheduler::random, Scheduler::pct}) {
    std::set<std::string> orders;
    for (uint64_t seed = 0; seed < 200; ++seed) {
      const std::string order = choices_of({scheduler, seed, 3});
      ASSERT_EQ(choices_of({scheduler, seed, 3}), order);
      ASSERT_EQ(order.find_first_not_of("mn"), order.npos);
      orders.insert(order);
    }
    EXPECT_GT(orders.size(), 30U) << kSchedulerNames[int(scheduler)];
  }
}

// The bug needs main to start and be preempted at exactly point 5. With 2 threads and 11 points,
// PCT promises 1 in 22: 200 of 4400 seeds, with a standard deviation of 14. A correct policy
// misses by 70 or more with odds below one in a million, and the seeds are fixed.
TEST(Policies, PctFindsADepthTwoBugAsOftenAsPromised) {
  const auto hits_at = [](int depth) {
    int hits = 0;
    for (uint64_t seed = 0; seed < 4400; ++seed) {
      hits += choices_of({Scheduler::pct, seed, depth}).starts_with("mmmmmn") ? 1 : 0;
    }
    return hits;
  };
  EXPECT_NEAR(hits_at(2), 200, 70);
  EXPECT_EQ(hits_at(1), 0);
}

// Plays a program on real threads, one for each step, as the worker would.
struct ScheduledRun {
  using Body = std::function<void(Thread thread, int step)>;

  explicit ScheduledRun(const std::string& steps)
      : program(program_of(steps)), scheduler(program, make_policy(program, kPoints), progress) {}

  void start(const Body& body) {
    for (int step = 0; step < int(program.steps.size()); ++step) {
      threads.emplace_back([this, body, step] {
        const Thread thread = program.steps[step].thread;
        scheduler.arrive(thread, step, {needs[step]});
        body(thread, step);
        scheduler.finish_step(step);
        scheduler.leave(thread, step, kPoints);
        ++finished;
      });
    }
  }

  // Step 0 logs "a", "b" and "c" with a switch point after each; step 1 logs "A", "B" and "C".
  std::string trace() {
    std::string log;
    start([&](Thread thread, int step) {
      for (int point = 1; point <= 3; ++point) {
        log += (step == 0 ? "abc" : "ABC")[point - 1];
        scheduler.yield(thread, step, point, {}, false);
      }
    });
    threads.clear();
    return log;
  }

  Program program;
  std::vector<std::vector<int>> needs = prerequisites_of(program);
  Progress progress{};
  ThreadScheduler scheduler;
  std::atomic<int> finished = 0;
  std::vector<std::jthread> threads;
};

TEST(Conducting, FollowsWrittenSwitches) {
  const std::pair<const char*, const char*> cases[] = {
      {"collect\ncollect on=native1\n", "abcABC"},
      {"collect switch=1:native1\ncollect on=native1\n", "aABCbc"},
      {"collect switch=1:native1\ncollect on=native1 switch=2:main\n", "aABbcC"},
      {"t0 = create native switch=1:native1\nread t0 on=native1\n", "abcABC"},  // Not ready yet.
  };
  for (const auto& [steps, order] : cases) EXPECT_EQ(ScheduledRun(steps).trace(), order) << steps;
}

TEST(Conducting, RecordedSwitchesReplayARandomSchedule) {
  std::set<std::string> orders;
  for (int seed = 0; seed < 30; ++seed) {
    ScheduledRun first("schedule random seed=" + std::to_string(seed) +
                       "\ncollect\ncollect on=native1\n");
    const std::string order = first.trace();
    ScheduledRun replay("collect\ncollect on=native1\n");
    replay.program = first.progress.with_switches(first.program);
    EXPECT_EQ(replay.trace(), order) << seed;
    orders.insert(order);
  }
  EXPECT_GT(orders.size(), 2U);
}

// Deadlocked threads can never be joined, so this ends the process: with 3 for a deadlock.
[[noreturn]] void lock_in_opposite_orders(const std::string& steps) {
  ScheduledRun scheduled(steps);
  std::array<std::mutex, 2> mutexes;
  scheduled.start([&](Thread thread, int step) {
    const auto lock = [&](int point, std::mutex& mutex) {
      scheduled.scheduler.yield(thread, step, point, {{}, false, mutex.native_handle()}, false);
      return std::unique_lock(mutex);
    };
    const auto outer = lock(1, mutexes[step]);
    const auto inner = lock(2, mutexes[1 - step]);
  });
  while (!scheduled.progress.deadlocked && scheduled.finished < 2) std::this_thread::yield();
  _exit(scheduled.progress.deadlocked ? 3 : 0);
}

TEST(ConductingDeathTest, FlagsATwoMutexDeadlockOnlyUnderTheOrderThatCausesIt) {
  EXPECT_EXIT(lock_in_opposite_orders("collect\ncollect on=native1\n"), testing::ExitedWithCode(0),
              "");
  EXPECT_EXIT(lock_in_opposite_orders("collect switch=2:native1\ncollect on=native1\n"),
              testing::ExitedWithCode(3), "");
}

}  // namespace
}  // namespace tensorsan
