#include "worker/agent/frees.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>

#include "worker/agent/blocks.hpp"
#include "worker/agent/exports.hpp"
#include "worker/agent/growth.hpp"
#include "worker/agent/heap_faults.hpp"
#include "worker/agent/views.hpp"
#include "worker/memory/sanitizer.hpp"

namespace tensorsan::hunt::frees {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr size_t kMostRemembered = size_t{1} << 16;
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
// A first run keeps it small enough to stay in the processor's cache.
size_t remembered = 0;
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

// Prebuilt code that reads freed memory then faults on the first pointer that it follows, and
// computes with nonsense.
uintptr_t poison_pointer(uint64_t number) {
  return poison_addresses.begin + number % kStretches * kStretch + kStretch / 4;
}

void on_sanitizers_free(const volatile void* memory) {
  const auto begin = uintptr_t(memory);
  if (begin == 0 || Locked::by_this_thread() || is_allocated(begin) == 0) return;
  const size_t size = allocated_size(begin);
  const uintptr_t poison = on_free({begin, begin + size});
  // TSan calls us before a realloc has copied the block.
  if (poison == 0 || sanitizer::active() != Sanitizer::address) return;
  std::fill_n(reinterpret_cast<uintptr_t*>(begin), std::min(size, kPoisonedBytes) / sizeof poison,
              poison);
}

const Free* find_free(uintptr_t address) {
  if (is_poison_pointer(address)) {
    const uint64_t stretch = (address - poison_addresses.begin) / kStretch;
    const Free& entry = latest[stretch & (remembered - 1)];
    return entry.number % kStretches == stretch ? &entry : nullptr;
  }
  const uint64_t total = count();
  for (uint64_t age = 1; age <= std::min<uint64_t>(total, remembered); ++age) {
    const Free& entry = latest[(total - age) & (remembered - 1)];
    if (entry.block.contains({address, address + 1})) return &entry;
  }
  return nullptr;
}

}  // namespace

void start() {
  remembered = plan().is_thorough ? kMostRemembered : kMostRemembered / 32;
  poison_addresses = reserve(kStretches * kStretch, PROT_NONE);
  trap_addresses = reserve(kTrapBytes, PROT_NONE);
  if (poison_addresses.size() > 0)
    latest =
        reinterpret_cast<Free*>(reserve(remembered * sizeof(Free), PROT_READ | PROT_WRITE).begin);
}

bool listen_to_sanitizer() {
  return is_allocated != nullptr &&
         sanitizer::install_heap_hooks([](const volatile void*, size_t) {}, on_sanitizers_free);
}

uintptr_t on_free(Span block) {
  if (Locked::by_this_thread()) return 0;
  if (is_in_overrun()) end_overrun();
  interpreter().before_free(block);
  bool may_poison = latest != nullptr && !is_exiting().load(kRelaxed);
  if (has_interest(block.begin)) {
    const Locked locked;
    if (exports::on_free(block, "freed")) may_poison = false;
    views::on_free(block, views::Release::heap);
    growth::on_free(block.begin);
  }
  if (!may_poison) return 0;
  const uint64_t number = freed_so_far.fetch_add(1, kRelaxed);
  Free& entry = latest[number & (remembered - 1)];
  entry.number = number;
  entry.block = block;
  interpreter().read_stack_in_free(entry.stack);
  views::tick(number);
  return poison_pointer(number);
}

void on_collected(uintptr_t address) {
  const Locked locked;
  exports::on_free({address, address + 1}, "collected");
  views::on_free({address, address + 1}, views::Release::collection);
}

uint64_t count() { return freed_so_far.load(kRelaxed); }

Interest::Interest(uintptr_t block) : block_(block) { ++interest_in(block_); }
Interest::~Interest() { --interest_in(block_); }

bool has_interest(uintptr_t block) { return interest_in(block).load() > 0; }

Span reserve_trap(size_t size) {
  const size_t stride = (size / kStretch + 2) * kStretch;
  const uintptr_t begin = trap_addresses.begin + trap_bytes_used.fetch_add(stride);
  return trap_addresses.contains({begin, begin + stride}) ? Span{begin, begin + stride} : Span();
}

bool is_trap(uintptr_t address) { return address - trap_addresses.begin < trap_addresses.size(); }

bool is_poison_pointer(uintptr_t address) {
  return address - poison_addresses.begin < poison_addresses.size();
}

Moment moment_of(uintptr_t address) {
  if (const auto guarded = blocks::freeing_of_guarded(address)) return *guarded;
  Moment moment;
  if (const Free* entry = find_free(address)) {
    moment.lines = interpreter().name_lines(entry->stack);
    address = entry->block.begin;
  }
  if (asan_free_stack != nullptr && !is_poison_pointer(address) && blocks::is_freed(address)) {
    int thread = 0;
    moment.native.resize(Moment::kDeepest);
    moment.native.resize(
        asan_free_stack(address, moment.native.data(), moment.native.size(), &thread));
  }
  return moment;
}

}  // namespace tensorsan::hunt::frees

extern "C" int munmap(void* begin, size_t size) noexcept {
  using namespace tensorsan::hunt;
  if (blocks::are_seen() && !Locked::by_this_thread()) {
    const tensorsan::Span pages = {uintptr_t(begin), uintptr_t(begin) + size};
    interpreter().before_free(pages);
    const Locked locked;
    views::on_free(pages, views::Release::unmapping);
  }
  static std::atomic<void*> next;
  return reinterpret_cast<int (*)(void*, size_t)>(next_function(next, "munmap"))(begin, size);
}
