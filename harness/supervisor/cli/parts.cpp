#include "supervisor/cli/parts.hpp"

#include "core/support/format.hpp"

namespace tensorsan {

Status record(const Options& options, Searcher* search) {
  Recorder recorder(options);
  recorder.print_seed();
  search(options, recorder);
  return recorder.finish();
}

std::vector<Part> parts_of(const Options& options) {
  std::vector<Part> parts;
  const auto add = [&](std::string name, Searcher* search,
                       std::vector<std::string> operands) -> Options& {
    Options& own = parts.emplace_back(Part{std::move(name), search, options}).options;
    own.operands = std::move(operands);
    own.scenarios.clear();
    own.blas.clear();
    return own;
  };
  for (const std::string& library : options.checked)
    add("check " + library, check_library, {library});
  const bool names_nothing =
      options.checked.empty() && options.fuzzed.empty() && options.blas.empty();
  if (names_nothing || !options.scenarios.empty() || !options.libraries.empty()) {
    add(options.scenarios.empty() ? "run" : "run " + join(options.scenarios, " "), search_scenarios,
        options.scenarios);
  }
  for (const std::string& subject : options.fuzzed) {
    if (subject == "dlpack") {
      add("fuzz dlpack", fuzz_subject, {subject}).targets = options.checked;
    } else if (subject != "gemm") {
      add("fuzz gemm " + subject, fuzz_subject, {"gemm"}).targets = {subject};
    } else if (options.blas.empty()) {
      add("fuzz gemm", fuzz_subject, {subject});
    }
  }
  if (!options.blas.empty()) add("fuzz gemm blas", fuzz_subject, {"gemm"}).blas = options.blas;
  return parts;
}

}  // namespace tensorsan
