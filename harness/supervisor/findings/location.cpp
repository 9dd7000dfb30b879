#include "supervisor/findings/location.hpp"

#include <algorithm>
#include <filesystem>

#include "core/support/strings.hpp"
#include "supervisor/processes/elf_file.hpp"
#include "supervisor/processes/symbols.hpp"

namespace tensorsan {
namespace {

// Every call passes through these, so they say nothing about whose fault it is.
constexpr std::string_view kCarrierModules[] = {"python",          "python3",        "libpython3",
                                                "libffi",          "_ctypes",        "ld",
                                                "libtorch_bridge", "pybind11_bridge"};
// Inlined or not as the optimiser sees fit.
constexpr std::string_view kLibraryTemplates[] = {"std::", "__gnu_cxx::", "core::", "Py_", "_Py_"};

std::string module_name(const Frame& frame) {
  const std::string file = std::filesystem::path(frame.module).filename();
  return file.substr(0, file.find_first_of(".-"));
}

bool runs_python_code(const Frame& frame) {
  return contains(kCarrierModules, module_name(frame)) &&
         function_at(frame.module, frame.offset).name.starts_with("_PyEval_EvalFrame");
}

bool is_tested(const Frame& frame) {
  if (is_script_line(frame) || is_plumbing(frame) ||
      contains(kCarrierModules, module_name(frame))) {
    return false;
  }
  const std::string function = function_at(frame.module, frame.offset).name;
  return std::ranges::none_of(kLibraryTemplates,
                              [&](auto prefix) { return function.starts_with(prefix); });
}

}  // namespace

std::vector<Frame> tested_frames(const std::vector<Frame>& stack, size_t most) {
  std::vector<Frame> frames;
  for (const Frame& frame : stack) {
    if (frames.size() == most || runs_python_code(frame)) break;
    if (is_tested(frame)) frames.push_back(frame);
  }
  return frames;
}

std::vector<Frame> faulting_frames(const Failure& failure, size_t most) {
  const auto used = std::ranges::find(failure.places, Role::used, &Place::role);
  return used == failure.places.end() ? std::vector<Frame>() : tested_frames(used->stack, most);
}

Location location_of(const Frame& frame) {
  return {module_name(frame), function_at(frame.module, frame.offset).name};
}

Location fault_location(const Failure& failure) {
  const std::vector<Frame> frames = faulting_frames(failure, 1);
  return frames.empty() ? Location() : location_of(frames[0]);
}

}  // namespace tensorsan
