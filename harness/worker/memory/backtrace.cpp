#include "worker/memory/backtrace.hpp"

#include <dlfcn.h>
#include <unwind.h>

#include <cstdio>

#include "core/support/files.hpp"

namespace tensorsan {
namespace {

struct Origin {
  const char* module = "?";
  uintptr_t offset = 0;
};

Origin origin_of(uintptr_t address) {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(address), &info) == 0) return {"?", address};
  return {info.dli_fname, address - reinterpret_cast<uintptr_t>(info.dli_fbase)};
}

}  // namespace

Backtrace Backtrace::capture() {
  Backtrace trace{};
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* target) {
        auto& filling = *static_cast<Backtrace*>(target);
        int exact = 0;
        const uintptr_t address = _Unwind_GetIPInfo(context, &exact);
        if (address != 0) filling.addresses[filling.depth++] = address - (exact != 0 ? 0 : 1);
        return filling.depth == int(filling.addresses.size()) ? _URC_END_OF_STACK : _URC_NO_REASON;
      },
      &trace);
  return trace;
}

std::vector<Frame> Backtrace::frames() const {
  std::vector<Frame> stack;
  for (int i = 0; i < depth; ++i) {
    const Origin origin = origin_of(addresses[i]);
    stack.push_back({origin.module, origin.offset});
  }
  return stack;
}

void Backtrace::print(int descriptor) const {
  std::array<char, 1024> line{};
  for (int i = 0; i < depth; ++i) {
    const Origin origin = origin_of(addresses[i]);
    std::snprintf(line.data(), line.size(), "    #%d (%s+0x%zx)\n", i, origin.module,
                  origin.offset);
    write_all(descriptor, line.data());
  }
}

}  // namespace tensorsan
