#include "core/program/descriptor.hpp"

#include <dlpack/dlpack.h>

#include <algorithm>

#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

// Sums of a few hundred 64-bit numbers fit in it, and so does the product of two.
using Wide = __int128_t;

constexpr int64_t kEverydayBytes = int64_t{1} << 21;

bool fits(Wide number) { return number >= INT64_MIN && number <= INT64_MAX; }

bool has_negative(const Shape& numbers) {
  return std::ranges::any_of(numbers, [](int64_t number) { return number < 0; });
}

// With empty axes counted as 1. Nothing if it overflows.
std::optional<int64_t> filled_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count)) return std::nullopt;
  }
  return count;
}

// The bytes of its elements, counted from the first element.
struct Reach {
  Wide low = 0;
  Wide high = 0;
};

// Nothing if their distance overflows.
std::optional<Reach> reach_of(const RawDescriptor& descriptor) {
  Reach reach;
  if (contains(descriptor.shape, 0)) return reach;
  for (size_t axis = 0; axis < descriptor.shape.size(); ++axis) {
    const Wide distance = (Wide{descriptor.shape[axis]} - 1) * descriptor.strides[axis];
    if (!fits(distance)) return std::nullopt;
    (distance < 0 ? reach.low : reach.high) += distance;
  }
  const int64_t bits = descriptor.element_bits();
  reach = {-((7 - reach.low * bits) / 8), ((reach.high + 1) * bits + 7) / 8};
  return fits(reach.high - reach.low) ? std::optional(reach) : std::nullopt;
}

bool has_unknown_device(const RawDescriptor& descriptor) {
  const auto device = size_t(descriptor.device);
  return device >= std::size(kDeviceNames) || kDeviceNames[device].empty();
}

// A later version may give a meaning to numbers that have none yet.
bool has_newer_minor(const RawDescriptor& descriptor) {
  return !descriptor.is_legacy && descriptor.minor > kDefaultMinorVersion;
}

bool has_odd_unit_strides(const RawDescriptor& descriptor) {
  const Shape usual = row_major_strides(descriptor.shape);
  const bool is_empty = contains(descriptor.shape, 0);
  for (size_t axis = 0; axis < usual.size(); ++axis) {
    const bool is_unused = is_empty || descriptor.shape[axis] == 1;
    if (is_unused && descriptor.strides[axis] != usual[axis]) return true;
  }
  return false;
}

std::string_view type_trait(const RawDescriptor& descriptor) {
  if (descriptor.has_unknown_code()) return "unknown-dtype";
  if (descriptor.has_bad_width()) return "bad-width";
  return descriptor.type.lanes > 1 ? "vector-lanes" : "unusual-dtype";
}

}  // namespace

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size());
  uint64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = int64_t(stride);
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

RawDescriptor::RawDescriptor(const Step& forge)
    : type{uint8_t(forge.number("code")), uint8_t(forge.number("bits")),
           uint16_t(forge.number("lanes"))},
      shape(forge.shape),
      ndim(forge.is_on("ndim") ? int32_t(forge.number("ndim")) : int32_t(shape.size())),
      byte_offset(forge.number("byte_offset")),
      device(int32_t(forge.number("device"))),
      device_id(int32_t(forge.number("device_id"))),
      is_legacy(forge.is_on("legacy")),
      major{uint32_t(forge.number("major"))},
      minor{uint32_t(forge.number("minor"))},
      null_data(forge.is_on("null_data")),
      null_shape(forge.is_on("null_shape")),
      null_strides(forge.is_on("null_strides")),
      null_deleter(forge.is_on("null_deleter")),
      null_context(forge.is_on("null_context")) {
  strides = forge.strides.empty() || null_strides ? row_major_strides(shape) : forge.strides;
  if (is_legacy) return;
  flags = uint64_t(forge.number("spare_flags")) << kSpareFlagsShift;
  if (forge.is_on("readonly")) flags |= DLPACK_FLAG_BITMASK_READ_ONLY;
  if (forge.is_on("padded")) flags |= DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;
  if (forge.is_on("copied") && forge.get<Copy>() != Copy::no)
    flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
}

// Other narrow types have a whole byte each in older libraries, so they get that much here.
int64_t RawDescriptor::element_bits() const {
  const int64_t bits = type.bits * type.lanes;
  const bool is_packed = type.code >= kDLFloat6_e2m3fn && type.code <= kDLFloat4_e2m1fn &&
                         (flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED) == 0;
  return is_packed && bits < 8 ? bits : (bits + 7) / 8 * 8;
}

std::optional<Footprint> RawDescriptor::footprint() const {
  if (has_negative(shape)) return std::nullopt;
  const auto reach = reach_of(*this);
  if (!reach) return std::nullopt;
  const Wide low = std::min(reach->low, -Wide{std::max<int64_t>(byte_offset, 0)});
  if (reach->high - low > kMaxBackedBytes) return std::nullopt;
  return Footprint{int64_t(reach->high - low), int64_t(-low)};
}

std::vector<Flaw> RawDescriptor::flaws() const {
  std::vector<Flaw> found;
  const bool is_empty = contains(shape, 0);
  if (ndim < 0) found.push_back({"invalid-rank", true});
  if (ndim > 0 && null_shape) found.push_back({"invalid-null-shape", true});
  if (has_negative(shape)) {
    found.push_back({"invalid-extent", true});
  } else if (!filled_count(shape)) {
    found.push_back({"invalid-element-count", !is_empty});
  } else if (!reach_of(*this)) {
    found.push_back({"invalid-span", true});
  }
  if (null_data && !is_empty) found.push_back({"invalid-null-data", true});
  if (byte_offset < 0 || (byte_offset > 0 && null_data && is_empty)) {
    found.push_back({"invalid-byte-offset", false});
  }
  if (ndim > 0 && null_strides && !is_legacy && minor >= 2) {
    found.push_back({"invalid-null-strides", false});
  }
  if (type.bits == 0 || type.lanes == 0 || (has_unknown_code() && !has_newer_minor(*this))) {
    found.push_back({"invalid-dtype", false});
  }
  if (device <= 0 || (has_unknown_device(*this) && !has_newer_minor(*this))) {
    found.push_back({"invalid-device", false});
  }
  if (device_id < 0 || (device_id > 0 && is_host_memory())) {
    found.push_back({"invalid-device-id", false});
  }
  if (!is_legacy && major == 0) found.push_back({"invalid-version", false});
  return found;
}

bool RawDescriptor::is_meaningless() const { return std::ranges::any_of(flaws(), &Flaw::is_fatal); }

bool RawDescriptor::has_unknown_code() const { return type.code >= std::size(kCodeNames); }

bool RawDescriptor::has_bad_width() const {
  const bool is_float6 = type.code == kDLFloat6_e2m3fn || type.code == kDLFloat6_e3m2fn;
  return (is_float6 && type.bits != 6) || (type.code == kDLFloat4_e2m1fn && type.bits != 4);
}

bool RawDescriptor::is_host_memory() const {
  return device == kDLCPU || device == kDLCUDAHost || device == kDLROCMHost ||
         device == kDLCUDAManaged;
}

bool RawDescriptor::has_many_elements() const {
  return filled_count(shape).value_or(INT64_MAX) > kMaxElements;
}

bool RawDescriptor::is_huge() const {
  const auto bytes = footprint();
  return has_many_elements() || !bytes || bytes->size > kEverydayBytes ||
         Wide{element_count(shape)} * element_bits() / 8 > kEverydayBytes;
}

std::vector<std::string_view> RawDescriptor::traits() const {
  std::vector<std::string_view> found;
  for (const Flaw& flaw : flaws()) found.push_back(flaw.trait);
  if (!is_meaningless() && is_huge()) found.push_back(kHugeTrait);
  if (!is_valid()) return found;
  const std::pair<bool, std::string_view> unusual[] = {
      {byte_offset != 0, "byte-offset"},
      {null_strides, "null-strides"},
      {null_shape, "null-shape"},
      {null_data, "null-data"},
      {null_deleter, "null-deleter"},
      {null_context, "null-context"},
      {is_legacy, "legacy"},
      {has_newer_major(), "newer-major"},
      {has_newer_minor(*this), "newer-minor"},
      {flags >> kSpareFlagsShift != 0, "unknown-flags"},
      {(flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0, "copied"},
      {has_odd_unit_strides(*this), "odd-unit-strides"},
      {has_many_elements(), kManyElementsTrait},
      {ndim > kMaxRank, "extreme-rank"},
      {device != kDLCPU, is_host_memory() ? "pinned-memory" : "foreign-device"},
      {dtype() == nullptr, type_trait(*this)}};
  for (const auto& [applies, trait] : unusual) {
    if (applies) found.push_back(trait);
  }
  return found;
}

}  // namespace tensorsan
