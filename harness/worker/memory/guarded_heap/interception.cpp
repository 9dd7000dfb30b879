// Stands in front of the process's allocator, whichever it is: glibc's, a sanitizer's or another.
//
// A block of the guarded heap may be freed by any code, so no way to the real free may be left.
// Preloading would leave some: libraries opened with RTLD_DEEPBIND, and dlsym on libc itself.
// Replacing the definitions in the loader's own tables covers those too.
#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <type_traits>
#include <vector>

#include "worker/memory/guarded_heap/blocks.hpp"
#include "worker/memory/imports.hpp"

namespace tensorsan::guarded_heap {
namespace {

// Each hook is a class, so that it has a place for the function that it stands in front of.
template <typename Hook, typename Function>
struct StandsFor {  // NOLINT(bugprone-crtp-constructor-accessibility): never constructed.
  static inline Function* original = nullptr;
};

struct Malloc : StandsFor<Malloc, void*(size_t)> {
  static void* hook(size_t size) {
    void* block = serve({size, Origin::malloc, __builtin_return_address(0)});
    return block != nullptr || refuses(size) ? block : original(size);
  }
};

struct Calloc : StandsFor<Calloc, void*(size_t, size_t)> {
  static void* hook(size_t count, size_t size) {
    size_t total = 0;
    if (__builtin_mul_overflow(count, size, &total)) return original(count, size);
    void* block = serve({total, Origin::malloc, __builtin_return_address(0), 0, true});
    return block != nullptr || refuses(total) ? block : original(count, size);
  }
};

// `kForm` tells apart functions of one type.
template <int kForm>
struct Memalign : StandsFor<Memalign<kForm>, void*(size_t, size_t)> {
  static void* hook(size_t alignment, size_t size) {
    void* block = serve({size, Origin::malloc, __builtin_return_address(0), alignment});
    return block != nullptr || refuses(size) ? block : Memalign::original(alignment, size);
  }
};

struct PosixMemalign : StandsFor<PosixMemalign, int(void**, size_t, size_t)> {
  static int hook(void** out, size_t alignment, size_t size) {
    if (alignment < sizeof(void*)) return original(out, alignment, size);
    void* block = serve({size, Origin::malloc, __builtin_return_address(0), alignment});
    if (block == nullptr) return refuses(size) ? ENOMEM : original(out, alignment, size);
    *out = block;
    return 0;
  }
};

struct Realloc : StandsFor<Realloc, void*(void*, size_t)> {
  static void* hook(void* old, size_t size) {
    return resize(old, size, __builtin_return_address(0));
  }

  // The block always moves, so a pointer that was kept across the call is stale.
  static void* resize(void* old, size_t size, const void* site) {
    if (refuses(size)) return nullptr;
    if (!owns(old)) {
      void* block = old == nullptr ? serve({size, Origin::malloc, site}) : nullptr;
      return block != nullptr ? block : original(old, size);
    }
    const Block before = find(uintptr_t(old)).value_or(Block());
    void* block = nullptr;
    if (size > 0 && !before.is_freed && before.span.begin == uintptr_t(old)) {
      // Repeated growth by a little would copy without end. The ordinary heap grows in place.
      constexpr size_t kLongestMoved = size_t{1} << 20;
      const Origin origin = before.origin == Origin::numpy_data ? before.origin : Origin::malloc;
      if (size <= kLongestMoved) block = serve({size, origin, site});
      if (block == nullptr) block = Malloc::original(size);
      if (block == nullptr) return nullptr;
      std::memcpy(block, old, std::min(size, before.span.size()));
    }
    release(old);
    return block;
  }
};

struct ReallocArray : StandsFor<ReallocArray, void*(void*, size_t, size_t)> {
  static void* hook(void* old, size_t count, size_t size) {
    size_t total = 0;
    if (__builtin_mul_overflow(count, size, &total)) return original(nullptr, count, size);
    return Realloc::resize(old, total, __builtin_return_address(0));
  }
};

// The copy is the caller's own, though libc would allocate it.
struct Strdup : StandsFor<Strdup, char*(const char*)> {
  static char* hook(const char* string) {
    const size_t size = std::strlen(string) + 1;
    void* block = serve({size, Origin::malloc, __builtin_return_address(0)});
    return block != nullptr ? static_cast<char*>(std::memcpy(block, string, size))
                            : original(string);
  }
};

struct UsableSize : StandsFor<UsableSize, size_t(void*)> {
  static size_t hook(void* block) {
    return owns(block) ? find(uintptr_t(block)).value_or(Block()).span.size() : original(block);
  }
};

// free, and every form of operator delete.
template <int kForm, typename... Rest>
struct Free : StandsFor<Free<kForm, Rest...>, void(void*, Rest...)> {
  static void hook(void* block, Rest... rest) {
    owns(block) ? release(block) : Free::original(block, rest...);
  }
};

using Nothrow = const std::nothrow_t&;
using Alignment = std::align_val_t;

size_t alignment_among() { return 0; }
size_t alignment_among(Nothrow) { return 0; }
size_t alignment_among(Alignment alignment, Nothrow = std::nothrow) { return size_t(alignment); }

template <int kForm, typename... Rest>
struct New : StandsFor<New<kForm, Rest...>, void*(size_t, Rest...)> {
  static void* hook(size_t size, Rest... rest) {
    void* block =
        serve({size, Origin::cxx_new, __builtin_return_address(0), alignment_among(rest...)});
    if (block != nullptr || !refuses(size))
      return block != nullptr ? block : New::original(size, rest...);
    if constexpr (!(std::is_same_v<Rest, Nothrow> || ...)) throw std::bad_alloc();
    return nullptr;
  }
};

// Functions that only work together: all of them are replaced, or none.
class Family {
 public:
  template <typename Hook>
  void add(std::string_view symbol) {
    Hook::original = reinterpret_cast<decltype(Hook::original)>(shared_definition(symbol));
    is_whole_ = is_whole_ && Hook::original != nullptr;
    redirections_.push_back(redirect(symbol, Hook::hook));
  }
  bool replace() const {
    if (is_whole_) replace_definitions(redirections_);
    return is_whole_;
  }

 private:
  std::vector<Redirection> redirections_;
  bool is_whole_ = true;
};

bool replace_c_allocator() {
  Family c;
  c.add<Free<0>>("free");
  c.add<Malloc>("malloc");
  c.add<Calloc>("calloc");
  c.add<Realloc>("realloc");
  c.add<ReallocArray>("reallocarray");
  c.add<Strdup>("strdup");
  c.add<UsableSize>("malloc_usable_size");
  c.add<Memalign<0>>("memalign");
  c.add<Memalign<1>>("aligned_alloc");
  c.add<PosixMemalign>("posix_memalign");
  return c.replace();
}

// A program with operators of its own is left to them. They end in malloc and free.
void replace_cxx_allocator() {
  constexpr int kObject = 1;
  constexpr int kArray = 2;
  Family cxx;
  cxx.add<Free<kObject>>("_ZdlPv");
  cxx.add<Free<kObject, size_t>>("_ZdlPvm");
  cxx.add<Free<kObject, Nothrow>>("_ZdlPvRKSt9nothrow_t");
  cxx.add<Free<kObject, Alignment>>("_ZdlPvSt11align_val_t");
  cxx.add<Free<kObject, size_t, Alignment>>("_ZdlPvmSt11align_val_t");
  cxx.add<Free<kObject, Alignment, Nothrow>>("_ZdlPvSt11align_val_tRKSt9nothrow_t");
  cxx.add<Free<kArray>>("_ZdaPv");
  cxx.add<Free<kArray, size_t>>("_ZdaPvm");
  cxx.add<Free<kArray, Nothrow>>("_ZdaPvRKSt9nothrow_t");
  cxx.add<Free<kArray, Alignment>>("_ZdaPvSt11align_val_t");
  cxx.add<Free<kArray, size_t, Alignment>>("_ZdaPvmSt11align_val_t");
  cxx.add<Free<kArray, Alignment, Nothrow>>("_ZdaPvSt11align_val_tRKSt9nothrow_t");
  cxx.add<New<kObject>>("_Znwm");
  cxx.add<New<kObject, Nothrow>>("_ZnwmRKSt9nothrow_t");
  cxx.add<New<kObject, Alignment>>("_ZnwmSt11align_val_t");
  cxx.add<New<kObject, Alignment, Nothrow>>("_ZnwmSt11align_val_tRKSt9nothrow_t");
  cxx.add<New<kArray>>("_Znam");
  cxx.add<New<kArray, Nothrow>>("_ZnamRKSt9nothrow_t");
  cxx.add<New<kArray, Alignment>>("_ZnamSt11align_val_t");
  cxx.add<New<kArray, Alignment, Nothrow>>("_ZnamSt11align_val_tRKSt9nothrow_t");
  cxx.replace();
}

}  // namespace

bool intercept_allocators() {
  static const bool is_intercepted = [] {
    if (!replace_c_allocator()) return false;
    replace_cxx_allocator();
    return true;
  }();
  return is_intercepted;
}

}  // namespace tensorsan::guarded_heap
