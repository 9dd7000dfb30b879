#include "worker/executor/hooks/hooks.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <future>

#include "worker/cpython/python.hpp"
#include "worker/executor/faults.hpp"
#include "worker/executor/hooks/allocator_hooks.hpp"
#include "worker/memory/backtrace.hpp"
#include "worker/memory/imports.hpp"
#include "worker/schedule/points.hpp"

namespace tensorsan {
namespace {

using points::allocation_fails;
using points::reach;
using enum points::Kind;

// Language runtimes and thread pools: a switch inside them finds no bug of the tested library.
constexpr std::string_view kSupportLibraries[] = {"/libstdc++", "/libgcc_s",    "/libomp",
                                                  "/libgomp",   "/libiomp",     "/libtbb",
                                                  "/libmkl",    "/lib-dynload/"};

void count_lock(int change) {
  if (points::Position* here = points::position()) here->locks_held += change;
}
int hooked_lock(pthread_mutex_t* mutex) {
  reach(lock, {.mutex = mutex});
  count_lock(1);
  return pthread_mutex_lock(mutex);
}
int hooked_trylock(pthread_mutex_t* mutex) {
  const int error = pthread_mutex_trylock(mutex);
  if (error == 0) count_lock(1);
  return error;
}
int hooked_unlock(pthread_mutex_t* mutex) {
  const int error = pthread_mutex_unlock(mutex);
  count_lock(-1);
  reach(lock);
  return error;
}

PyThreadState* hooked_save_thread() {
  PyThreadState* saved = PyEval_SaveThread();
  reach(gil);
  return saved;
}
void hooked_restore_thread(PyThreadState* saved) {
  reach(gil, {.gil = true});
  PyEval_RestoreThread(saved);
}
void hooked_acquire_thread(PyThreadState* saved) {
  reach(gil, {.gil = true});
  PyEval_AcquireThread(saved);
}
PyGILState_STATE hooked_ensure() {
  reach(gil, {.gil = true});
  return PyGILState_Ensure();
}
void hooked_release(PyGILState_STATE state) {
  PyGILState_Release(state);
  reach(gil);
}

Dl_info origin_of(const void* address) {
  Dl_info origin{};
  dladdr(address, &origin);
  return origin;
}

// CPython's bytecode has bugs of its own when memory runs out, and no library is to blame for
// those. So a Python allocation fails only if a library's call of the C API asked for it.
bool is_asked_for_by_library() {
  static const void* const ours = origin_of(&kSupportLibraries).dli_fbase;
  static const void* const python =
      origin_of(reinterpret_cast<void*>(PyEval_GetBuiltins)).dli_fbase;
  const Backtrace stack = Backtrace::capture();
  bool in_python = false;
  for (const uintptr_t address : std::span(stack.addresses).first(stack.depth)) {
    const Dl_info origin = origin_of(reinterpret_cast<const void*>(address));
    if (origin.dli_fbase == python) {
      if (origin.dli_sname != nullptr && std::string_view(origin.dli_sname).starts_with("_PyEval_"))
        return false;
      in_python = true;
    } else if (origin.dli_fbase != ours || in_python) {
      return origin.dli_fbase != ours;
    }
  }
  return false;
}

// PYTHONMALLOC=debug makes this check too, but its padding hides overruns from ASan.
PyMemAllocatorEx& original_allocator(void* original) {
  if (PyGILState_Check() == 0) {
    die_of(Kind::wrong_thread, "without-gil", "Python's allocator was called without the GIL");
  }
  return *static_cast<PyMemAllocatorEx*>(original);
}

void check_python_allocator(PyMemAllocatorDomain domain) {
  auto* original = new PyMemAllocatorEx;
  PyMem_GetAllocator(domain, original);
  PyMemAllocatorEx checking = {
      original,
      [](void* inner, size_t size) {
        const auto& next = original_allocator(inner);
        return allocation_fails(is_asked_for_by_library) ? nullptr : next.malloc(next.ctx, size);
      },
      [](void* inner, size_t count, size_t size) {
        const auto& next = original_allocator(inner);
        return allocation_fails(is_asked_for_by_library) ? nullptr
                                                         : next.calloc(next.ctx, count, size);
      },
      [](void* inner, void* block, size_t size) {
        const auto& next = original_allocator(inner);
        return next.realloc(next.ctx, block, size);
      },
      [](void* inner, void* block) {
        if (block == nullptr) return;
        const auto& next = original_allocator(inner);
        next.free(next.ctx, block);
      }};
  PyMem_SetAllocator(domain, &checking);
}

Collector* other_collector = nullptr;
constexpr std::chrono::milliseconds kCollectionPatience(150);
std::future<void>& late_collection = *new std::future<void>;  // Never destroyed, which would wait.
// A collection may run callbacks, whose own steps must not wait for it.
[[gnu::tls_model("initial-exec")]] thread_local bool runs_late_collection = false;

void collect_now() {
  const py::Gil held;
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  py::support("collect")(int64_t{2}, int64_t{0}, int64_t{0});
  if (other_collector != nullptr && other_collector->is_in_use()) other_collector->collect(false);
  PyErr_Restore(type, value, traceback);
}

// Without the GIL only another thread could collect, and so another one does.
void collect_here() {
  if (!py::is_running()) return;
  if (py::holds_gil()) return collect_now();
  if (runs_late_collection || late_collection.valid()) return;
  late_collection = std::async(std::launch::async, [] {
    runs_late_collection = true;
    collect_now();
  });
  // It may need a lock that this thread holds and that we cannot see. A real program would go on.
  const bool may_be_slow = other_collector != nullptr && other_collector->is_in_use();
  if (may_be_slow || late_collection.wait_for(kCollectionPatience) == std::future_status::ready) {
    late_collection.get();
  }
}

}  // namespace

std::set<std::string> loaded_libraries() {
  std::set<std::string> paths;
  redirect_imports({}, [&](std::string_view path) {
    paths.emplace(path);
    return false;
  });
  return paths;
}

std::span<const Redirection> gil_hooks() {
  static const Redirection hooks[] = {
      redirect("PyEval_SaveThread", hooked_save_thread),
      redirect("PyEval_RestoreThread", hooked_restore_thread),
      redirect("PyEval_AcquireThread", hooked_acquire_thread),
      redirect("PyGILState_Ensure", hooked_ensure),
      redirect("PyGILState_Release", hooked_release),
  };
  return hooks;
}

void await_injected_collection() {
  if (runs_late_collection || !late_collection.valid()) return;
  const py::WithoutGil unlocked;
  late_collection.get();
}

void also_inject(Collector& collector) { other_collector = &collector; }

void install_hooks(const std::set<std::string>& already_loaded) {
  std::vector<Redirection> redirections = {
      redirect("pthread_mutex_lock", hooked_lock),
      redirect("pthread_mutex_trylock", hooked_trylock),
      redirect("pthread_mutex_unlock", hooked_unlock),
  };
  for (const auto more : {allocator_hooks(), gil_hooks()}) {
    redirections.insert(redirections.end(), more.begin(), more.end());
  }
  redirect_imports(redirections, [&](std::string_view path) {
    const auto in_path = [&](std::string_view part) { return path.find(part) != path.npos; };
    return !already_loaded.contains(std::string(path)) &&
           std::ranges::none_of(kSupportLibraries, in_path);
  });
  check_python_allocator(PYMEM_DOMAIN_MEM);
  check_python_allocator(PYMEM_DOMAIN_OBJ);
  points::connect({py::holds_gil, collect_here, py::support("has_gil")().is_true()});
}

}  // namespace tensorsan
