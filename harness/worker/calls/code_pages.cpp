#include "worker/calls/code_pages.hpp"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <span>
#include <string_view>

#include "worker/memory/guarded_heap/callers.hpp"
#include "worker/memory/guarded_memory.hpp"

namespace tensorsan::calls {
namespace {

constexpr size_t kMostPages = 1 << 14;

std::vector<Span> segments;
std::vector<uint64_t> executed;
std::atomic<size_t> executed_count = 0;

void allow(Span pages, int access) {
  mprotect(reinterpret_cast<void*>(pages.begin), pages.size(), access);
}

int add_segments(dl_phdr_info* object, size_t, void*) {
  // The program itself and the kernel's own library have no path.
  if (std::string_view(object->dlpi_name).find('/') == std::string_view::npos) return 0;
  for (const Elf64_Phdr& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const uintptr_t begin = object->dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_LOAD && segment.p_flags == (PF_R | PF_X) &&
        guarded_heap::caller_at(reinterpret_cast<void*>(begin)) != guarded_heap::Caller::runtime)
      segments.push_back({begin - begin % getpagesize(), begin + segment.p_memsz});
  }
  return 0;
}

void on_code_page_entered(int signal, siginfo_t* info, void*) {
  const auto address = uintptr_t(info->si_addr);
  const size_t index = executed_count++;
  const auto holds_it = [&](const Span& code) { return code.contains({address, address + 1}); };
  // Any other fault is a crash, which the search will meet for itself.
  if (index >= kMostPages || std::ranges::none_of(segments, holds_it)) _exit(signal);
  executed[index] = address - address % getpagesize();
  allow({executed[index], executed[index] + 1}, PROT_READ | PROT_EXEC);
}

}  // namespace

std::vector<uint64_t> code_pages_of(const std::function<void()>& action) {
  segments.clear();
  dl_iterate_phdr(add_segments, nullptr);
  executed.resize(kMostPages);
  executed_count = 0;
  struct sigaction handler = {};
  handler.sa_sigaction = on_code_page_entered;
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &handler, nullptr);
  for (const Span& code : segments) allow(code, PROT_READ);
  action();
  for (const Span& code : segments) allow(code, PROT_READ | PROT_EXEC);
  return {executed.begin(), executed.begin() + int64_t(executed_count)};
}

}  // namespace tensorsan::calls
