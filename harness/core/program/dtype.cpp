#include "core/program/dtype.hpp"

#include <algorithm>

namespace tensorsan {
namespace {

using enum Encoding;
using DL = DLPackType;

constexpr DType kDTypes[] = {
    {"float32", 4, real, DL{2, 32}, "f"},
    {"float64", 8, real, DL{2, 64}, "d"},
    {"uint8", 1, unsigned_int, DL{1, 8}, "B"},
    {"int32", 4, signed_int, DL{0, 32}, "i"},
    {"int64", 8, signed_int, DL{0, 64}, "q"},
    {"int8", 1, signed_int, DL{0, 8}, "b"},
    {"int16", 2, signed_int, DL{0, 16}, "h"},
    {"uint16", 2, unsigned_int, DL{1, 16}, "H"},
    {"uint32", 4, unsigned_int, DL{1, 32}, "I"},
    {"uint64", 8, unsigned_int, DL{1, 64}, "Q"},
    {"bool", 1, boolean, DL{6, 8}, "?"},
    {"complex64", 8, complex, DL{5, 64}, "Zf"},
    {"complex128", 16, complex, DL{5, 128}, "Zd"},
    {"float16", 2, real, DL{2, 16}, "e"},
    {"bfloat16", 2, brain, DL{4, 16}},
    {"complex32", 4, complex, DL{5, 32}},
    {"float8_e4m3fn", 1, opaque, DL{10, 8}},
    {"float8_e4m3fnuz", 1, opaque, DL{11, 8}},
    {"float8_e5m2", 1, opaque, DL{12, 8}},
    {"float8_e5m2fnuz", 1, opaque, DL{13, 8}},
    {"float8_e8m0fnu", 1, opaque, DL{14, 8}},
    {"float4_e2m1fn_x2", 1, opaque, DL{17, 4, 2}},
    {"longdouble", 16, real, {}, "g"},
    {"clongdouble", 32, complex, {}, "Zg"},
    {"swapped_int32", 4, signed_int, {}, ">i", true},
    {"swapped_float64", 8, real, {}, ">d", true},
    {"datetime64", 8, opaque},
    {"timedelta64", 8, opaque},
    {"bytes4", 4, opaque, {}, "4s"},
    {"text1", 4, opaque, {}, "1w"},
    {"record", 8, opaque},
    {"object", 8, pointer, {}, "O"},
    {"bits8", 1, opaque},
    {"bits16", 2, opaque},
    {"bits1x8", 1, opaque},
    {"bits2x4", 1, opaque},
    {"bits4x2", 1, opaque},
    {"qint8", 1, opaque},
    {"quint8", 1, opaque},
    {"qint32", 4, opaque},
    {"int4", 1, opaque},
    {"uint4", 1, opaque},
};

template <typename Predicate>
const DType* find_where(Predicate matches) {
  const DType* found = std::ranges::find_if(kDTypes, matches);
  return found == std::end(kDTypes) ? nullptr : found;
}

}  // namespace

std::span<const DType> all_dtypes() { return kDTypes; }

const DType* find_dtype(std::string_view name) {
  return find_where([&](const DType& dtype) { return dtype.name == name; });
}

const DType* find_dtype(DLPackType type) {
  return find_where([&](const DType& dtype) { return dtype.dlpack == type; });
}

const DType* find_buffer_dtype(std::string_view format, int size) {
  format.remove_prefix(std::min(format.find_first_not_of("@=<^"), format.size()));
  if (format == "l" || format == "n") format = size == 8 ? "q" : "i";
  if (format == "L" || format == "N") format = size == 8 ? "Q" : "I";
  return find_where([&](const DType& dtype) {
    return !format.empty() && dtype.buffer_format == format && dtype.size == size;
  });
}

}  // namespace tensorsan
