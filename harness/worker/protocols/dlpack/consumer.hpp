#pragma once

#include <dlpack/dlpack.h>

#include <optional>

#include "worker/cpython/python.hpp"
#include "worker/memory/shadow.hpp"

namespace tensorsan {

inline constexpr const char* kLegacyName = "dltensor";
inline constexpr const char* kVersionedName = "dltensor_versioned";

// Somebody's export, in either form. It owns nothing.
struct ManagedTensor {
  void* pointer = nullptr;
  bool is_versioned = false;

  DLManagedTensorVersioned& versioned() const;
  DLTensor& tensor() const;
  uint64_t flags() const { return is_versioned ? versioned().flags : 0; }
  void call_deleter() const;
};

// Reads an export as a careful consumer would, and checks that it stays as it was handed over.
class ExportReader {
 public:
  // Throws a Violation if the descriptor is malformed or already freed.
  explicit ExportReader(ManagedTensor managed);

  // Nothing for another major version, another device or an unknown type.
  const std::optional<TensorView>& view() const { return view_; }
  void verify() const;

 private:
  void watch(const void* part, size_t size, std::string_view name);

  struct Part {
    std::string_view name;
    Shadow bytes;
  };
  std::vector<Part> parts_;
  std::optional<TensorView> view_;
};

// An export that we have taken over.
class ImportedTensor {
 public:
  explicit ImportedTensor(ManagedTensor taken);
  ImportedTensor(const ImportedTensor&) = delete;
  ~ImportedTensor() { managed.call_deleter(); }

  void verify() const { reader.verify(); }

  const ManagedTensor managed;
  const ExportReader reader;
};

// The terms are those of the `export` step.
py::Ref request_capsule(const py::Ref& producer, MaxVersion version = MaxVersion::current,
                        Copy copy = Copy::unspecified, bool names_device = false);
// Nothing if the capsule is used up, or is no DLPack capsule.
std::optional<ManagedTensor> peek_capsule(PyObject* capsule);
ManagedTensor take_capsule(const py::Ref& capsule);

// Where a producer's tensor is, told from two exports. Nothing if each is a fresh copy.
std::optional<TensorView> locate_by_exports(const std::function<ManagedTensor()>& make_export);

}  // namespace tensorsan
