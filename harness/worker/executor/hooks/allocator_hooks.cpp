#include "worker/executor/hooks/allocator_hooks.hpp"

#include <malloc.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "worker/executor/faults.hpp"
#include "worker/memory/allocation_cap.hpp"
#include "worker/memory/guarded_heap.hpp"
#include "worker/memory/library_heap.hpp"
#include "worker/memory/sanitizer.hpp"
#include "worker/schedule/points.hpp"

namespace tensorsan {
namespace {

using guarded_heap::Origin;
using guarded_heap::serve;
using library_heap::with_fence;

void* fence(void* block, size_t size) {
  if (block == nullptr) AllocationCap::note_failed_request();
  return library_heap::fence(block, size);
}

bool fails_now() {
  points::reach(points::Kind::allocator);
  return points::allocation_fails();
}

void* hooked_malloc(size_t size) {
  if (fails_now()) return nullptr;
  if (void* guarded = serve({size, Origin::malloc, __builtin_return_address(0)})) return guarded;
  return fence(std::malloc(with_fence(size)), size);
}

void* hooked_calloc(size_t count, size_t size) {
  if (fails_now()) return nullptr;
  size_t total = 0;
  if (__builtin_mul_overflow(count, size, &total)) return std::calloc(count, size);
  if (void* guarded = serve({total, Origin::malloc, __builtin_return_address(0), 0, true}))
    return guarded;
  return fence(std::calloc(1, with_fence(total)), total);
}

int hooked_posix_memalign(void** out, size_t alignment, size_t size) {
  if (fails_now()) return ENOMEM;
  if (void* guarded = serve({size, Origin::malloc, __builtin_return_address(0), alignment})) {
    *out = guarded;
    return 0;
  }
  const int error = posix_memalign(out, alignment, with_fence(size));
  if (error == 0) fence(*out, size);
  if (error == ENOMEM) AllocationCap::note_failed_request();
  return error;
}

void* hooked_new(size_t size) {
  if (fails_now()) throw std::bad_alloc();
  if (void* guarded = serve({size, Origin::cxx_new, __builtin_return_address(0)})) return guarded;
  return fence(::operator new(with_fence(size)), size);
}

void* hooked_new_or_null(size_t size, const std::nothrow_t& tag) {
  if (fails_now()) return nullptr;
  if (void* guarded = serve({size, Origin::cxx_new, __builtin_return_address(0)})) return guarded;
  return fence(::operator new(with_fence(size), tag), size);
}

// Only hooks named `hooked_` are switch points. Another would renumber stored schedules.
void* fenced_memalign(size_t alignment, size_t size) {
  if (void* guarded = serve({size, Origin::malloc, __builtin_return_address(0), alignment}))
    return guarded;
  return fence(memalign(alignment, with_fence(size)), size);
}

void* fenced_new_array(size_t size) {
  if (void* guarded = serve({size, Origin::cxx_new, __builtin_return_address(0)})) return guarded;
  return fence(::operator new[](with_fence(size)), size);
}

void give_back(void* block, void (*release)(void*)) {
  const library_heap::Dying dying(block);
  if (const auto size = dying.find_overrun()) {
    std::array<char, 128> title{};
    std::snprintf(title.data(), title.size(),
                  "a library wrote past the end of its own heap block of %zu bytes", *size);
    die_of(Kind::out_of_bounds, "heap-overrun", title.data(), uintptr_t(block));
  }
  // The loser of a race reads the old count, and frees again. A filled block would hide that.
  const points::Position* here = points::position();
  if (here != nullptr && here->scheduler != nullptr) return dying.free_unfilled(release);
  dying.free_and_watch(release);
}

void checked_delete_array(void* block) { give_back(block, ::operator delete[]); }

size_t usable_size(void* block) {
  const auto begin = uintptr_t(block);
  const size_t whole = sanitizer::size_of_live_block(begin);
  return whole == 0 ? malloc_usable_size(block)
                    : sanitizer::without_fence({begin, begin + whole}).size();
}

void hooked_free(void* block) {
  points::reach(points::Kind::allocator);
  give_back(block, std::free);
}

void hooked_delete(void* block) {
  points::reach(points::Kind::allocator);
  give_back(block, ::operator delete);
}

}  // namespace

std::span<const Redirection> allocator_hooks() {
  static const Redirection hooks[] = {
      redirect("malloc", hooked_malloc),
      redirect("calloc", hooked_calloc),
      redirect("posix_memalign", hooked_posix_memalign),
      redirect("aligned_alloc", fenced_memalign),
      redirect("memalign", fenced_memalign),
      redirect("malloc_usable_size", usable_size),
      redirect("free", hooked_free),
      redirect("_Znwm", hooked_new),
      redirect("_ZnwmRKSt9nothrow_t", hooked_new_or_null),
      redirect("_ZdlPv", hooked_delete),
      redirect("_ZdlPvm", hooked_delete),
      redirect("_Znam", fenced_new_array),
      redirect("_ZdaPv", checked_delete_array),
      redirect("_ZdaPvm", checked_delete_array),
  };
  return hooks;
}

}  // namespace tensorsan
