#pragma once

#include <memory>

#include "worker/model/runtime.hpp"
#include "worker/runtimes/julia/embedding.hpp"

namespace tensorsan::julia {

struct Installation {
  std::filesystem::path executable;
  std::filesystem::path folder;  // Of host.jl and bridge.jl.
  std::filesystem::path bridge;
};

// Starts Julia, which a process can do once, and gives its version. Throws InputError.
std::unique_ptr<Runtime> make_runtime(const Installation& installation, LookUp look_up,
                                      std::string& version);

// The library that is blamed for what the bridge does. Empty if Julia is not loaded.
const std::string& bridge_name();

}  // namespace tensorsan::julia
