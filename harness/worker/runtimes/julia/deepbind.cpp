// Preloaded before a sanitizer, so that Julia can run under it.
//
// Julia opens libraries with RTLD_DEEPBIND, which would hide the sanitizer's allocator from them,
// and so the sanitizers abort on it. Its `ccall` would also find libc's own malloc and free.
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "worker/memory/imports.hpp"

namespace {

constexpr const char* kJuliaRuntime = "libjulia-internal";

void* open_next(const char* file, int flags) {
  return reinterpret_cast<decltype(&dlopen)>(dlsym(RTLD_NEXT, "dlopen"))(file, flags);
}

void* in_libc(const char* name) {
  static void* const libc = open_next("libc.so.6", RTLD_LAZY);
  return dlsym(libc, name);
}

// The loader searches the folders of whoever called it, and by now that is the sanitizer.
void* open_for(const void* caller, const char* name, int flags) {
  Dl_info unused;
  void* library = nullptr;
  Dl_serinfo size;
  if (dladdr1(caller, &unused, &library, RTLD_DL_LINKMAP) == 0 ||
      dlinfo(library, RTLD_DI_SERINFOSIZE, &size) != 0) {
    return nullptr;
  }
  std::vector<Dl_serinfo> search(size.dls_size / sizeof size + 1, size);
  if (dlinfo(library, RTLD_DI_SERINFO, search.data()) != 0) return nullptr;
  for (const Dl_serpath& folder : std::span(&search[0].dls_serpath[0], size.dls_cnt)) {
    const std::string path = std::string(folder.dls_name) + "/" + name;
    if (access(path.c_str(), R_OK) != 0) continue;
    if (void* opened = open_next(path.c_str(), flags)) return opened;
  }
  return nullptr;
}

}  // namespace

// As dlsym, but with the sanitizer's version of a libc function.
extern "C" [[gnu::visibility("default")]] void* tensorsan_dlsym(void* library, const char* name) {
  void* found = dlsym(library, name);
  if (found == nullptr) return nullptr;
  if (found == in_libc(name)) return dlsym(RTLD_DEFAULT, name);
  dlerror();
  return found;
}

static void correct_imports() {
  std::vector<tensorsan::Redirection> corrections = {
      {"dlsym", reinterpret_cast<void*>(tensorsan_dlsym)}};
  // ASan's vfork crashes on a task's stack.
  if (dlsym(RTLD_DEFAULT, "__asan_init") != nullptr)
    corrections.push_back({"vfork", in_libc("vfork")});
  tensorsan::redirect_imports(
      corrections, [](std::string_view path) { return path.find(kJuliaRuntime) != path.npos; });
}

extern "C" [[gnu::visibility("default")]] void* dlopen(const char* file, int flags) noexcept {
  flags &= ~RTLD_DEEPBIND;
  if (file == nullptr || *file == '\0') return open_next(file, flags);
  void* opened = nullptr;
  if (std::strchr(file, '/') == nullptr) {
    opened = open_next(file, flags | RTLD_NOLOAD);
    if (opened == nullptr) opened = open_for(__builtin_return_address(0), file, flags);
  }
  if (opened == nullptr) opened = open_next(file, flags);
  // Once only: the worker puts a lookup of its own in front of ours.
  static std::atomic_flag redirected;
  if (opened != nullptr && std::strstr(file, kJuliaRuntime) != nullptr &&
      !redirected.test_and_set()) {
    correct_imports();
  }
  return opened;
}
