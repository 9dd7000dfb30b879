// Rules 30 and 47. The model has no type narrower than a byte, so four FP4 elements are sent
// through the library and read back here.
#include <algorithm>

#include "core/support/format.hpp"
#include "worker/protocols/dlpack/probe.hpp"

namespace tensorsan {
namespace {

// They ascend both as bit patterns and as FP4 values, so a library may show either.
using Codes = std::array<int, 4>;
constexpr Codes kSent = {1, 2, 3, 4};

std::shared_ptr<const Forgery> forge_fp4(bool padded) {
  Step step(Op::forge);
  step.set("code", int64_t{kDLFloat4_e2m1fn}).set("bits", int64_t{4});
  step.set("padded", padded ? "yes" : "no");
  step.shape = {kSent.size()};
  auto forgery = std::make_shared<const Forgery>(step);
  auto* bytes = reinterpret_cast<uint8_t*>(forgery->view().address);
  for (size_t i = 0; i < kSent.size(); ++i) {
    bytes[padded ? i : i / 2] |= kSent[i] << (padded ? 0 : i % 2 * 4);
  }
  return forgery;
}

// Nothing if the export has another type or shape: plain bytes, say, or pairs as lanes.
std::optional<Codes> codes_in(const Probe& probe, const ManagedTensor& managed) {
  if (managed.is_versioned && managed.versioned().version.major != DLPACK_MAJOR_VERSION) return {};
  const DLTensor& tensor = managed.tensor();
  const bool is_alike = tensor.dtype.code == kDLFloat4_e2m1fn && tensor.dtype.bits == 4 &&
                        tensor.dtype.lanes == 1 && tensor.ndim == 1 &&
                        tensor.shape[0] == std::ssize(kSent) &&
                        (tensor.strides == nullptr || tensor.strides[0] == 1);
  if (!is_alike || tensor.device.device_type != kDLCPU) return {};
  const bool padded = (managed.flags() & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED) != 0;
  const uintptr_t first = uintptr_t(tensor.data) + tensor.byte_offset;
  if (Region({first, first + kSent.size() / (padded ? 1 : 2)}).condition() != Condition::live) {
    probe.fail(text("an export of {} FP4 reaches past its memory", padded ? "padded" : "packed"));
  }
  const auto* bytes = reinterpret_cast<const uint8_t*>(first);
  Codes codes{};
  for (size_t i = 0; i < codes.size(); ++i) {
    codes[i] = (padded ? bytes[i] : bytes[i / 2] >> (i % 2 * 4)) & 15;
  }
  return codes;
}

// Whether any export could be judged.
bool check_exports(const Probe& probe, Object& imported, std::string_view layout) {
  if (!probe.tested.info.offers.contains("dlpack")) return false;
  bool has_judged = false;
  for (const auto& [version, copy] : {std::pair{MaxVersion::current, Copy::unspecified},
                                      {MaxVersion::current, Copy::yes},
                                      {MaxVersion::legacy, Copy::unspecified}}) {
    py::Ref capsule;
    if (!raised_by([&] {
           capsule = request_capsule(imported.exporter("dlpack"), version, copy);
         }).empty()) {
      continue;
    }
    const ImportedTensor taken(take_capsule(capsule));
    const auto codes = codes_in(probe, taken.managed);
    if (codes && codes != kSent) {
      probe.fail(text("{} FP4 has other values after a round trip", layout));
    }
    has_judged = has_judged || codes;
  }
  return has_judged;
}

// Whether the library's own reading could be judged.
bool check_reading(const Probe& probe, Object& imported, std::string_view layout) {
  std::vector<Number> values;
  if (probe.tested.info.can("read")) raised_by([&] { values = probe.tested.read(imported); });
  if (values.size() != kSent.size()) return false;
  const auto real = [](Number value) { return value.real(); };
  if (std::ranges::adjacent_find(values, std::greater_equal(), real) != values.end()) {
    probe.fail(text("it reads {} FP4 from the wrong bits", layout));
  }
  return true;
}

}  // namespace

ProbeResult keeps_sub_byte_values(Probe& probe) {
  const bool padded = probe.rule == kPaddedRule;
  const std::string_view layout = padded ? "padded" : "packed";
  Held imported;
  if (!raised_by([&] { imported = probe.import(exporter_of(forge_fp4(padded))); }).empty()) {
    return not_applicable(text("it does not import {} FP4", layout));
  }
  const bool was_exported = check_exports(probe, *imported, layout);
  const bool was_read = check_reading(probe, *imported, layout);
  return was_exported || was_read
             ? pass()
             : not_applicable("it neither reads nor exports single FP4 elements");
}

}  // namespace tensorsan
