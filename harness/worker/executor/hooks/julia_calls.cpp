#include "worker/executor/hooks/julia_calls.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "worker/executor/faults.hpp"
#include "worker/executor/hooks/hooks.hpp"
#include "worker/memory/imports.hpp"
#include "worker/runtimes/julia/runtime.hpp"
#include "worker/schedule/points.hpp"

namespace tensorsan {
namespace {

// Whichever step it was on, the fault is the same, and it is the bridge's.
[[noreturn]] void die_in_bridge(const char* action, const char* check, const char* title) {
  std::array<char, 256> blame{};
  std::snprintf(blame.data(), blame.size(), "[%s:%s] []", julia::bridge_name().c_str(), action);
  die_blaming(blame.data(), Kind::wrong_thread, check, title);
}

// Dropping a reference goes wrong only if it is the last, or if another thread races with it.
template <auto* kFunction, typename Result, typename... Arguments>
Result with_gil_check(Arguments... arguments) {
  if (py::is_running() && !py::holds_gil()) {
    die_in_bridge("call-python", "without-gil", "Julia code called Python without the GIL");
  }
  return kFunction(arguments...);
}

template <auto* kFunction, typename Result, typename... Arguments>
void* checking(Result (*)(Arguments...)) {
  return reinterpret_cast<void*>(with_gil_check<kFunction, Result, Arguments...>);
}

template <auto* kFunction>
Redirection checked(std::string_view symbol) {
  return {symbol, checking<kFunction>(kFunction)};
}

}  // namespace

void* look_up_for_julia(void* library, const char* symbol) {
  static const Redirection kChecked[] = {
      checked<Py_DecRef>("Py_DecRef"), checked<Py_IncRef>("Py_IncRef"),
      checked<PyErr_Occurred>("PyErr_Occurred"), checked<PyObject_Call>("PyObject_Call"),
      checked<PyObject_CallObject>("PyObject_CallObject")};
  // Under a sanitizer, deepbind.cpp has its own corrections to make.
  static auto* const corrected =
      reinterpret_cast<julia::LookUp>(dlsym(RTLD_DEFAULT, "tensorsan_dlsym"));
  void* found = (corrected != nullptr ? corrected : dlsym)(library, symbol);
  for (const std::span<const Redirection> table :
       {std::span<const Redirection>(kChecked), gil_hooks()}) {
    const auto row = std::ranges::find(table, std::string_view(symbol), &Redirection::symbol);
    if (found != nullptr && row != table.end()) return row->replacement;
  }
  return found;
}

void check_thread_is_adopted() {
  if (!julia::is_entered_by_unadopted_thread()) return;
  die_in_bridge("call-julia", "unadopted-thread",
                "Julia was called on a thread that it has not adopted");
}

}  // namespace tensorsan
