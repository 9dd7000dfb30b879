#pragma once

#include "supervisor/cli/options.hpp"

namespace tensorsan {

// Fills in what the command line left out, from tensorsan.toml or else from [tool.tensorsan] in
// pyproject.toml, in the current folder. Throws InputError.
void apply_settings(Options& options, std::string_view command);

}  // namespace tensorsan
