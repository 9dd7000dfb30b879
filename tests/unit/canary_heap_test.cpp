#include "worker/memory/canary_heap.hpp"

#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>
#include <vector>

#include "faults.hpp"
#include "worker/memory/imports.hpp"

namespace tensorsan::canary_heap {
namespace {

constexpr uintptr_t kPoison = 0x1234567812345678;
std::vector<std::string>* misuses = nullptr;

// The heap takes malloc's place for good, so each test has a process of its own.
template <typename Body>
void with_heap(Body body) {
  if (shared_definition("malloc") == nullptr)
    GTEST_SKIP() << "a sanitizer's malloc is linked into this program";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto installed = [&] {
    misuses = new std::vector<std::string>;
    guarded_heap::on_misuse(
        [](const guarded_heap::Misuse& misuse) { misuses->emplace_back(misuse.title.data()); });
    if (!install({4096, [](Span) { return kPoison; }, [](Span) {}})) _exit(2);
    body();
    _exit(testing::Test::HasFailure());
  };
  EXPECT_EXIT(installed(), testing::ExitedWithCode(0), "");
}

// Through volatile, so that no compiler removes an allocation or objects to its misuse.
void* (*volatile const make)(size_t) = [](size_t size) { return malloc(size); };
void (*volatile const drop)(void*) = [](void* block) { free(block); };

void churn(uint64_t seed, int steps) {
  struct Live {
    uint8_t* bytes = nullptr;
    size_t size = 0;
    uint8_t mark = 0;
  };
  const auto holds = [](const Live& live, size_t size) {
    return size == 0 ||
           (live.bytes[0] == live.mark && std::memcmp(live.bytes, live.bytes + 1, size - 1) == 0);
  };
  std::mt19937_64 random(seed);
  std::array<Live, 64> blocks;
  for (int step = 0; step < steps; ++step) {
    Live& live = blocks[random() % blocks.size()];
    const size_t size = 1 + random() % (size_t{1} << random() % 20);
    ASSERT_TRUE(holds(live, live.size));
    const size_t way = random() % 3;
    const size_t alignment = way == 2 ? size_t{16} << random() % 10 : 16;
    if (way == 0) {
      void* moved = realloc(live.bytes, size);
      ASSERT_NE(moved, nullptr);
      live.bytes = static_cast<uint8_t*>(moved);
      ASSERT_TRUE(holds(live, std::min(size, live.size)));
    } else {
      free(live.bytes);
      live = {static_cast<uint8_t*>(way == 1 ? calloc(size, 1) : memalign(alignment, size))};
      ASSERT_TRUE(way != 1 || holds(live, size));
    }
    const auto begin = uintptr_t(live.bytes);
    ASSERT_EQ(begin % alignment, 0);
    const auto found = find(begin + random() % size);
    ASSERT_TRUE(found && !found->is_freed && found->span.begin == begin &&
                found->span.size() == size);
    live = {live.bytes, size, uint8_t(random())};
    std::memset(live.bytes, live.mark, size);
  }
}

TEST(CanaryHeapDeathTest, RandomBlocksKeepTheirBytesAcrossThreadsAndForks) {
  with_heap([] {
    std::thread other(churn, 1, 5000);
    for (int i = 0; i < 10; ++i) {
      churn(2 + i, 300);
      const pid_t child = fork();
      if (child == 0) {
        churn(0, 300);
        _exit(testing::Test::HasFailure());
      }
      int status = -1;
      waitpid(child, &status, 0);
      EXPECT_EQ(status, 0);
    }
    other.join();
    EXPECT_EQ(make(SIZE_MAX - 4), nullptr);
    EXPECT_TRUE(misuses->empty());
  });
}

TEST(CanaryHeapDeathTest, OverrunsBadFreesAndLateWritesAreReported) {
  with_heap([] {
    void* block = make(3000);
    poke(uintptr_t(block) + 3003);
    drop(block);
    drop(block);
    EXPECT_TRUE(find(uintptr_t(block))->is_freed);
    EXPECT_EQ(peek(uintptr_t(block)), 0x78);
    poke(uintptr_t(block) + 100);
    for (int i = 0; i < 10; ++i) drop(make(3000));
    drop(static_cast<char*>(make(50)) + 16);
    EXPECT_EQ(*misuses, (std::vector<std::string>{
                            "wrote 4 bytes past the end of a heap block of 3000 bytes",
                            "freed a heap block of 3000 bytes twice",
                            "wrote to a heap block of 3000 bytes after it was freed",
                            "freed an address that is not the start of a heap block of 50 bytes"}));
  });
}

}  // namespace
}  // namespace tensorsan::canary_heap
