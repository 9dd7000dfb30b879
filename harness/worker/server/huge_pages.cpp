#include "worker/server/huge_pages.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "core/support/files.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

constexpr int kCollapseAdvice = 25;  // MADV_COLLAPSE, which older headers lack.
constexpr uintptr_t kHugePage = uintptr_t{1} << 21;
constexpr uintptr_t kSmallPage = uintptr_t{1} << 12;
// Anything longer is address space that was only reserved, such as a sanitizer's shadow.
constexpr uintptr_t kLongestHeapMapping = uintptr_t{1} << 30;

// Filling a sparse stretch would only waste memory.
bool is_mostly_resident(void* start) {
  std::array<unsigned char, kHugePage / kSmallPage> pages{};
  if (mincore(start, kHugePage, pages.data()) != 0) return false;
  const auto resident = std::ranges::count_if(pages, [](int page) { return (page & 1) != 0; });
  return resident > std::ssize(pages) / 2;
}

}  // namespace

void move_heap_to_huge_pages() {
  const std::string maps = read_file_or_nothing("/proc/self/maps");
  for (const std::string_view line : split(maps, "\n")) {
    // The range, the access, the offset, the device and the inode. Only an anonymous mapping has no
    // name after those.
    const auto fields = words_of(line);
    if (fields.size() != 5 || fields[1] != "rw-p") continue;
    const auto range = split(fields[0], "-");
    const uintptr_t begin = parse_number<uintptr_t>(range.front(), 16).value_or(0);
    const uintptr_t end = parse_number<uintptr_t>(range.back(), 16).value_or(0);
    if (end - begin > kLongestHeapMapping) continue;
    for (uintptr_t at = (begin + kHugePage - 1) & -kHugePage; at + kHugePage <= end;
         at += kHugePage) {
      auto* start = reinterpret_cast<void*>(at);
      if (is_mostly_resident(start)) madvise(start, kHugePage, kCollapseAdvice);
    }
  }
}

}  // namespace tensorsan
