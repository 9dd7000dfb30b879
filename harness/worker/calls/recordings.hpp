#pragma once

#include <string>
#include <vector>

#include "core/calls/recording.hpp"
#include "worker/cpython/python.hpp"

// The recordings that this worker has met, compiled. The caller holds the GIL.
namespace tensorsan::calls {

struct LoadedRecording : Recording {
  // One for each call. It takes the call's arrays, results and integers, and then every object.
  std::vector<py::Ref> functions;
  std::vector<std::string> sites;  // "package:function"
  std::string obstacle;            // Why it cannot run here, such as a module that is gone.
  // Two runs with the same arguments have differed, so its results cannot be compared.
  bool is_random = false;
};

// They last as long as the process. Both throw InputError.
LoadedRecording& load_recording(const std::string& file, uint64_t offset);
// The one that the program carries, or else one that was loaded before.
LoadedRecording& recording_for(const Program& program);

// A name from a module of tensorsan/calls.
py::Ref python_helper(const char* module, std::string_view name);

}  // namespace tensorsan::calls
