#include "worker/memory/imports.hpp"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

namespace tensorsan {
namespace {

#if defined(__aarch64__)
constexpr uint32_t kCallSlot = R_AARCH64_JUMP_SLOT;
constexpr uint32_t kAddressSlot = R_AARCH64_GLOB_DAT;
#else
constexpr uint32_t kCallSlot = R_X86_64_JUMP_SLOT;
constexpr uint32_t kAddressSlot = R_X86_64_GLOB_DAT;
#endif

uintptr_t dynamic_entry(const dl_phdr_info& library, Elf64_Sxword tag) {
  for (const Elf64_Phdr& segment : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    const auto* entry = reinterpret_cast<const Elf64_Dyn*>(library.dlpi_addr + segment.p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
  }
  return 0;
}

// glibc has relocated these entries, unless the dynamic section is read-only.
template <typename T>
const T* table(const dl_phdr_info& library, Elf64_Sxword tag) {
  const uintptr_t value = dynamic_entry(library, tag);
  return reinterpret_cast<const T*>(value < library.dlpi_addr ? value + library.dlpi_addr : value);
}

void redirect_in(const dl_phdr_info& library, std::span<const Redirection> redirections) {
  const auto* symbols = table<Elf64_Sym>(library, DT_SYMTAB);
  const auto* names = table<char>(library, DT_STRTAB);
  const uintptr_t page = sysconf(_SC_PAGESIZE);
  for (const auto& [start, size] : {std::pair(DT_RELA, DT_RELASZ), {DT_JMPREL, DT_PLTRELSZ}}) {
    const std::span relocations(table<Elf64_Rela>(library, start),
                                dynamic_entry(library, size) / sizeof(Elf64_Rela));
    for (const Elf64_Rela& relocation : relocations) {
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      if (type != kCallSlot && type != kAddressSlot) continue;
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (symbol.st_shndx != SHN_UNDEF) continue;
      const auto found = std::ranges::find(redirections, std::string_view(names + symbol.st_name),
                                           &Redirection::symbol);
      if (found == redirections.end()) continue;
      const uintptr_t slot = library.dlpi_addr + relocation.r_offset;
      if (mprotect(reinterpret_cast<void*>(slot / page * page), page, PROT_READ | PROT_WRITE) ==
          0) {
        *reinterpret_cast<void**>(slot) = found->replacement;
      }
    }
  }
}

}  // namespace

void redirect_imports(std::span<const Redirection> redirections,
                      const std::function<bool(std::string_view path)>& chosen) {
  std::vector<dl_phdr_info> libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* list) {
        static_cast<std::vector<dl_phdr_info>*>(list)->push_back(*library);
        return 0;
      },
      &libraries);
  for (const dl_phdr_info& library : libraries) {
    if (chosen(library.dlpi_name)) redirect_in(library, redirections);
  }
}

}  // namespace tensorsan
