#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace tensorsan {

// How the oracles read an element. `opaque` ones are compared as bytes; `pointer` ones are never
// reinterpreted or written, because that would break the array by our own fault.
enum class Encoding { signed_int, unsigned_int, boolean, real, brain, complex, opaque, pointer };

struct DLPackType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes = 1;
  bool operator==(const DLPackType&) const = default;
};

struct DType {
  std::string_view name;
  int size;
  Encoding encoding;
  std::optional<DLPackType> dlpack = {};
  std::string_view buffer_format = {};
  bool byte_swapped = false;

  bool is_number() const { return encoding != Encoding::opaque && encoding != Encoding::pointer; }
};

// Simplest first: the minimiser moves towards the front.
std::span<const DType> all_dtypes();
const DType* find_dtype(std::string_view name);
const DType* find_dtype(DLPackType type);
const DType* find_buffer_dtype(std::string_view format, int size);

}  // namespace tensorsan
