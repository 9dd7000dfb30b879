#include "supervisor/symbols.hpp"

#include <algorithm>
#include <map>

#include "supervisor/process.hpp"
#include "support/format.hpp"
#include "support/strings.hpp"

namespace tensorsan {
namespace {

constexpr size_t kFramesKept = 8;
constexpr std::string_view kPlumbing[] = {"libclang_rt.",        "libasan.", "libtsan.",
                                          "libtensorsan_worker", "libc.so",  "libgcc_s",
                                          "libstdc++",           "?"};

bool is_plumbing(const Frame& frame) {
  const std::string name = std::filesystem::path(frame.module).filename();
  return std::ranges::any_of(kPlumbing, [&](auto prefix) { return name.starts_with(prefix); });
}

void name_frames(const std::string& tool, const std::string& module,
                 std::span<Frame* const> frames) {
  std::vector<std::string> command = {tool, "-C", "-f", "-e", module};
  if (tool.ends_with("llvm-symbolizer"))
    command.insert(command.end(), {"--output-style=GNU", "--no-inlines"});
  for (const Frame* frame : frames) command.push_back(text("0x{:x}", frame->offset));
  const std::string output = output_of(command);
  const auto lines = split(trim(output), "\n");
  if (lines.size() != 2 * frames.size()) return;
  for (size_t i = 0; i < frames.size(); ++i) {
    const std::string_view source = lines[2 * i + 1];
    if (lines[2 * i] != "??") frames[i]->function = printable(lines[2 * i]);
    if (!source.starts_with("??") && !source.ends_with(":0") && !source.ends_with(":?")) {
      frames[i]->source = printable(source.substr(0, source.find(" (discriminator")));
    }
  }
}

}  // namespace

void symbolize(Failure& failure) {
  std::map<std::string, std::vector<Frame*>> by_module;
  for (Place& place : failure.places) {
    std::erase_if(place.stack, is_plumbing);
    place.stack.resize(std::min(place.stack.size(), kFramesKept));
    for (Frame& frame : place.stack) by_module[frame.module].push_back(&frame);
  }
  const std::string tool = symbolizer();
  if (tool.empty()) return;
  for (const auto& [module, frames] : by_module) name_frames(tool, module, frames);
}

}  // namespace tensorsan
