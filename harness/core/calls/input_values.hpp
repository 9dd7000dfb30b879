#pragma once

#include <string>

#include "core/calls/recording.hpp"

namespace tensorsan::calls {

// The elements of an `input` step, whatever their layout.
struct InputValues {
  std::string_view dtype_name;
  const DType* dtype;  // Null unless they are numbers.
  int itemsize;
  std::string data;  // Row-major, in native byte order.
};

// The recorded values, cut or repeated to the step's shape, and changed as the step says.
InputValues values_of(const Step& input, const RecordedArray& array);
const DType* dtype_of(const Step& input, const RecordedArray& array);

// Moves each floating-point element by a few units in its last place, differently for each seed.
void nudge(InputValues& values, uint64_t seed);

bool is_floating(const DType& dtype);
// The gap between 1 and the next number of a floating-point type.
double epsilon_of(const DType& dtype);
// Whether it is a type that indices, offsets and labels usually have.
bool is_index_type(const DType* dtype);

}  // namespace tensorsan::calls
