#include "worker/protocols/dlpack/consumer.hpp"

#include "core/messages/violation.hpp"
#include "core/support/format.hpp"
#include "worker/memory/allocation_cap.hpp"
#include "worker/memory/guarded_memory.hpp"
#include "worker/schedule/points.hpp"
#include "worker/transcript/assertions.hpp"

namespace tensorsan {
namespace {

// Far above any rank that a program can ask for.
constexpr int kAbsurdRank = 1024;

[[noreturn]] void malformed(std::string_view field, const std::string& what) {
  throw Violation{.kind = Kind::protocol,
                  .check = "bad-descriptor",
                  .title = "__dlpack__ gave a tensor that " + what,
                  .breach = field}
      .shown_by(assertion::kWellFormedExport);
}

void require_live(const Shadow& part, std::string_view name, std::string_view assertion) {
  if (part.condition() == Condition::live) return;
  const bool freed = part.condition() == Condition::freed;
  throw Violation{
      freed ? Kind::use_after_free : Kind::out_of_bounds,
      name == "struct" ? "struct-freed" : "descriptor-freed",
      freed ? text("the {} of a DLPack tensor was freed, though its consumer had not called the "
                   "deleter",
                   name)
            : text("the {} of a DLPack tensor is shorter than the consumer must read", name),
      part.view().address}
      .shown_by(assertion);
}

}  // namespace

DLManagedTensorVersioned& ManagedTensor::versioned() const {
  return *static_cast<DLManagedTensorVersioned*>(pointer);
}

DLTensor& ManagedTensor::tensor() const {
  return is_versioned ? versioned().dl_tensor : static_cast<DLManagedTensor*>(pointer)->dl_tensor;
}

void ManagedTensor::call_deleter() const {
  points::reach(points::Kind::deleter);
  auto* legacy = static_cast<DLManagedTensor*>(pointer);
  if (is_versioned && versioned().deleter != nullptr) versioned().deleter(&versioned());
  if (!is_versioned && legacy->deleter != nullptr) legacy->deleter(legacy);
}

ExportReader::ExportReader(ManagedTensor managed) {
  const points::Suspended ours;
  if (managed.is_versioned) {
    watch(managed.pointer, sizeof(DLPackVersion), "struct");
    if (managed.versioned().version.major != DLPACK_MAJOR_VERSION) return;
  }
  const DLTensor& tensor = managed.tensor();
  watch(&tensor, sizeof tensor, "struct");
  const int rank = tensor.ndim;
  if (rank < 0 || rank > kAbsurdRank) malformed("ndim", text("has ndim {}", rank));
  if (rank > 0 && tensor.shape == nullptr) malformed("shape", "has a NULL shape");
  const bool needs_strides = managed.is_versioned && managed.versioned().version.minor >= 2;
  if (rank > 0 && tensor.strides == nullptr && needs_strides) {
    malformed("strides", "has NULL strides, which DLPack forbids from version 1.2");
  }
  watch(tensor.shape, rank * sizeof(int64_t), "shape");
  if (tensor.strides != nullptr) watch(tensor.strides, rank * sizeof(int64_t), "strides");

  const DType* dtype = find_dtype({tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes});
  if (dtype == nullptr || tensor.device.device_type != kDLCPU) return;
  TensorView view = TensorView::compact(uintptr_t(tensor.data) + tensor.byte_offset, *dtype,
                                        Shape(tensor.shape, tensor.shape + rank));
  for (int axis = 0; axis < rank && tensor.strides != nullptr; ++axis) {
    view.strides[axis] = int64_t(uint64_t(tensor.strides[axis]) * dtype->size);
  }
  view.read_only = (managed.flags() & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  // The cap is in force exactly while one of our own tensors really is that large.
  if (!view.is_plausible() && !AllocationCap::is_in_force()) {
    malformed("extent", "has an impossible shape or strides");
  }
  view_ = std::move(view);
}

void ExportReader::watch(const void* part, size_t size, std::string_view name) {
  static const DType& byte = *find_dtype("uint8");
  parts_.push_back({name, Shadow(TensorView::compact(uintptr_t(part), byte, {int64_t(size)}))});
  require_live(parts_.back().bytes, name, assertion::kWellFormedExport);
}

void ExportReader::verify() const {
  for (const Part& part : parts_) {
    require_live(part.bytes, part.name, assertion::kDescriptorUnchanged);
    if (const auto address = part.bytes.first_change()) {
      throw Violation{Kind::protocol, "descriptor-changed",
                      text("the {} of a DLPack tensor changed while a consumer held it", part.name),
                      *address}
          .shown_by(assertion::kDescriptorUnchanged);
    }
  }
}

ImportedTensor::ImportedTensor(ManagedTensor taken) : managed(taken), reader(taken) {}

py::Ref request_capsule(const py::Ref& producer, MaxVersion version, Copy copy, bool names_device) {
  py::Ref capsule =
      py::support("export")(producer, word_of(version), py::tristate(copy), int64_t{names_device});
  const auto managed = peek_capsule(capsule.get());
  if (!managed) {
    throw Violation{Kind::protocol, "bad-capsule",
                    text("__dlpack__ returned {}, which is no unused DLPack capsule",
                         capsule.string().substr(0, 60))}
        .shown_by(assertion::kWellFormedExport);
  }
  if (managed->is_versioned && version == MaxVersion::legacy) {
    throw Violation{Kind::protocol, "bad-capsule",
                    "__dlpack__ gave a versioned capsule to a consumer that asked for none"}
        .shown_by("check_capsule(last, may_be_versioned=False)");
  }
  return capsule;
}

std::optional<ManagedTensor> peek_capsule(PyObject* capsule) {
  for (const char* name : {kVersionedName, kLegacyName}) {
    if (PyCapsule_IsValid(capsule, name) != 0) {
      return ManagedTensor{PyCapsule_GetPointer(capsule, name), name == kVersionedName};
    }
  }
  return std::nullopt;
}

ManagedTensor take_capsule(const py::Ref& capsule) {
  const auto managed = peek_capsule(capsule.get());
  if (!managed) throw Refusal{"ValueError", "not an unused DLPack capsule"};
  PyCapsule_SetName(capsule.get(),
                    managed->is_versioned ? "used_dltensor_versioned" : "used_dltensor");
  return *managed;
}

std::optional<TensorView> locate_by_exports(const std::function<ManagedTensor()>& make_export) {
  try {
    const ImportedTensor first(make_export());
    const ImportedTensor second(make_export());
    const auto& view = first.reader.view();
    const bool has_elements = view && view->count() > 0;
    const bool shares = has_elements && view == second.reader.view();
    if ((first.managed.flags() & DLPACK_FLAG_BITMASK_IS_COPIED) == 0) {
      return has_elements && !shares ? std::nullopt : view;
    }
    // A library may pass our own exports on, and their flags are then ours.
    if (shares && !find_guarded(uintptr_t(first.managed.pointer))) {
      throw Violation{Kind::protocol, "copied-flag",
                      "two exports share memory, yet say that they are copies"}
          .shown_by(assertion::kWellFormedExport);
    }
    return std::nullopt;
  } catch (const Refusal& refusal) {
    if (refusal.type == "SystemError") throw;
    return std::nullopt;
  }
}

}  // namespace tensorsan
