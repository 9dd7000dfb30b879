#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// The operations that replay a recording: `input`, `call`, `examine` and `enlarge`.
namespace tensorsan::calls {

// How an input's elements lie in memory. docs/calls.md describes each.
enum class Layout {
  plain,
  owned,
  strided,
  transposed,
  reversed,
  cropped,
  permuted,
  broadcast,
  offset,
  column,
  packed,
  huge,
  misaligned,
  swapped,
  conjugated,
  dlpack
};
inline constexpr std::array<std::string_view, 16> kLayoutNames = {
    "plain",  "owned",  "strided", "transposed", "reversed",   "cropped", "permuted",   "broadcast",
    "offset", "column", "packed",  "huge",       "misaligned", "swapped", "conjugated", "dlpack"};

// The axes along which an input's values are all the same.
enum class Constant { no, axis, all };
// A value that replaces some of an input's elements, and which of them.
enum class Element {
  recorded,
  zero,
  minus_one,
  above,
  large,
  largest,
  lowest,
  nan,
  infinity,
  denormal
};
inline constexpr std::array<std::string_view, 10> kElementNames = {
    "recorded", "zero",   "minus-one", "above",    "large",
    "largest",  "lowest", "nan",       "infinity", "denormal"};
enum class Where { last, first, middle, all };

inline constexpr std::array<std::string_view, 16> kInputDTypes = {
    "recorded", "float64", "float32", "int64", "int32",  "complex128", "complex64",  "uint8",
    "bool",     "float16", "int8",    "int16", "uint16", "uint64",     "longdouble", "bfloat16"};

// Positions among a step's arguments, because a search reads them far too often to look them up.
namespace input {
enum Argument {
  kOf,
  kDType,
  kLayout,
  kAxis,
  kConstant,
  kElement,
  kWhere,
  kBackwards,
  kReadOnly,
  kGuard
};
}
namespace call {
enum Argument { kAt, kGuard, kFill };
}

// The bytes that may fill fresh memory. The reference run has zeros; the others read as NaN or -1,
// as a huge number, and as a large negative one.
inline constexpr std::array<uint8_t, 4> kFills = {0xff, 0x7e, 0xc5, 0x00};
inline constexpr int kReferenceFill = 3;

}  // namespace tensorsan::calls
