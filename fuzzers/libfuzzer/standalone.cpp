// An ordinary libFuzzer executable for one target. It embeds the Python that it was built with.
#include <Python.h>

#include <cstdlib>
#include <filesystem>

#include "fuzzers/libfuzzer/entry_points.hpp"

namespace {

[[noreturn]] void give_up() {
  if (PyErr_Occurred() != nullptr) PyErr_Print();
  std::_Exit(2);
}

void start_python() {
  setenv("PYTHONMALLOC", "malloc", 1);
  PyConfig configuration;
  PyConfig_InitPythonConfig(&configuration);
  configuration.install_signal_handlers = configuration.write_bytecode = 0;
  PyConfig_SetBytesString(&configuration, &configuration.executable, TENSORSAN_PYTHON);
  const PyStatus status = Py_InitializeFromConfig(&configuration);
  if (PyStatus_Exception(status) != 0) Py_ExitStatusException(status);
  PyConfig_Clear(&configuration);
}

}  // namespace

// Python never frees all that it holds, and leaks have an oracle of their own. One fault can show
// to an oracle or to ASan, depending on the input, so ASan takes libFuzzer's exit status.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "detect_leaks=0:alloc_dealloc_mismatch=0:detect_odr_violation=0:"
         "allocator_may_return_null=1:exitcode=77";
}

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  start_python();
  const auto package =
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../lib/tensorsan/python";
  PyList_Insert(PySys_GetObject("path"), 0, PyUnicode_DecodeFSDefault(package.c_str()));
  PyObject* module = PyImport_ImportModule("tensorsan._standalone");
  if (module == nullptr) give_up();
  PyObject* address =
      PyObject_CallMethod(module, "start", "ss", TENSORSAN_FUZZ_TARGET, TENSORSAN_COMPILER);
  if (address == nullptr) give_up();
  tensorsan::connect_libfuzzer(
      *static_cast<const tensorsan::FuzzHooks*>(PyLong_AsVoidPtr(address)));
  return 0;
}
