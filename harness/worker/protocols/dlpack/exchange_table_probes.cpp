// The rules of the C exchange API for a consumer: we offer a table, and see what it does with it.
#include "worker/protocols/dlpack/probe.hpp"

namespace tensorsan {
namespace {

PyObject* offered_object = nullptr;
int calls = 0;
int calls_with_other_objects = 0;

int export_offered(void* object, DLManagedTensorVersioned** out) {
  ++calls;
  if (object == offered_object) {
    try {
      *out = &take_capsule(request_capsule(py::Ref::borrow(offered_object))).versioned();
      return 0;
    } catch (const Refusal&) {
      PyErr_Clear();
    }
  } else {
    ++calls_with_other_objects;
  }
  PyErr_SetString(PyExc_BufferError, "it cannot be exported");
  return -1;
}

constexpr DLPackExchangeAPI table_of_version(uint32_t major) {
  return {{{major, DLPACK_MINOR_VERSION}, nullptr},
          [](DLTensor*, DLManagedTensorVersioned**, void* context, auto set_error) {
            set_error(context, "RuntimeError", "it allocates nothing");
            return -1;
          },
          export_offered,
          [](DLManagedTensorVersioned*, void**) {
            PyErr_SetString(PyExc_BufferError, "it imports nothing");
            return -1;
          },
          nullptr,
          [](DLDeviceType, int32_t, void** stream) {
            *stream = nullptr;
            return 0;
          }};
}

// One lasting type for each table, since a consumer may cache by type.
void import_with_table(const Probe& probe, DLPackExchangeAPI& table) {
  const py::Ref capsule = py::Ref::own(PyCapsule_New(&table, "dlpack_exchange_api", nullptr));
  const py::Ref source =
      py::support("with_table")(probe.exporter(), capsule, int64_t{table.header.version.major});
  offered_object = source.get();
  calls = calls_with_other_objects = 0;
  probe.import(source);
}

ProbeResult uses_table(Probe& probe) {
  static DLPackExchangeAPI table = table_of_version(DLPACK_MAJOR_VERSION);
  import_with_table(probe, table);
  if (calls_with_other_objects > 0) probe.fail("an entry was given an object of another type");
  return calls > 0 ? pass() : not_applicable("it does not use a producer's table");
}

ProbeResult checks_version(Probe& probe) {
  static DLPackExchangeAPI table = table_of_version(DLPACK_MAJOR_VERSION + 1);
  ProbeResult verdict = uses_table(probe);
  import_with_table(probe, table);
  if (calls > 0) probe.fail("it called into an exchange table of another major version");
  return verdict;
}

}  // namespace

ProbeFunction find_exchange_table_probe(int rule) {
  if (rule == 72) return checks_version;
  return rule == 71 || rule == 77 ? uses_table : nullptr;
}

}  // namespace tensorsan
