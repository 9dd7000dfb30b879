#pragma once

#include "supervisor/cli/recorder.hpp"

// The searches that `run`, `check` and `fuzz` each make one of, and `gate` and `soak` several.
namespace tensorsan {

using Searcher = void(const Options&, Recorder&);
Searcher search_scenarios, check_library, fuzz_subject;

// A whole command of one search.
Status record(const Options& options, Searcher* search);

struct Part {
  std::string name;
  Searcher* search;
  Options options;
};

// Those that `--check`, `--scenario`, `--with` and `--fuzz` name; all scenarios if they name none.
std::vector<Part> parts_of(const Options& options);

}  // namespace tensorsan
