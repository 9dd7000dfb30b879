#include "worker/memory/shadow.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "worker/memory/guarded_heap.hpp"
#include "worker/memory/guarded_memory.hpp"
#include "worker/memory/heap.hpp"
#include "worker/memory/pools.hpp"
#include "worker/memory/sanitizer.hpp"

namespace tensorsan {
namespace {

constexpr size_t kLongestCopiedGaps = size_t{1} << 21;
constexpr size_t kLargeBlock = size_t{1} << 18;

bool is_mapped(const Span& span) {
  static const uintptr_t page = sysconf(_SC_PAGESIZE);
  const uintptr_t begin = span.begin / page * page;
  return syscall(SYS_msync, begin, span.end - begin, MS_ASYNC) == 0;
}

const char* memory_at(uintptr_t address) { return reinterpret_cast<const char*>(address); }

}  // namespace

Region::Region(const Span& span) : span_(span) {
  if (span.size() == 0) return;
  if (const auto guarded = find_guarded(span.begin)) {
    home_ = Home::guarded;
    block_ = guarded->block;
  } else if (const auto placed = guarded_heap::find(span.begin)) {
    home_ = Home::guarded_heap;
    block_ = placed->span;
  } else if (const auto block = sanitizer::heap_block(span.begin)) {
    home_ = Home::heap;
    block_ = *block;
    if (sanitizer::active() == Sanitizer::thread) watch_ = heap::watch(block->begin);
  } else {
    watch_ = pools::watch(span.begin);
  }
}

Condition Region::condition() const {
  if (span_.size() == 0) return Condition::live;
  if (home_ == Home::guarded_heap) {
    const guarded_heap::Block now = *guarded_heap::find(span_.begin);
    const bool is_replaced = now.span.begin != block_.begin || now.span.end != block_.end;
    if (now.is_freed || is_replaced) return Condition::freed;
    return block_.contains(span_) ? Condition::live : Condition::out_of_bounds;
  }
  if (home_ == Home::mapping) {
    if (pools::was_freed(watch_)) return Condition::freed;
    if (!is_mapped({span_.begin, span_.begin + 1})) return Condition::freed;
    if (!is_mapped(span_)) return Condition::out_of_bounds;
  } else if (home_ == Home::guarded ? find_guarded(span_.begin)->released
                                    : heap::was_freed(watch_)) {
    return Condition::freed;
  } else if (!block_.contains(span_)) {
    return Condition::out_of_bounds;
  }
  if (home_ == Home::guarded) return Condition::live;
  // A block too large for ASan's quarantine is unmapped at once, and leaves no poison.
  if (block_.size() > kLargeBlock && !is_mapped(span_)) return Condition::freed;
  const sanitizer::Poison poison = sanitizer::poison_in(span_);
  if (poison == sanitizer::Poison::none) return Condition::live;
  // A heap block that once held the whole span can only have become a redzone by being freed.
  return poison == sanitizer::Poison::freed || home_ == Home::heap ? Condition::freed
                                                                   : Condition::out_of_bounds;
}

Shadow::Shadow(const TensorView& view) : view_(view), region_(view.span()) {
  if (condition() != Condition::live) return;
  if (region_.span().size() > view.count() * view.dtype->size + kLongestCopiedGaps) {
    scattered_ = view.addresses();
  }
  accept_everything();
}

std::optional<uintptr_t> Shadow::first_change() const {
  if (!scattered_.empty()) {
    const size_t size = view_.dtype->size;
    for (size_t i = 0; i < scattered_.size(); ++i) {
      if (std::memcmp(memory_at(scattered_[i]), &bytes_[i * size], size) != 0) return scattered_[i];
    }
    return std::nullopt;
  }
  const char* memory = memory_at(region_.span().begin);
  if (bytes_.empty() || std::memcmp(memory, bytes_.data(), bytes_.size()) == 0) return std::nullopt;
  return uintptr_t(std::mismatch(bytes_.begin(), bytes_.end(), memory).second);
}

void Shadow::accept_write(const std::vector<uintptr_t>& elements, int size) {
  if (!scattered_.empty()) return accept_everything();
  const Span& span = region_.span();
  for (const uintptr_t element : elements) {
    const uintptr_t end = std::min(element + size, span.end);
    for (uintptr_t byte = std::max(element, span.begin); byte < end; ++byte) {
      bytes_[byte - span.begin] = *memory_at(byte);
    }
  }
}

void Shadow::accept_everything() {
  const Span& span = region_.span();
  bytes_.clear();
  for (const uintptr_t element : scattered_) bytes_.append(memory_at(element), view_.dtype->size);
  if (scattered_.empty() && span.size() > 0) bytes_.assign(memory_at(span.begin), span.size());
}

}  // namespace tensorsan
