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

size_t unwind(std::span<uintptr_t> addresses) {
  std::span<uintptr_t> unfilled = addresses;
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* target) {
        auto& rest = *static_cast<std::span<uintptr_t>*>(target);
        int exact = 0;
        if (const uintptr_t address = _Unwind_GetIPInfo(context, &exact); address != 0) {
          rest.front() = address - (exact != 0 ? 0 : 1);
          rest = rest.subspan(1);
        }
        return rest.empty() ? _URC_END_OF_STACK : _URC_NO_REASON;
      },
      &unfilled);
  return addresses.size() - unfilled.size();
}

Frame frame_at(uintptr_t address) {
  const Origin origin = origin_of(address);
  return {origin.module, origin.offset};
}

Backtrace Backtrace::capture() {
  Backtrace trace{};
  trace.depth = int(unwind(trace.addresses));
  return trace;
}

std::vector<Frame> Backtrace::frames() const {
  std::vector<Frame> stack;
  stack.reserve(depth);
  for (int i = 0; i < depth; ++i) stack.push_back(frame_at(addresses[i]));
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
