// The rules of DLPack 1.3's C exchange API, for a library that offers it.
#include <algorithm>

#include "core/support/format.hpp"
#include "worker/protocols/dlpack/probe.hpp"

namespace tensorsan {
namespace {

constexpr const char* kAttribute = "__dlpack_c_exchange_api__";
constexpr const char* kCapsuleName = "dlpack_exchange_api";

const DLPackExchangeAPI& table_of(const Probe& probe) {
  const py::Ref type = py::Ref::own(PyObject_Type(probe.exporter().get()));
  if (!type.has(kAttribute)) throw Refusal{"AttributeError", "it has no C exchange API"};
  const py::Ref capsule = type.attribute(kAttribute);
  if (PyCapsule_IsValid(capsule.get(), kCapsuleName) == 0) {
    if (probe.rule == 69) probe.fail(text("{} is no capsule named {}", kAttribute, kCapsuleName));
    throw Refusal{"TypeError", "its C exchange API cannot be read"};
  }
  const auto* table =
      static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.get(), kCapsuleName));
  if (table->header.version.major != DLPACK_MAJOR_VERSION) {
    throw Refusal{"TypeError", "its C exchange API has another major version"};
  }
  return *table;
}

bool is_live(const void* memory, size_t size) {
  return Region({uintptr_t(memory), uintptr_t(memory) + size}).condition() == Condition::live;
}

// Calls an entry that reports failure by -1 and a Python exception, which becomes a Refusal.
template <typename Entry, typename... Arguments>
void call_entry(const Probe& probe, Entry* entry, Arguments... arguments) {
  if (entry == nullptr) throw Refusal{"TypeError", "the entry is NULL"};
  int status = 0;
  try {
    status = entry(arguments...);
  } catch (...) {
    probe.fail("a C++ exception escaped from the C exchange API", "exception");
  }
  const bool raised = PyErr_Occurred() != nullptr;
  if (status == 0 && !raised) return;
  if (status == -1 && raised) py::Ref::own(nullptr);
  PyErr_Clear();
  probe.fail(text("an entry returned {} {} an exception", status, raised ? "with" : "without"));
}

void expect_subject(const Probe& probe, const std::optional<TensorView>& view) {
  const auto expected = probe.subject.contents();
  if (!view || Shadow(*view).condition() != Condition::live) {
    probe.fail("the C exchange API gave a tensor that cannot be read", "unreadable");
  }
  const Contents actual = read_contents(*view);
  if (expected && (actual.shape != expected->shape || actual.dtype != expected->dtype ||
                   difference(actual.values, expected->values))) {
    probe.fail("the C exchange API gave a tensor with other contents", "contents");
  }
}

ProbeResult is_found(Probe& probe) {
  table_of(probe);
  return pass();
}

ProbeResult lasts(Probe& probe) {
  const DLPackExchangeAPI* table = &table_of(probe);
  py::support("collect")(int64_t{2}, int64_t{1}, int64_t{0});
  if (!is_live(table, sizeof *table)) probe.fail("the table was freed with its capsule");
  return pass();
}

ProbeResult chains_to_older(Probe& probe) {
  const DLPackExchangeAPIHeader* header = &table_of(probe).header;
  const auto number = [](const DLPackVersion& version) {
    return std::pair(version.major, version.minor);
  };
  for (; header->prev_api != nullptr; header = header->prev_api) {
    if (!is_live(header->prev_api, sizeof *header) ||
        number(header->prev_api->version) >= number(header->version)) {
      probe.fail("prev_api is neither NULL nor an older table");
    }
  }
  return pass();
}

ProbeResult has_entries(Probe& probe) {
  const DLPackExchangeAPI& table = table_of(probe);
  if (table.managed_tensor_allocator == nullptr || table.current_work_stream == nullptr ||
      table.managed_tensor_from_py_object_no_sync == nullptr ||
      table.managed_tensor_to_py_object_no_sync == nullptr) {
    probe.fail("a required entry of the table is NULL");
  }
  return pass();
}

void allocate(const Probe& probe, DLDeviceType device, uint8_t code) {
  const auto allocator = table_of(probe).managed_tensor_allocator;
  if (allocator == nullptr) throw Refusal{"TypeError", "the entry is NULL"};
  std::array<int64_t, 2> shape = {3, 5};
  // The fields that it must not use point nowhere.
  auto* const nowhere = reinterpret_cast<int64_t*>(uintptr_t{64});
  DLTensor prototype = {nowhere, {device, 0}, 2, {code, 32, 1}, shape.data(), nowhere, 1 << 30};
  DLManagedTensorVersioned* made = nullptr;
  int errors = 0;
  int status = 0;
  try {
    status = allocator(&prototype, &made, &errors,
                       [](void* count, const char*, const char*) { ++*static_cast<int*>(count); });
  } catch (...) {
    probe.fail("a C++ exception escaped from the allocator", "exception");
  }
  if ((status != 0) != (errors != 0) || (status == 0 && made == nullptr)) {
    probe.fail(text("the allocator returned {} and called SetError {} times", status, errors));
  }
  if (status != 0) return;
  const ImportedTensor tensor({made, true});
  shape = {0, 0};
  const auto& view = tensor.reader.view();
  if (device != kDLCPU || code != kDLFloat) return;
  tensor.reader.verify();
  if (!view || view->shape != Shape{3, 5} || Shadow(*view).condition() != Condition::live) {
    probe.fail("the allocator's tensor lacks the shape or the memory that was asked for", "size");
  }
}

ProbeResult allocates(Probe& probe) {
  allocate(probe, kDLCPU, kDLFloat);
  allocate(probe, kForeignDevice, kDLFloat);
  allocate(probe, kDLCPU, 200);
  return pass();
}

ProbeResult exports(Probe& probe) {
  constexpr int kVersionRule = 20;
  DLManagedTensorVersioned* made = nullptr;
  call_entry(probe, table_of(probe).managed_tensor_from_py_object_no_sync, probe.exporter().get(),
             &made);
  const ImportedTensor tensor({made, true});
  if (const uint32_t major = made->version.major; major != DLPACK_MAJOR_VERSION) {
    // Whichever way the struct comes, this breaks the same rule.
    Probe of_version = probe;
    of_version.rule = kVersionRule;
    of_version.fail(text("the C exchange API gave a tensor of major version {}", major));
  }
  const auto& view = tensor.reader.view();
  expect_subject(probe, view);
  const TensorView* source = probe.subject.view();
  if (source != nullptr && source->read_only && !view->read_only &&
      view->address == source->address) {
    probe.fail("the C exchange API exported read-only memory as writable", "read-only");
  }
  return pass();
}

ProbeResult lends(Probe& probe) {
  DLManagedTensor lent = {};
  call_entry(probe, table_of(probe).dltensor_from_py_object_no_sync, probe.exporter().get(),
             &lent.dl_tensor);
  expect_subject(probe, ExportReader({&lent, false}).view());
  return pass();
}

// Without the import's deleter call, or with two, the ledger objects when the program ends.
py::Ref import_view(const Probe& probe, std::span<const std::string_view> quirks) {
  const auto entry = table_of(probe).managed_tensor_to_py_object_no_sync;
  if (entry == nullptr || probe.subject.view() == nullptr)
    throw Refusal{"TypeError", "nothing to import"};
  const ManagedTensor offered =
      export_view(*probe.subject.view(), probe.subject.held, {true, false, quirks});
  const size_t outstanding = ledger::outstanding();
  void* object = nullptr;
  try {
    call_entry(probe, entry, &offered.versioned(), &object);
  } catch (...) {
    // Who frees a refused tensor is left open.
    if (ledger::outstanding() == outstanding) offered.call_deleter();
    throw;
  }
  return py::Ref::own(static_cast<PyObject*>(object));
}

ProbeResult imports(Probe& probe) {
  const py::Ref object = import_view(probe, {});
  const py::Ref capsule = request_capsule(object);
  expect_subject(probe, ExportReader(*peek_capsule(capsule.get())).view());
  const py::Ref type = py::Ref::own(PyObject_Type(object.get()));
  return PyObject_IsInstance(probe.exporter().get(), type.get()) == 1
             ? pass()
             : note("it returns another type");
}

ProbeResult outlives_array(Probe& probe) {
  const size_t outstanding = ledger::outstanding();
  DLManagedTensorVersioned* made = nullptr;
  uintptr_t address = 0;
  // An import that has let go already is not the export's fault.
  bool was_held = false;
  {
    const py::Ref array = import_view(probe, {});
    was_held = ledger::outstanding() > outstanding;
    call_entry(probe, table_of(probe).managed_tensor_from_py_object_no_sync, array.get(), &made);
    address = uintptr_t(made->dl_tensor.data) + made->dl_tensor.byte_offset;
  }
  if (was_held && address == probe.subject.view()->address &&
      ledger::outstanding() == outstanding) {
    probe.fail("an export of the C exchange API does not keep its array's memory");
  }
  expect_subject(probe, ImportedTensor({made, true}).reader.view());
  return pass();
}

ProbeResult fails_cleanly(Probe& probe) {
  constexpr std::array<std::string_view, 1> kUnknownType = {"unknown-dtype"};
  try {
    import_view(probe, kUnknownType);
  } catch (const Refusal&) {
    table_of(probe);
  }
  return pass();
}

ProbeResult names_stream(Probe& probe) {
  void* stream = nullptr;
  call_entry(probe, table_of(probe).current_work_stream, kDLCPU, 0, &stream);
  return pass();
}

}  // namespace

ProbeFunction find_exchange_api_probe(int rule) {
  constexpr std::pair<int, ProbeFunction> kProbes[] = {
      {12, outlives_array}, {69, is_found},      {70, lasts},       {73, chains_to_older},
      {74, has_entries},    {75, fails_cleanly}, {76, allocates},   {78, exports},
      {79, lends},          {80, imports},       {82, names_stream}};
  const auto* found = std::ranges::find(kProbes, rule, &std::pair<int, ProbeFunction>::first);
  return found == std::end(kProbes) ? nullptr : found->second;
}

}  // namespace tensorsan
