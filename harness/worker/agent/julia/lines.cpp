// Julia's frames are kept as native addresses, and named only when there is a failure to report.
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/spin_lock.hpp"
#include "core/support/strings.hpp"
#include "worker/agent/julia/runtime.hpp"

namespace tensorsan::hunt::julia {
namespace {

// Julia can only print what it knows of an address, to stderr.
std::string printed_for(uintptr_t address) {
  static auto* const print = find<void(uintptr_t)>("jl_gdblookup");
  static SpinLock lock;
  const std::scoped_lock locked(lock);
  const Descriptor file(int(syscall(SYS_memfd_create, "stack", 0)));
  const Descriptor original(dup(STDERR_FILENO));
  dup2(file.get(), STDERR_FILENO);
  print(address);
  dup2(original.get(), STDERR_FILENO);
  return read_file_or_nothing(text("/proc/self/fd/{}", file.get()));
}

// Such as "train at /project/loop.jl:12 [inlined]". Julia's own files have relative or stdlib
// paths, and are left out.
void add_lines_in(const std::string& printed, std::vector<Frame>& lines) {
  for (const std::string_view line : split(printed, "\n")) {
    const size_t at = line.find(" at /");
    const auto has = [&](std::string_view part) { return line.find(part) != line.npos; };
    if (at == line.npos || !has(".jl:") || has("/stdlib/")) continue;
    const std::string_view source = line.substr(at + 4);
    lines.push_back({"", 0, std::string(trim(line.substr(0, at))),
                     std::string(source.substr(0, source.find(" [inlined]")))});
  }
}

// Code that was compiled just now is in no file, and a package's is in its precompiled image.
std::optional<uintptr_t> address_in_julia_code(const Frame& frame) {
  if (frame.module == "?") return frame.offset;
  if (frame.module.find("/compiled/") == std::string::npos) return std::nullopt;
  std::pair<const Frame*, std::optional<uintptr_t>> search = {&frame, std::nullopt};
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* opaque) {
        auto& [wanted, address] = *static_cast<decltype(search)*>(opaque);
        if (wanted->module == library->dlpi_name) address = library->dlpi_addr + wanted->offset;
        return 0;
      },
      &search);
  return search.second;
}

std::string_view file_of(const Frame& line) {
  return std::string_view(line.source).substr(0, line.source.rfind(':'));
}

void add_lines_to(Place& place) {
  std::vector<Frame> lines;
  std::vector<Frame> native;
  std::optional<Frame> top_level;
  bool has_julia_code = false;
  for (const Frame& frame : place.stack) {
    const std::string_view module = frame.module;
    if (module.empty() && frame.function == kTopLevel) {
      top_level = frame;
    } else if (module.empty()) {
      lines.push_back(frame);
    } else if (const auto address = address_in_julia_code(frame)) {
      has_julia_code = true;
      add_lines_in(printed_for(*address), lines);
    } else if (!has_julia_code && !module.ends_with("/sys.so") &&
               module.find("/libjulia") == module.npos) {
      native.push_back(frame);
    }
  }
  // A compiled loop outside any function has a frame, whose line is more exact.
  if (top_level && std::ranges::none_of(lines, [&](const Frame& line) {
        return line.function == kTopLevel && file_of(line) == file_of(*top_level);
      })) {
    lines.push_back(*top_level);
  }
  lines.insert(lines.end(), native.begin(), native.end());
  place.stack = lines;
}

}  // namespace

void add_top_level_line(Moment& moment) {
  if (!is_running() || syscall(SYS_gettid) != getpid()) return;
  static const auto* const file = find<const char*>("jl_filename");
  static const auto* const line = find<int>("jl_lineno");
  // The name is a symbol's, and so is never freed.
  if (*file == nullptr || **file != '/') return;
  moment.julia_file = *file;
  moment.julia_line = *line;
}

bool add_lines(std::vector<Place>& places) {
  if (!is_running()) return false;
  for (Place& place : places) add_lines_to(place);
  return true;
}

}  // namespace tensorsan::hunt::julia
