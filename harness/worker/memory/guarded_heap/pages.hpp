#pragma once

#include "core/values/tensor_view.hpp"

// Makes pages of the guarded heap accessible, and inaccessible again. These are raw system calls:
// a sanitizer's stand-ins would shadow a terabyte, and a hunt's would take them for the program's.
namespace tensorsan::guarded_heap::pages {

// A marker is an entry in the page table (Linux 6.13). Using one takes half the time of changing a
// mapping, and any number of them fit in one mapping; but each page needs its own.
enum class Barrier { marker, mapping };

size_t size();
bool has_markers();
// How many runs of pages can be open behind Barrier::mapping, leaving the program enough mappings.
uint32_t most_mappings();

// Addresses that fault, or zeros that cost only the pages touched. 0 if they cannot be had.
uintptr_t reserve(size_t bytes);
uintptr_t reserve_zeroed(size_t bytes);

// Each returns whether it worked. Reserved pages must be marked before a marker can be lifted.
bool mark(Span pages);
bool open(Span pages, Barrier barrier);  // They then hold zeros.
bool close(Span pages, Barrier barrier);
bool discard(Span pages);  // They stay open, and hold zeros.
bool set_writable(Span pages, bool is_writable);
void avoid_huge_pages(Span pages);

}  // namespace tensorsan::guarded_heap::pages
