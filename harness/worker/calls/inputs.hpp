#pragma once

#include "core/calls/recording.hpp"
#include "core/values/tensor_view.hpp"
#include "worker/cpython/python.hpp"

// The arguments of replayed calls: ordinary arrays over blocks of the guarded heap.
namespace tensorsan::calls {

struct MadeInput {
  py::Ref array;
  Span memory;  // Empty if the array's own library allocated it.
};

// The block is released when the last array on it dies. With a `nudge_seed`, the values are moved
// by a few units in their last place. The caller holds the GIL. Throws Refusal if the library
// will not make such an array, and std::bad_alloc if the heap is full.
MadeInput make_input(const Step& input, const RecordedArray& array, uint64_t nudge_seed);

// How many of those blocks have not been released.
int64_t live_input_blocks();

}  // namespace tensorsan::calls
