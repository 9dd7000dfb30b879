#pragma once

#include "core/calls/input_values.hpp"
#include "core/operations/calls.hpp"

namespace tensorsan::calls {

// Where the elements of an `input` step lie in a block that holds them and nothing more.
struct InputLayout {
  Shape strides;         // In bytes.
  int64_t offset = 0;    // Of the first element.
  int64_t size = 0;      // Of the block.
  int swapped_unit = 0;  // If not 0, the bytes of each part of this size are in reverse order.
  bool is_conjugated = false;
};

// Whether that container and type can have the layout, and it differs from the plain one.
bool layout_applies(Layout layout, const Step& input, const RecordedArray& array);
// A layout that does not apply is taken for the plain one.
Layout effective_layout(const Step& input, const RecordedArray& array);
InputLayout layout_of(const Step& input, const RecordedArray& array);

// Writes the elements to `block`, which has `layout.size` bytes. The gaps between them get a byte
// that makes a number unlike any of theirs.
void lay_out(const InputValues& values, const Shape& shape, const InputLayout& layout, char* block);
inline constexpr uint8_t kGapByte = 0x4b;

}  // namespace tensorsan::calls
