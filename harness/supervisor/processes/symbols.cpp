#include "supervisor/processes/symbols.hpp"

#include <algorithm>
#include <map>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/processes/elf_file.hpp"
#include "supervisor/processes/process.hpp"

namespace tensorsan {
namespace {

constexpr size_t kFramesKept = 8;
constexpr std::string_view kPlumbing[] = {"libclang_rt.", "libasan.", "libtsan.",  "libtensorsan_",
                                          "libc.so",      "libgcc_s", "libstdc++", "?"};

// A function and its line, as a symbolizer prints them.
struct Naming {
  std::string_view function;
  std::string_view source;

  bool has_line() const {
    return !source.starts_with("??") && !source.ends_with(":0") && !source.ends_with(":?");
  }
  bool is_in_library_header() const {
    constexpr std::string_view kFolders[] = {"/include/c++/", "/usr/include/", "/include/pybind11/",
                                             "/lib/gcc/", "/lib/clang/"};
    return std::ranges::any_of(kFolders,
                               [&](auto part) { return source.find(part) != source.npos; });
  }
};

// For each address: the innermost function, and then those that it was inlined into.
std::vector<std::vector<Naming>> namings_in(std::string_view output) {
  std::vector<std::vector<Naming>> namings;
  const auto lines = split(trim(output), "\n");
  for (size_t at = 0; at < lines.size(); ++at) {
    if (lines[at].starts_with("0x")) {
      namings.emplace_back();
    } else if (!namings.empty() && at + 1 < lines.size()) {
      const std::string_view function = lines[at++];
      namings.back().push_back({function, lines[at].substr(0, lines[at].find(" (discriminator"))});
    }
  }
  return namings;
}

void name_frames(const std::string& tool, const std::string& module,
                 std::span<Frame* const> frames) {
  std::vector<std::string> command = {tool, "-a", "-C", "-f", "-i", "-e", module};
  if (tool.ends_with("llvm-symbolizer")) command.emplace_back("--output-style=GNU");
  for (const Frame* frame : frames) command.push_back(text("0x{:x}", frame->offset));
  const std::string output = output_of(command);
  const auto namings = namings_in(output);
  if (namings.size() != frames.size()) return;
  for (size_t i = 0; i < frames.size(); ++i) {
    if (namings[i].empty()) continue;
    const auto own = std::ranges::find_if_not(namings[i], &Naming::is_in_library_header);
    const Naming& naming = own != namings[i].end() ? *own : namings[i].back();
    if (naming.function != "??") frames[i]->function = printable(naming.function);
    if (naming.has_line())
      frames[i]->source =
          printable(std::filesystem::path(naming.source).lexically_normal().string());
  }
}

}  // namespace

bool is_plumbing(const Frame& frame) {
  const std::string name = std::filesystem::path(frame.module).filename();
  return std::ranges::any_of(kPlumbing, [&](auto prefix) { return name.starts_with(prefix); });
}

std::string source_text(const Frame& frame) {
  const size_t colon = frame.source.rfind(':');
  const std::string path = frame.source.substr(0, colon);
  std::error_code missing;
  if (!std::filesystem::is_regular_file(path, missing)) return {};
  const std::string content = read_file_or_nothing(path);
  const auto lines = split(content, "\n");
  const size_t number = parse_number<size_t>(frame.source.substr(colon + 1)).value_or(0);
  return std::string(number == 0 || number > lines.size() ? "" : trim(lines[number - 1]));
}

void symbolize(Failure& failure, bool with_lines) {
  std::map<std::string, std::vector<Frame*>> by_module;
  for (Place& place : failure.places) {
    std::erase_if(place.stack, is_plumbing);
    const size_t lines = std::ranges::count_if(place.stack, is_script_line);
    place.stack.resize(std::min(place.stack.size(), lines + kFramesKept));
    for (Frame& frame : std::span(place.stack).subspan(lines))
      by_module[frame.module].push_back(&frame);
  }
  const std::string tool = with_lines ? symbolizer() : "";
  for (const auto& [module, frames] : by_module) {
    if (!tool.empty() && may_have_lines(module)) {
      name_frames(tool, module, frames);
      continue;
    }
    // A symbolizer would only be slower to find the names, and a machine may have none.
    for (Frame* frame : frames) frame->function = function_at(module, frame->offset).name;
  }
}

}  // namespace tensorsan
