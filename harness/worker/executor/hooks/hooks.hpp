#pragma once

#include <set>
#include <span>
#include <string>

#include "worker/memory/imports.hpp"
#include "worker/model/collector.hpp"

namespace tensorsan {

std::set<std::string> loaded_libraries();

// Gives switch points and allocation failures to the libraries loaded since `already_loaded`, and
// makes Python's allocator check that its callers hold the GIL.
void install_hooks(const std::set<std::string>& already_loaded);

// Those of the hooks that are on the GIL's functions.
std::span<const Redirection> gil_hooks();
// The collections that are injected into a step will run this collector too.
void also_inject(Collector& collector);

// After a library call: waits for a collection that could not end while the call ran.
void await_injected_collection();

}  // namespace tensorsan
