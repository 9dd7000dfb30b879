#pragma once

#include <cstdint>

// Small objects in Julia's pools, whose death no sanitizer sees. An address is only noted at
// first; the collector says which object it lies in, since it can tell that only while it runs.
namespace tensorsan::pools {

void start_watching();

// A ticket lasts until forget_watches(); -1 means that the address is not watched.
int watch(uintptr_t address);
bool was_freed(int ticket);
void forget_watches();

// Called as each collection starts. `object_around` gives an allocated object's start, or 0.
void review(uintptr_t (*object_around)(uintptr_t address));

}  // namespace tensorsan::pools
