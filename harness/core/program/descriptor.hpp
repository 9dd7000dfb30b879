#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/program/program.hpp"

namespace tensorsan {

// Past what a byte can count.
inline constexpr size_t kMaxForgedRank = 260;
// Room for a stride of 2^32 elements of eight bytes, or 2^31 of sixteen.
inline constexpr int64_t kMaxBackedBytes = int64_t{1} << 36;
// Begins the trait of every flaw.
inline constexpr std::string_view kInvalidPrefix = "invalid-";
// The trait of a tensor that may cost a correct library more time or memory than there is.
inline constexpr std::string_view kHugeTrait = "huge";
inline constexpr std::string_view kManyElementsTrait = "many-elements";

// The version that stored programs mean by default, and whose codes are listed here.
inline constexpr int kDefaultMinorVersion = 3;
inline constexpr int kSpareFlagsShift = 3;

// clang-format off
inline constexpr std::string_view kCodeNames[] = {
    "int", "uint", "float", "handle", "bfloat", "complex", "bool", "e3m4", "e4m3", "e4m3b11fnuz",
    "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu", "e2m3fn", "e3m2fn", "e2m1fn"};
inline constexpr std::string_view kDeviceNames[] = {
    "", "cpu", "cuda", "cuda_host", "opencl", "", "", "vulkan", "metal", "vpi", "rocm", "rocm_host",
    "extension", "cuda_managed", "oneapi", "webgpu", "hexagon", "maia", "trainium"};
// clang-format on

// A breach of DLPack that a consumer can see in the descriptor itself.
struct Flaw {
  std::string_view trait;
  bool is_fatal;  // The descriptor then means nothing, so it can only be refused.
  bool operator==(const Flaw&) const = default;
};

// The bytes that a descriptor claims: from `data`, or its lowest element, to the end of its
// highest.
struct Footprint {
  int64_t size = 0;
  int64_t first = 0;  // Where the first element is in them.
};

// The raw DLPack descriptor of a `forge` step.
struct RawDescriptor {
  explicit RawDescriptor(const Step& forge);

  // Null for a type whose values we cannot read.
  const DType* dtype() const { return find_dtype(type); }
  // What one step of a stride covers.
  int64_t element_bits() const;
  // Nothing if it is more than can be mapped, or is no number at all.
  std::optional<Footprint> footprint() const;

  std::vector<Flaw> flaws() const;
  bool is_valid() const { return flaws().empty(); }
  bool is_meaningless() const;
  // False if it would be a lie that no consumer can see through.
  bool can_be_forged() const { return is_meaningless() || footprint().has_value(); }

  bool has_newer_major() const { return !is_legacy && major > 1; }
  bool has_unknown_code() const;
  bool has_bad_width() const;
  bool is_host_memory() const;
  // Too many to read one by one. An empty tensor counts by its other axes.
  bool has_many_elements() const;
  bool is_huge() const;

  // The traits of its flaws, or else of whatever is unusual in it, apart from its layout.
  std::vector<std::string_view> traits() const;

  DLPackType type;
  Shape shape;
  Shape strides;  // In elements; row-major if the step gives none.
  int32_t ndim;
  int64_t byte_offset;
  int32_t device;
  int32_t device_id;
  bool is_legacy;
  uint32_t major;
  uint32_t minor;
  uint64_t flags = 0;
  bool null_data;
  bool null_shape;
  bool null_strides;
  bool null_deleter;
  bool null_context;
};

// In elements. They wrap around if the shape is too large.
Shape row_major_strides(const Shape& shape);

}  // namespace tensorsan
