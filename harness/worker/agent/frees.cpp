#include "worker/agent/frees.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>

#include "worker/agent/exports.hpp"
#include "worker/agent/growth.hpp"
#include "worker/agent/views.hpp"
#include "worker/memory/sanitizer.hpp"

namespace tensorsan::hunt::frees {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr size_t kRemembered = size_t{1} << 16;
constexpr size_t kPoisonedBytes = 16384;
// A poison pointer may be followed at an offset, so each free gets a stretch of addresses.
constexpr size_t kStretch = 4096;
constexpr size_t kStretches = size_t{1} << 22;
constexpr size_t kTrapBytes = size_t{1} << 38;

struct Free {
  uint64_t number;
  Span block;
  ScriptStack stack;
};

Free* latest = nullptr;  // A ring.
std::atomic<uint64_t> freed_so_far = 0;
Span poison_addresses;
Span trap_addresses;
std::atomic<size_t> trap_bytes_used = 0;
std::array<std::atomic<uint32_t>, size_t{1} << 16> interests;

template <typename Function>
Function* find(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}
auto* const is_allocated = find<int(uintptr_t)>("__sanitizer_get_ownership");
auto* const allocated_size = find<size_t(uintptr_t)>("__sanitizer_get_allocated_size");
auto* const asan_free_stack =
    find<size_t(uintptr_t, uintptr_t*, size_t, int*)>("__asan_get_free_stack");

std::atomic<uint32_t>& interest_in(uintptr_t block) {
  return interests[(block * 0x9e3779b97f4a7c15) >> 48];
}

Span reserve(size_t size, int protection) {
  void* memory =
      mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return memory == MAP_FAILED ? Span() : Span{uintptr_t(memory), uintptr_t(memory) + size};
}

// ASan cannot see prebuilt code read freed memory. This way such code faults on the first pointer
// that it follows, and computes with nonsense.
void poison(Span block, uint64_t number) {
  const uintptr_t pointer = poison_addresses.begin + number % kStretches * kStretch + kStretch / 4;
  std::fill_n(reinterpret_cast<uintptr_t*>(block.begin),
              std::min(block.size(), kPoisonedBytes) / sizeof pointer, pointer);
}

void on_free(const volatile void* memory) {
  const auto begin = uintptr_t(memory);
  if (begin == 0 || Locked::by_this_thread() || is_allocated(begin) == 0) return;
  const Span block = {begin, begin + allocated_size(begin)};
  interpreter().before_free(block);
  bool may_poison = !is_exiting().load(kRelaxed);
  if (interest_in(begin).load() > 0) {
    const Locked locked;
    if (exports::on_free(block)) may_poison = false;
    views::on_free(block, views::Release::heap);
    growth::on_free(begin);
  }
  if (!may_poison) return;
  const uint64_t number = freed_so_far.fetch_add(1, kRelaxed);
  Free& entry = latest[number % kRemembered];
  entry.number = number;
  entry.block = block;
  interpreter().read_stack_in_free(entry.stack);
  // TSan calls us before a realloc has copied the block.
  if (sanitizer::active() == Sanitizer::address) poison(block, number);
  views::tick(number);
}

const Free* find_free(uintptr_t address) {
  if (is_poison_pointer(address)) {
    const uint64_t stretch = (address - poison_addresses.begin) / kStretch;
    const Free& entry = latest[stretch % kRemembered];
    return entry.number % kStretches == stretch ? &entry : nullptr;
  }
  const uint64_t total = count();
  for (uint64_t age = 1; age <= std::min<uint64_t>(total, kRemembered); ++age) {
    const Free& entry = latest[(total - age) % kRemembered];
    if (entry.block.contains({address, address + 1})) return &entry;
  }
  return nullptr;
}

}  // namespace

void start() {
  if (is_allocated == nullptr) return;
  poison_addresses = reserve(kStretches * kStretch, PROT_NONE);
  trap_addresses = reserve(kTrapBytes, PROT_NONE);
  const Span ring = reserve(kRemembered * sizeof(Free), PROT_READ | PROT_WRITE);
  if (poison_addresses.size() == 0 || ring.size() == 0) return;
  latest = reinterpret_cast<Free*>(ring.begin);
  if (!sanitizer::install_heap_hooks([](const volatile void*, size_t) {}, on_free))
    latest = nullptr;
}

bool are_seen() { return latest != nullptr; }
uint64_t count() { return freed_so_far.load(kRelaxed); }

Interest::Interest(uintptr_t block) : block_(block) { ++interest_in(block_); }
Interest::~Interest() { --interest_in(block_); }

Span reserve_trap(size_t size) {
  const size_t stride = (size / kStretch + 2) * kStretch;
  const uintptr_t begin = trap_addresses.begin + trap_bytes_used.fetch_add(stride);
  return trap_addresses.contains({begin, begin + stride}) ? Span{begin, begin + stride} : Span();
}

bool is_trap(uintptr_t address) { return address - trap_addresses.begin < trap_addresses.size(); }

bool is_poison_pointer(uintptr_t address) {
  return address - poison_addresses.begin < poison_addresses.size();
}

bool is_freed(uintptr_t address) {
  return sanitizer::poison_in({address, address + 1}) == sanitizer::Poison::freed;
}

Moment moment_of(uintptr_t address) {
  Moment moment;
  if (const Free* entry = find_free(address)) {
    moment.lines = interpreter().name_lines(entry->stack);
    address = entry->block.begin;
  }
  if (asan_free_stack != nullptr && !is_poison_pointer(address) && is_freed(address)) {
    auto& addresses = moment.native.addresses;
    int thread = 0;
    moment.native.depth =
        int(asan_free_stack(address, addresses.data(), addresses.size(), &thread));
  }
  return moment;
}

}  // namespace tensorsan::hunt::frees

extern "C" int munmap(void* begin, size_t size) noexcept {
  using namespace tensorsan::hunt;
  if (frees::are_seen() && !Locked::by_this_thread()) {
    const tensorsan::Span pages = {uintptr_t(begin), uintptr_t(begin) + size};
    interpreter().before_free(pages);
    const Locked locked;
    views::on_free(pages, views::Release::unmapping);
  }
  static std::atomic<void*> next;
  return reinterpret_cast<int (*)(void*, size_t)>(next_function(next, "munmap"))(begin, size);
}
