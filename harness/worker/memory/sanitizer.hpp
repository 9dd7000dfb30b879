#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/values/tensor_view.hpp"

// The preloaded sanitizer runtime, looked up at run time so that one worker serves them all.
namespace tensorsan::sanitizer {

Sanitizer active();

// The live or quarantined heap block around `address`.
std::optional<Span> heap_block(uintptr_t address);

enum class Poison { none, freed, redzone };
// The first poison that ASan has in `span`; none under the others.
Poison poison_in(const Span& span);

// ASan's shadow memory, with one mark for each granule. These three need ASan to be active.
inline constexpr size_t kGranule = 8;
inline constexpr uint8_t kFreedMark = 0xfd;
uint8_t* shadow_of(uintptr_t address);
// A fence is the end of a live block, marked as a redzone: what is left of one granule, and these.
inline constexpr size_t kFenceGranules = 2;
void mark_fence(const Span& fence);
Span without_fence(const Span& block);
// 0 unless ASan is active and a live block begins there.
size_t size_of_live_block(uintptr_t begin);

bool install_heap_hooks(void (*on_malloc)(const volatile void*, size_t),
                        void (*on_free)(const volatile void*));
void on_death(void (*callback)());
// The address in the ASan report being printed, or 0.
uintptr_t reported_address();

// Tells TSan of an ordering that real programs would have too.
void happens_before(const void* key);
void happens_after(const void* key);

}  // namespace tensorsan::sanitizer
