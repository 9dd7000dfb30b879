#include "worker/memory/sanitizer.hpp"

#include <dlfcn.h>

#include <array>
#include <string_view>

namespace tensorsan::sanitizer {
namespace {

constexpr uint8_t kRedzoneMark = 0xfa;

template <typename Function>
Function* find(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

using Locate = const char*(uintptr_t, char*, size_t, uintptr_t*, size_t*);
using InstallHooks = int(void (*)(const volatile void*, size_t), void (*)(const volatile void*));

auto* const asan_poisoned = find<uintptr_t(uintptr_t, size_t)>("__asan_region_is_poisoned");
auto* const asan_mapping = find<void(size_t*, size_t*)>("__asan_get_shadow_mapping");
auto* const asan_locate = find<Locate>("__asan_locate_address");
auto* const asan_report_address = find<uintptr_t()>("__asan_get_report_address");
auto* const tsan_locate = find<Locate>("__tsan_locate_address");
auto* const tsan_release = find<void(const void*)>("__tsan_release");
auto* const tsan_acquire = find<void(const void*)>("__tsan_acquire");
auto* const allocated_begin = find<uintptr_t(uintptr_t)>("__sanitizer_get_allocated_begin");
auto* const is_allocated = find<int(uintptr_t)>("__sanitizer_get_ownership");
auto* const allocated_size = find<size_t(uintptr_t)>("__sanitizer_get_allocated_size");

// ASan also answers with a block that is merely near, such as one beside a fresh mapping.
std::optional<Span> if_around(const Span& block, uintptr_t address) {
  if (!block.contains({address, address + 1})) return std::nullopt;
  return active() == Sanitizer::address ? without_fence(block) : block;
}

}  // namespace

Sanitizer active() {
  if (asan_poisoned != nullptr) return Sanitizer::address;
  return tsan_release != nullptr ? Sanitizer::thread : Sanitizer::none;
}

std::optional<Span> heap_block(uintptr_t address) {
  if (active() == Sanitizer::none) return std::nullopt;
  if (allocated_begin != nullptr) {
    if (const uintptr_t begin = allocated_begin(address); begin != 0) {
      return if_around({begin, begin + allocated_size(begin)}, address);
    }
    // Only a freed block is left, which is poisoned. Asking about any other address makes ASan
    // search a whole page for a neighbour.
    if (poison_in({address, address + 1}) == Poison::none) return std::nullopt;
  }
  std::array<char, 8> name{};
  uintptr_t begin = 0;
  size_t size = 0;
  auto* const locate = asan_locate != nullptr ? asan_locate : tsan_locate;
  const char* kind = locate(address, name.data(), name.size(), &begin, &size);
  if (kind == nullptr || std::string_view(kind) != "heap") return std::nullopt;
  return if_around({begin, begin + size}, address);
}

Poison poison_in(const Span& span) {
  const uintptr_t first = asan_poisoned == nullptr ? 0 : asan_poisoned(span.begin, span.size());
  if (first == 0) return Poison::none;
  return *shadow_of(first) == kFreedMark ? Poison::freed : Poison::redzone;
}

uint8_t* shadow_of(uintptr_t address) {
  static const size_t offset = [] {
    size_t scale = 0;
    size_t start = 0;
    asan_mapping(&scale, &start);
    return start;
  }();
  return reinterpret_cast<uint8_t*>(address / kGranule + offset);
}

void mark_fence(const Span& fence) {
  if (fence.begin % kGranule != 0) *shadow_of(fence.begin) = fence.begin % kGranule;
  for (size_t i = 1; i <= kFenceGranules; ++i) *shadow_of(fence.end - i * kGranule) = kRedzoneMark;
}

Span without_fence(const Span& block) {
  constexpr size_t kLength = kFenceGranules * kGranule;
  if (block.size() <= kLength || *shadow_of(block.end - 1) != kRedzoneMark) return block;
  const uintptr_t last = block.end - kLength - kGranule;
  const uint8_t mark = *shadow_of(last);
  return {block.begin, last + (mark > 0 && mark < kGranule ? mark : kGranule)};
}

size_t size_of_live_block(uintptr_t begin) {
  const bool is_live = active() == Sanitizer::address && begin != 0 && is_allocated(begin) != 0;
  return is_live ? allocated_size(begin) : 0;
}

bool install_heap_hooks(void (*on_malloc)(const volatile void*, size_t),
                        void (*on_free)(const volatile void*)) {
  auto* const install = find<InstallHooks>("__sanitizer_install_malloc_and_free_hooks");
  return install != nullptr && install(on_malloc, on_free) != 0;
}

void on_death(void (*callback)()) {
  if (auto* set = find<void(void (*)())>("__sanitizer_set_death_callback")) set(callback);
}

uintptr_t reported_address() { return asan_report_address == nullptr ? 0 : asan_report_address(); }

void happens_before(const void* key) {
  if (tsan_release != nullptr) tsan_release(key);
}

void happens_after(const void* key) {
  if (tsan_acquire != nullptr) tsan_acquire(key);
}

}  // namespace tensorsan::sanitizer
