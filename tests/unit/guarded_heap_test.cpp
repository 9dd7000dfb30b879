#include "worker/memory/guarded_heap.hpp"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "faults.hpp"
#include "worker/memory/heap.hpp"
#include "worker/memory/shadow.hpp"

namespace tensorsan::guarded_heap {
namespace {

std::vector<std::string> misuses;

// Asks the kernel, which answers with an error where the processor would fault.
bool is_readable(uintptr_t address) {
  std::array<int, 2> ends{};
  EXPECT_EQ(pipe(ends.data()), 0);
  const bool was_read = syscall(SYS_write, ends[1], address, 1) == 1;
  for (const int end : ends) close(end);
  return was_read;
}

// Through volatile, so that no compiler removes an allocation or objects to its misuse.
template <typename T>
T* opaque(T* pointer) {
  T* volatile kept = pointer;
  return kept;
}

bool all_are(const void* block, size_t size, uint8_t byte) {
  const auto* bytes = static_cast<const uint8_t*>(block);
  return std::all_of(bytes, bytes + size, [&](uint8_t each) { return each == byte; });
}

class GuardedHeap : public testing::Test {
 protected:
  void SetUp() override {
    misuses.clear();
    on_misuse([](const Misuse& misuse) { misuses.emplace_back(misuse.title.data()); });
  }
};

class GuardedScope : public GuardedHeap {
 protected:
  void SetUp() override {
    GuardedHeap::SetUp();
    if (!intercept_allocators()) GTEST_SKIP() << "a sanitizer's malloc is linked into this program";
  }
};

void place_random_blocks(int count) {
  std::mt19937_64 random(count);
  for (int i = 0; i < count; ++i) {
    const size_t size = random() % (size_t{1} << random() % 24);
    const size_t alignment = size_t{1} << (random() % 2 == 0 ? 0 : random() % 13);
    const Guard side = random() % 2 == 0 ? Guard::after : Guard::before;
    SCOPED_TRACE(testing::Message() << size << " bytes, aligned to " << alignment);
    void* block = allocate(size, side, alignment, i);
    const auto begin = uintptr_t(block);
    const uintptr_t padded_end = begin + (size + alignment - 1) / alignment * alignment;
    const uintptr_t guard = side == Guard::after ? padded_end : begin - 1;
    ASSERT_TRUE(owns(block));
    ASSERT_EQ(begin % alignment, 0);
    ASSERT_FALSE(is_readable(guard));
    ASSERT_EQ(find(guard)->tag, i);
    ASSERT_EQ(find(guard)->span.size(), size);
    if (size > 0) {
      ASSERT_EQ(peek(begin) | peek(begin + size - 1), 0);
      poke(begin);
      poke(begin + size - 1);
    }
    release(block);
    ASSERT_FALSE(is_readable(begin));
    ASSERT_TRUE(find(begin)->is_freed);
  }
  EXPECT_TRUE(misuses.empty());
}

TEST_F(GuardedHeap, AnyBlockLiesAgainstItsGuardAndIsInaccessibleOnceFreed) {
  place_random_blocks(1000);
}

TEST_F(GuardedHeap, ReusedSlotsAreZeroedAndComeOldestFirst) {
  set_quarantine(8);
  place_random_blocks(500);
  std::vector<uint32_t> slots;
  for (int i = 0; i < 20'000 && (i < 2 || slots.back() != slots.front()); ++i) {
    void* block = allocate(100, Guard::after);
    slots.push_back(find(uintptr_t(block))->slot);
    release(block);
  }
  set_quarantine(1 << 14);
  EXPECT_EQ(slots.back(), slots.front());
  EXPECT_EQ(std::set(slots.begin(), slots.end()).size(), slots.size() - 1);
  EXPECT_GT(slots.size(), 8);
}

void refuse_madvise() {
  std::array<sock_filter, 4> rules = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program = {rules.size(), rules.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

TEST_F(GuardedHeap, OnAnOlderKernelItFillsUpBeforeTheMappingsRunOut) {
  // A process of its own, in which the heap has not yet looked at the kernel.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto on_older_kernel = [] {
    refuse_madvise();
    place_random_blocks(300);
    // Some systems allow millions of mappings.
    if (capacity() > 100'000) _exit(HasFailure());
    std::vector<void*> blocks;
    while (void* block = allocate(4096, Guard::after)) blocks.push_back(block);
    EXPECT_EQ(blocks.size(), capacity());
    EXPECT_NE(mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), MAP_FAILED);
    if (intercept_allocators()) {
      const Scope scope({});
      EXPECT_FALSE(owns(opaque(malloc(10))));
      EXPECT_EQ(statistics().unguarded, 1);
    }
    release(blocks.back());
    EXPECT_NE(allocate(4096, Guard::after), nullptr);
    _exit(HasFailure());
  };
  EXPECT_EXIT(on_older_kernel(), testing::ExitedWithCode(0), "");
}

TEST_F(GuardedHeap, AVastBlockCostsOnlyThePagesTouched) {
  constexpr size_t kSize = size_t{9} << 30;
  void* block = allocate(kSize, Guard::after);
  ASSERT_NE(block, nullptr);
  poke(uintptr_t(block));
  poke(uintptr_t(block) + kSize - 1);
  const size_t page = getpagesize();
  std::vector<unsigned char> resident(1024);
  ASSERT_EQ(mincore(block, resident.size() * page, resident.data()), 0);
  EXPECT_EQ(std::ranges::count(resident, 1), 1);
  EXPECT_FALSE(is_readable(uintptr_t(block) + kSize));
  release(block);
  EXPECT_EQ(allocate(size_t{1} << 40, Guard::after), nullptr);
}

TEST_F(GuardedHeap, FaultsAreExplained) {
  void* block = allocate(40, Guard::after);
  const auto begin = uintptr_t(block);
  const auto title = [](uintptr_t address, Access access) {
    return std::string(explain_fault(address, access)->title.data());
  };
  EXPECT_EQ(title(begin + 40, Access::read), "read the first byte after an array of 40 bytes");
  EXPECT_FALSE(explain_fault(begin, Access::write));
  set_read_only(block);
  EXPECT_EQ(peek(begin), 0);
  expect_fault(poke, begin);
  EXPECT_EQ(title(begin, Access::write), "wrote to an array of 40 bytes that is read-only");
  release(block);
  expect_fault(peek, begin);
  EXPECT_EQ(title(begin, Access::read), "read an array of 40 bytes after it was freed");
  EXPECT_FALSE(explain_fault(uintptr_t(&block), Access::read));
}

TEST_F(GuardedHeap, WritesToTheSlackAndBadFreesAreReported) {
  auto* padded = static_cast<char*>(allocate(20, Guard::after, 16));
  std::memset(opaque(padded), 0, 24);
  release(padded);
  release(padded);
  auto* other = static_cast<char*>(allocate(20, Guard::after));
  release(other + 4);
  check_all_slack();
  opaque(other)[-1] = 0;
  check_all_slack();
  EXPECT_EQ(misuses, (std::vector<std::string>{
                         "wrote 4 bytes past the end of an array of 20 bytes",
                         "freed an array of 20 bytes twice",
                         "freed an address that is not the start of an array of 20 bytes",
                         "wrote the byte before an array of 20 bytes"}));
  release(other);
}

TEST_F(GuardedHeap, RegionsAndHistoriesKnowItsBlocks) {
  heap::record_history(true);
  heap::set_step(3);
  void* block = allocate(40, Guard::before);
  const auto begin = uintptr_t(block);
  const Region inside({begin, begin + 40});
  EXPECT_EQ(inside.condition(), Condition::live);
  EXPECT_EQ(Region({begin + 8, begin + 48}).condition(), Condition::out_of_bounds);
  heap::set_step(5);
  release(block);
  heap::record_history(false);
  EXPECT_EQ(inside.condition(), Condition::freed);
  EXPECT_EQ(find(begin)->made_step, 3);
  EXPECT_EQ(find(begin)->freed_step, 5);
  EXPECT_GT(heap::history_of(begin)->freed.stack.depth, 2);
}

TEST_F(GuardedHeap, ThreadsAndForksShareIt) {
  std::atomic<int> spoilt = 0;
  const auto churn = [&](uint8_t mark) {
    for (size_t size = 1; size < 2000; ++size) {
      void* block = allocate(size, Guard::after);
      std::memset(block, mark, size);
      std::this_thread::yield();
      if (!all_are(block, size, mark)) ++spoilt;
      release(block);
    }
  };
  std::thread first(churn, 1);
  std::thread second(churn, 2);
  for (int i = 0; i < 10; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      void* block = allocate(10, Guard::after);
      _exit(block == nullptr || is_readable(uintptr_t(block) + 10));
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  first.join();
  second.join();
  EXPECT_EQ(spoilt, 0);
  EXPECT_TRUE(misuses.empty());
}

TEST_F(GuardedScope, EveryAllocatorIsServedWithItsAlignmentAndCounted) {
  struct alignas(128) Wide {
    char byte;
  };
  const int64_t before = statistics().live_blocks;
  std::array<void*, 6> from_c{};
  char* object = nullptr;
  Wide* array = nullptr;
  {
    const Scope scope({.fill = 0x5a});
    from_c = {opaque(malloc(24)),       opaque(calloc(3, 8)),          opaque(realloc(nullptr, 3)),
              opaque(memalign(64, 24)), opaque(aligned_alloc(32, 32)), nullptr};
    ASSERT_EQ(posix_memalign(&from_c[5], 256, 1), 0);
    object = opaque(new (std::nothrow) char);
    array = opaque(new Wide[3]);
  }
  EXPECT_EQ(statistics().live_blocks, before + 8);
  EXPECT_TRUE(all_are(from_c[0], 24, 0x5a));
  EXPECT_TRUE(all_are(from_c[1], 24, 0));
  EXPECT_EQ(malloc_usable_size(from_c[2]), 3);
  const std::array<size_t, 6> alignments = {16, 16, 8, 64, 32, 256};
  for (size_t i = 0; i < from_c.size(); ++i) {
    EXPECT_EQ(uintptr_t(from_c[i]) % alignments[i], 0);
    free(from_c[i]);
  }
  EXPECT_EQ(uintptr_t(array) % alignof(Wide), 0);
  EXPECT_EQ(find(uintptr_t(object))->origin, Origin::cxx_new);
  delete object;
  delete[] array;
  EXPECT_EQ(statistics().live_blocks, before);
  EXPECT_TRUE(misuses.empty());
}

TEST_F(GuardedScope, AnyCodeMayFreeOrResizeItsBlocks) {
  const auto guarded = [](size_t size) {
    const Scope scope({});
    return static_cast<char*>(opaque(malloc(size)));
  };
  const int64_t before = statistics().live_blocks;
  // libc resizes this one itself.
  size_t length = 2;
  char* line = guarded(length);
  ASSERT_TRUE(owns(line));
  std::string text = "a line that is longer than its buffer\n";
  FILE* file = fmemopen(text.data(), text.size(), "r");
  ASSERT_GT(getline(&line, &length, file), 0);
  fclose(file);
  EXPECT_EQ(line, text);
  free(line);
  // As ctypes finds it, and as the loader does for a library that is opened later.
  reinterpret_cast<void (*)(void*)>(dlsym(dlopen("libc.so.6", RTLD_LAZY), "free"))(guarded(5));
  std::thread([block = guarded(5)] { free(block); }).join();
  EXPECT_EQ(statistics().live_blocks, before);

  const Scope scope({});
  char* old = guarded(4);
  const auto old_address = uintptr_t(old);
  std::memcpy(old, "abc", 4);
  char* moved = static_cast<char*>(realloc(opaque(old), 5000));
  EXPECT_STREQ(moved, "abc");
  EXPECT_TRUE(owns(moved));
  EXPECT_FALSE(is_readable(old_address));
  free(moved);
}

TEST_F(GuardedScope, LongRequestsFailAsOnAFullMachine) {
  const uint64_t before = statistics().refused;
  const Scope scope({.longest = 100'000});
  void* block = opaque(malloc(100'000));
  EXPECT_TRUE(owns(block));
  EXPECT_EQ(opaque(realloc(opaque(block), 100'001)), nullptr);
  EXPECT_EQ(opaque(calloc(1000, 1000)), nullptr);
  EXPECT_EQ(opaque(new (std::nothrow) char[100'001]), nullptr);
  EXPECT_THROW(opaque(new char[100'001]), std::bad_alloc);
  EXPECT_EQ(statistics().refused, before + 4);
  free(block);
}

TEST_F(GuardedScope, ItCoversWhatItWasAskedToOnItsOwnThread) {
  const auto is_guarded = [](void* block) {
    const bool was_owned = owns(opaque(block));
    free(block);
    return was_owned;
  };
  const auto array = [] { return serve({12, Origin::numpy_data, nullptr}); };
  EXPECT_EQ(array(), nullptr);
  const Scope arrays({.coverage = Coverage::array_data, .most_blocks = 2});
  void* data = array();
  EXPECT_FALSE(is_readable(uintptr_t(data) + 12));
  free(data);
  EXPECT_FALSE(is_guarded(malloc(12)));
  {
    const Scope all({});
    EXPECT_TRUE(is_guarded(malloc(12)));
    // What libc allocates is not the caller's.
    EXPECT_FALSE(is_guarded(realpath(".", nullptr)));
    std::thread([&] { EXPECT_FALSE(is_guarded(malloc(12))); }).join();
  }
  EXPECT_TRUE(is_guarded(array()));
  EXPECT_EQ(array(), nullptr);
}

}  // namespace
}  // namespace tensorsan::guarded_heap
