// Gets into the interpreter through an audit hook, which no option or variable switches off.
#include <dlfcn.h>

#include <cstdlib>

#include "worker/agent/cpython/cpython.hpp"
#include "worker/agent/faults.hpp"

namespace tensorsan::hunt::cpython {
namespace {

constexpr double kJitteredSwitchSeconds = 0.0005;

enum class State { waiting, watching, blind };
State state = State::waiting;
auto& library_folder = *new std::string;

void require_gil() {
  if (PyGILState_Check() == 0) report_missing_gil("Python's allocator was called without the GIL");
}

// Python's own pools would hide frees from us.
PyMemAllocatorEx checked_malloc = {
    nullptr,
    [](void*, size_t size) {
      require_gil();
      return blocks::allocate_for_python(std::max<size_t>(size, 1), false);
    },
    // Python has checked that the product does not overflow.
    [](void*, size_t count, size_t size) {
      require_gil();
      return blocks::allocate_for_python(std::max<size_t>(count * size, 1), true);
    },
    [](void*, void* block, size_t size) {
      require_gil();
      size = std::max<size_t>(size, 1);
      return block == nullptr ? blocks::allocate_for_python(size, false)
                              : std::realloc(block, size);
    },
    [](void*, void* block) {
      if (block == nullptr) return;
      require_gil();
      blocks::free_for_python(block);
    }};

const void* library_of(uintptr_t address) {
  Dl_info origin{};
  return dladdr(reinterpret_cast<void*>(address), &origin) == 0 ? nullptr : origin.dli_fbase;
}

bool runs_without_gil(uintptr_t instruction) {
  return py::is_running() && PyGILState_Check() == 0 &&
         library_of(instruction) == library_of(uintptr_t(PyEval_GetBuiltins));
}

const char* reason_not_to_watch() {
  PyMemAllocatorEx in_use;
  PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &in_use);
  if (!connect_frames()) return "this build of Python lays its frames out in an unknown way";
  if (!blocks::are_seen()) return "its heap could not be replaced";
  if (in_use.free != checked_malloc.free) return "-X dev or -X tracemalloc took Python's allocator";
  return nullptr;
}

void start_watching() {
  state = State::blind;
  record_versions();
  if (plan().includes(Action::jitter)) {
    loaded_module("sys").attribute("setswitchinterval")(
        py::Ref::own(PyFloat_FromDouble(kJitteredSwitchSeconds)));
  }
  if (const char* reason = reason_not_to_watch()) {
    return note("python:unwatched", std::string("exchanges were not watched: ") + reason);
  }
  connect_safe_points(library_folder);
  watch_memoryviews();
  state = State::watching;
}

int on_audit(const char* event, PyObject* arguments, void*) {
  if (std::string_view(event) != "import" || is_exiting() || Py_IsInitialized() == 0) return 0;
  if (PyInterpreterState_Get() != PyInterpreterState_Main()) return 0;
  if (state == State::waiting && PyEval_GetFrame() != nullptr) quietly(start_watching);
  quietly([&] {
    if (py::Ref::borrow(PyTuple_GetItem(arguments, 0)).string().starts_with("greenlet")) {
      stop_reading_frames_in_frees();
    }
    record_versions();
    if (state == State::watching) hook_new_functions();
  });
  return 0;
}

}  // namespace

// Called before the interpreter starts.
extern "C" void tensorsan_hunt_attach(const char* folder) {
  library_folder = folder;
  interpreter().runs_without_lock = runs_without_gil;
  interpreter().stand_in_for = stand_in_for_julia;
  PyMem_SetAllocator(PYMEM_DOMAIN_MEM, &checked_malloc);
  PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &checked_malloc);
  PySys_AddAuditHook(on_audit, nullptr);
}

}  // namespace tensorsan::hunt::cpython
