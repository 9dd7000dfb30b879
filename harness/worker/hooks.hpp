#pragma once

#include <set>
#include <string>

namespace tensorsan {

std::set<std::string> loaded_libraries();

// Gives switch points and allocation failures to the libraries loaded since `already_loaded`, and
// makes Python's allocator check that its callers hold the GIL.
void install_hooks(const std::set<std::string>& already_loaded);

}  // namespace tensorsan
