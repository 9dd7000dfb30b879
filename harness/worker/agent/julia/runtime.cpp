#include "worker/agent/julia/runtime.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <filesystem>

#include "core/support/format.hpp"
#include "worker/agent/blocks.hpp"

namespace tensorsan::hunt::julia {
namespace {

constexpr int kOldestMinor = 10;
constexpr int kNewestMinor = 12;

void* runtime = nullptr;
std::atomic<bool> is_attached = false;
int (*is_initialized)() = nullptr;
int (*generates_output)() = nullptr;
void* (*current_task)() = nullptr;
int8_t (*runs_finalizer)() = nullptr;

// `ccall` finds its functions through this.
void* look_up(void* library, const char* symbol) {
  // deepbind.cpp has its own corrections to make.
  static auto* const corrected =
      reinterpret_cast<decltype(&dlsym)>(dlsym(RTLD_DEFAULT, "tensorsan_dlsym"));
  void* found = (corrected != nullptr ? corrected : dlsym)(library, symbol);
  void* stand_in = found == nullptr ? nullptr : interpreter().stand_in_for(symbol);
  return stand_in != nullptr ? stand_in : found;
}

// Empty until the compiler's library, which Julia loads last, is there too.
std::string path_of_runtime() {
  std::string found;
  bool has_compiler = false;
  redirect_imports({}, [&](std::string_view path) {
    if (path.find(kRuntimeLibrary) != path.npos) found = path;
    has_compiler = has_compiler || path.find("/libjulia-codegen") != path.npos;
    return false;
  });
  return has_compiler ? found : "";
}

}  // namespace

void* find_symbol(const char* name) {
  void* found = dlsym(runtime, text("i{}", name).c_str());
  return found != nullptr ? found : dlsym(runtime, name);
}

void attach() {
  static std::atomic<bool> has_tried = false;
  if (has_tried) return;
  const std::string path = path_of_runtime();
  if (path.empty() || has_tried.exchange(true)) return;
  runtime = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const int minor = find<int()>("jl_ver_minor")();
  const std::string version = find<const char*()>("jl_ver_string")();
  write({.versions = {{"julia", version}}});
  if (!version.starts_with("1.") || minor < kOldestMinor || minor > kNewestMinor) {
    return note("julia:unwatched", text("{} was not watched: that needs 1.{} to 1.{}", version,
                                        kOldestMinor, kNewestMinor));
  }
  is_initialized = find<int()>("jl_is_initialized");
  generates_output = find<int()>("jl_generating_output");
  current_task = find<void*()>("jl_get_pgcstack");
  runs_finalizer = find<int8_t()>("jl_gc_is_in_finalizer");
  redirect_imports(std::array{redirect("dlsym", look_up)}, [](std::string_view library) {
    return library.find(kRuntimeLibrary) != library.npos;
  });
  watch_collections();
  if (plan().guards && blocks::are_seen()) guard_arrays(minor);
  is_attached = true;
}

bool is_running() { return is_attached.load(std::memory_order_acquire) && is_initialized() != 0; }

bool is_precompiling() { return generates_output() != 0; }

bool is_in_finalizer() {
  return is_running() && current_task() != nullptr && runs_finalizer() != 0;
}

bool is_entered_by_unknown_thread() {
  if (!is_running() || current_task() != nullptr) return false;
  bool is_inside = false;
  for (const Frame& frame : Moment::now().as_place("").stack) {
    const std::string name = std::filesystem::path(frame.module).filename();
    if (name.starts_with("libjulia")) {
      is_inside = true;
    } else if (is_inside && !name.starts_with("libc.so") && !name.starts_with("libuv") &&
               !name.starts_with("libpthread")) {
      // Julia's own threads for signals and for marking have no task either, but nobody calls them.
      return true;
    }
  }
  return false;
}

}  // namespace tensorsan::hunt::julia
