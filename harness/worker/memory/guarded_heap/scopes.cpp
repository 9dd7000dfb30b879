// Decides whether, and how, a library's request is served from the guarded heap.
#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstring>
#include <utility>

#include "worker/memory/guarded_heap/blocks.hpp"
#include "worker/memory/guarded_heap/callers.hpp"

namespace tensorsan::guarded_heap {
namespace {

// Our pages are never refused, so a request that malloc would refuse must be left to it.
constexpr size_t kLongestServed = size_t{1} << 30;
constexpr size_t kLongestFilled = size_t{1} << 24;
constexpr size_t kCacheLine = 64;

struct ThreadState {
  int scopes = 0;
  bool is_serving = false;  // What the chooser and the observers allocate is not the library's.
  Placement placement;
  int arrays = 0;
  int other_blocks = 0;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadState thread;
std::atomic<Placement (*)(const Request&)> choose = nullptr;

bool is_array_data(Origin origin) { return origin != Origin::malloc && origin != Origin::cxx_new; }

// False if a runtime asks for its own needs.
bool identify(Request& request) {
  if (is_array_data(request.origin)) return true;
  const Caller caller = caller_at(request.site);
  const bool is_for_elements = request.origin == Origin::malloc && request.alignment >= kCacheLine;
  if (caller == Caller::torch_core && is_for_elements) request.origin = Origin::torch_data;
  if (caller == Caller::julia_core) {
    // Julia's own tables have at most malloc's alignment, or are whole pages.
    if (request.alignment != kCacheLine) return false;
    request.origin = Origin::julia_data;
  }
  return caller != Caller::runtime;
}

size_t alignment_for(const Request& request, const Placement& placement) {
  // Julia's compiler counts on what its allocator promises.
  if (request.origin == Origin::julia_data) return request.alignment;
  if (is_array_data(request.origin) && request.origin != Origin::bytes) {
    // PyTorch asks for whole pages only if it is told to use huge ones.
    return request.alignment > kCacheLine ? request.alignment : placement.array_alignment;
  }
  // Compilers count on 16 wherever such a type fits. Code that tags pointers counts on 8.
  return std::max<size_t>(request.alignment, request.size >= 16 ? 16 : 8);
}

void* serve_as(const Request& request, const Placement& placement) {
  const bool is_array = is_array_data(request.origin);
  if (placement.coverage < (is_array ? Coverage::array_data : Coverage::every_block))
    return nullptr;
  int& served = is_array ? thread.arrays : thread.other_blocks;
  void* block = nullptr;
  if (request.size <= kLongestServed && (thread.scopes == 0 || served < placement.most_blocks)) {
    // It varies with the fill, so that a result which was read from the slack varies too. It is
    // never 0 or 0xff, which are what stray writes most often store.
    const uint8_t slack_byte = 0x81 | ((placement.fill ^ 0x44) & 0x7c);
    const Block kind = {.span = {},
                        .origin = request.origin,
                        .side = placement.side,
                        .site = uintptr_t(request.site)};
    block = place(request.size, alignment_for(request, placement), kind, slack_byte);
  }
  if (block == nullptr) {
    count(&Statistics::unguarded);
    return nullptr;
  }
  if (thread.scopes > 0) ++served;
  if (!request.is_zeroed && placement.fill != 0) {
    std::memset(block, placement.fill, std::min(request.size, kLongestFilled));
  }
  return block;
}

}  // namespace

Scope::Scope(const Placement& placement) : outer_(thread.placement) {
  const bool is_intercepted = intercept_allocators();
  thread.placement = placement;
  if (!is_intercepted) thread.placement.coverage = Coverage::nothing;
  if (thread.scopes++ == 0) thread.arrays = thread.other_blocks = 0;
}

Scope::~Scope() {
  thread.placement = outer_;
  --thread.scopes;
}

void choose_with(Placement (*chooser)(const Request&)) {
  if (intercept_allocators()) choose = chooser;
}

bool refuses(size_t size) {
  if (size <= thread.placement.longest) return false;
  count(&Statistics::refused);
  errno = ENOMEM;
  return true;
}

void* serve(Request request) {
  const auto chooser = choose.load(std::memory_order_relaxed);
  const bool is_off =
      thread.scopes > 0 ? thread.placement.coverage == Coverage::nothing : chooser == nullptr;
  if (is_off || thread.is_serving || request.size > thread.placement.longest) return nullptr;
  // The ordinary allocator has its own ways to refuse a bad alignment.
  if (request.alignment != 0 && !std::has_single_bit(request.alignment)) return nullptr;
  thread.is_serving = true;
  void* block = nullptr;
  if (identify(request))
    block = serve_as(request, thread.scopes > 0 ? thread.placement : chooser(request));
  thread.is_serving = false;
  return block;
}

}  // namespace tensorsan::guarded_heap
