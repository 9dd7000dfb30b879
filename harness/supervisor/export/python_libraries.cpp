// What a Python script says about the libraries that it uses.
#include <algorithm>

#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/export/python_speller.hpp"

namespace tensorsan::exporting {
namespace {

// The adapter file itself; the helpers supply the few names that it imports from us.
Lines inlined_adapter(const std::string& path, const std::string& variable) {
  const std::string source = read_file(path, kMaxProgramBytes);
  Lines lines;
  std::string_view type;
  for (const std::string_view line : split(source, "\n")) {
    if (line.starts_with("class ") && line.ends_with("(Adapter):")) type = split(line, " (")[1];
    const bool imports_ours = line.starts_with("from tensorsan import ") && !line.ends_with('(');
    if (imports_ours || line.starts_with("from __future__")) continue;
    if (line.find("import tensorsan") != line.npos || line.find("from tensorsan") != line.npos) {
      throw Unsupported{"its adapter file uses tensorsan's own modules"};
    }
    lines.emplace_back(line);
  }
  if (type.empty()) throw Unsupported{"its adapter inherits its methods from tensorsan"};
  append(lines, {"", text("{} = {}()", variable, type)});
  return lines;
}

}  // namespace

Lines PythonSpeller::libraries() const {
  Lines lines;
  for (const std::string& runtime : story_.finding.program.runtimes()) {
    const Value value = {kNoHandle, Sort::tensor, runtime};
    const std::string spoken = dialect(value);
    if (spoken == "module") lines.push_back("import " + runtime);
    if (spoken == "jax") lines.emplace_back(R"(jax.config.update("jax_enable_x64", True))");
    if (spoken == "adapter") {
      append(lines, inlined_adapter(story_.environment.loaded.at(runtime), module(value)));
    }
  }
  return lines;
}

Lines PythonSpeller::remarks() const {
  const auto runtimes = story_.finding.program.runtimes();
  Lines lines;
  if (contains(runtimes, "native")) {
    lines.emplace_back("NumPy arrays stand in for tensorsan's own C++ producer and consumer.");
  }
  if (contains(runtimes, "libtorch")) {
    lines.emplace_back("tensorsan called libtorch from C++; the script calls it through `torch`.");
  }
  if (contains(runtimes, "pybind11")) {
    lines.emplace_back("NumPy stands in for an extension written with pybind11.");
  }
  if (story_.finding.program.fails_allocations()) {
    lines.emplace_back(
        "tensorsan also fails allocations in C and C++; a script can fail only Python's.");
  }
  return lines;
}

}  // namespace tensorsan::exporting
