#include "worker/memory/guarded_heap/callers.hpp"

#include <link.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <string_view>

// Its address tells a CPython that is linked into the program.
extern "C" [[gnu::weak, gnu::visibility("default")]] const char* Py_GetVersion();

namespace tensorsan::guarded_heap {
namespace {

// The GPU driver is among them since it hands its heap blocks to the kernel and to devices.
constexpr std::string_view kRuntimes[] = {
    "/libc.so",    "/ld-linux",     "/libpthread.so", "/libdl.so",         "/libstdc++",
    "/libc++",     "/libgcc_s",     "/libclang_rt.",  "/libasan.",         "/libtsan.",
    "/libpython3", "/lib-dynload/", "/libLLVM",       "/libjulia-codegen", "/libunwind",
    "/libcuda.so", "/libnvidia-",   "/libtensorsan_"};

// Each entry is a site, followed by two bits for its caller.
std::array<std::atomic<uint64_t>, size_t{1} << 14> known_sites;

bool holds(const dl_phdr_info& object, uintptr_t address) {
  return std::ranges::any_of(
      std::span(object.dlpi_phdr, object.dlpi_phnum), [&](const Elf64_Phdr& segment) {
        return segment.p_type == PT_LOAD &&
               address - object.dlpi_addr - segment.p_vaddr < segment.p_memsz;
      });
}

Caller caller_in(const dl_phdr_info& object) {
  const std::string_view path = object.dlpi_name;
  const auto in_path = [&](std::string_view part) { return path.find(part) != path.npos; };
  if (std::ranges::any_of(kRuntimes, in_path) || holds(object, uintptr_t(&Py_GetVersion)))
    return Caller::runtime;
  if (in_path("/libc10.so")) return Caller::torch_core;
  return in_path("/libjulia-internal") ? Caller::julia_core : Caller::library;
}

}  // namespace

Caller caller_at(const void* site) {
  struct Search {
    uintptr_t site;
    Caller caller = Caller::library;
  } search = {uintptr_t(site)};
  auto& entry = known_sites[(search.site * 0x9e3779b97f4a7c15) >> 50];
  if (const uint64_t known = entry.load(std::memory_order_relaxed); known >> 2 == search.site)
    return Caller(known & 3);
  // Not dladdr, which waits while another thread runs a library's constructors.
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* opaque) {
        auto& wanted = *static_cast<Search*>(opaque);
        if (!holds(*object, wanted.site)) return 0;
        wanted.caller = caller_in(*object);
        return 1;
      },
      &search);
  entry.store(search.site << 2 | uint64_t(search.caller), std::memory_order_relaxed);
  return search.caller;
}

}  // namespace tensorsan::guarded_heap
