#include "worker/memory/imports.hpp"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace tensorsan {
namespace {

#if defined(__aarch64__)
constexpr uint32_t kCallSlot = R_AARCH64_JUMP_SLOT;
constexpr uint32_t kAddressSlot = R_AARCH64_GLOB_DAT;
constexpr uint32_t kDataSlot = R_AARCH64_ABS64;
#else
constexpr uint32_t kCallSlot = R_X86_64_JUMP_SLOT;
constexpr uint32_t kAddressSlot = R_X86_64_GLOB_DAT;
constexpr uint32_t kDataSlot = R_X86_64_64;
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

std::vector<dl_phdr_info> loaded_objects() {
  std::vector<dl_phdr_info> libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* list) {
        static_cast<std::vector<dl_phdr_info>*>(list)->push_back(*library);
        return 0;
      },
      &libraries);
  return libraries;
}

// The page stays writable: another thread may be binding a neighbouring slot.
void overwrite(const dl_phdr_info& library, uintptr_t address, uintptr_t value) {
  static const uintptr_t page = sysconf(_SC_PAGESIZE);
  int access = PROT_READ | PROT_WRITE;
  for (const Elf64_Phdr& segment : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
    const bool holds_it = address - library.dlpi_addr - segment.p_vaddr < segment.p_memsz;
    if (segment.p_type == PT_LOAD && holds_it && (segment.p_flags & PF_X) != 0) access |= PROT_EXEC;
  }
  if (mprotect(reinterpret_cast<void*>(address / page * page), page, access) == 0) {
    std::memcpy(reinterpret_cast<void*>(address), &value, sizeof value);
  }
}

// Calls `visit` with the type, the symbol, its name and the address of each slot for a symbol.
template <typename Visit>
void for_each_slot(const dl_phdr_info& library, Visit visit) {
  const auto* symbols = table<Elf64_Sym>(library, DT_SYMTAB);
  const auto* names = table<char>(library, DT_STRTAB);
  for (const auto& [start, size] : {std::pair(DT_RELA, DT_RELASZ), {DT_JMPREL, DT_PLTRELSZ}}) {
    const std::span relocations(table<Elf64_Rela>(library, start),
                                dynamic_entry(library, size) / sizeof(Elf64_Rela));
    for (const Elf64_Rela& relocation : relocations) {
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      if (type != kCallSlot && type != kAddressSlot && type != kDataSlot) continue;
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      visit(type, symbol, names + symbol.st_name, library.dlpi_addr + relocation.r_offset);
    }
  }
}

// Null unless the library defines a function of that name. It is found as the loader finds it.
const Elf64_Sym* function_in(const dl_phdr_info& library, std::string_view name) {
  if (dynamic_entry(library, DT_GNU_HASH) == 0) return nullptr;
  const auto* header = table<uint32_t>(library, DT_GNU_HASH);
  const uint32_t bucket_count = header[0];
  const uint32_t first_hashed = header[1];
  const uint32_t* buckets = header + 4 + header[2] * (sizeof(Elf64_Xword) / sizeof(uint32_t));
  const uint32_t* chains = buckets + bucket_count;
  uint64_t hash = 5381;
  for (const char letter : name) hash = (hash * 33 + uint8_t(letter)) & UINT32_MAX;
  for (uint32_t index = buckets[hash % bucket_count]; index != 0; ++index) {
    const Elf64_Sym& symbol = table<Elf64_Sym>(library, DT_SYMTAB)[index];
    const bool is_function =
        symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC;
    if (is_function && name == table<char>(library, DT_STRTAB) + symbol.st_name) return &symbol;
    if ((chains[index - first_hashed] & 1) != 0) break;
  }
  return nullptr;
}

struct Definition {
  const dl_phdr_info* library = nullptr;
  const Elf64_Sym* symbol = nullptr;
  uintptr_t address = 0;
};

Definition first_definition(const std::vector<dl_phdr_info>& libraries, std::string_view name,
                            std::string_view in_path) {
  for (const dl_phdr_info& library : libraries) {
    if (std::string_view(library.dlpi_name).find(in_path) == in_path.npos) continue;
    const Elf64_Sym* symbol = function_in(library, name);
    if (symbol == nullptr) continue;
    if (&library == &libraries.front()) break;
    return {&library, symbol, library.dlpi_addr + symbol->st_value};
  }
  return {};
}

}  // namespace

void redirect_imports(std::span<const Redirection> redirections,
                      const std::function<bool(std::string_view path)>& chosen) {
  for (const dl_phdr_info& library : loaded_objects()) {
    if (!chosen(library.dlpi_name)) continue;
    for_each_slot(
        library, [&](uint32_t type, const Elf64_Sym& symbol, const char* name, uintptr_t slot) {
          if (type == kDataSlot || symbol.st_shndx != SHN_UNDEF) return;
          const auto found =
              std::ranges::find(redirections, std::string_view(name), &Redirection::symbol);
          if (found != redirections.end()) overwrite(library, slot, uintptr_t(found->replacement));
        });
  }
}

bool is_in_loaded_file(uintptr_t address) {
  const auto holds_it = [](dl_phdr_info* library, size_t, void* wanted) {
    return int(std::ranges::any_of(
        std::span(library->dlpi_phdr, library->dlpi_phnum), [&](const Elf64_Phdr& segment) {
          return segment.p_type == PT_LOAD &&
                 uintptr_t(wanted) - library->dlpi_addr - segment.p_vaddr < segment.p_memsz;
        }));
  };
  return dl_iterate_phdr(holds_it, reinterpret_cast<void*>(address)) != 0;
}

void* shared_definition(std::string_view symbol, std::string_view library) {
  return reinterpret_cast<void*>(first_definition(loaded_objects(), symbol, library).address);
}

void replace_definitions(std::span<const Redirection> redirections, std::string_view definer) {
  const std::vector<dl_phdr_info> libraries = loaded_objects();
  std::vector<uintptr_t> originals;
  for (const Redirection& redirection : redirections) {
    const Definition defined = first_definition(libraries, redirection.symbol, definer);
    originals.push_back(defined.address);
    if (defined.address == 0) continue;
    overwrite(*defined.library, uintptr_t(&defined.symbol->st_value),
              uintptr_t(redirection.replacement) - defined.library->dlpi_addr);
  }
  for (const dl_phdr_info& library : libraries) {
    for_each_slot(library, [&](uint32_t, const Elf64_Sym&, const char* name, uintptr_t slot) {
      uintptr_t bound = 0;
      std::memcpy(&bound, reinterpret_cast<const void*>(slot), sizeof bound);
      for (size_t i = 0; i < originals.size(); ++i) {
        if (bound != 0 && bound == originals[i] && name == redirections[i].symbol) {
          overwrite(library, slot, uintptr_t(redirections[i].replacement));
        }
      }
    });
  }
}

}  // namespace tensorsan
