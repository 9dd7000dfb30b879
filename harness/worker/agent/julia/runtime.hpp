#pragma once

#include <vector>

#include "worker/agent/julia/julia.hpp"
#include "worker/memory/imports.hpp"

// What the files that watch Julia share.
namespace tensorsan::hunt::julia {

inline constexpr std::string_view kRuntimeLibrary = "/libjulia-internal";

// Null if Julia has no such symbol. Most of its functions have an `i` before their name.
void* find_symbol(const char* name);
template <typename Symbol>
Symbol* find(const char* name) {
  return reinterpret_cast<Symbol*>(find_symbol(name));
}

// Makes Julia's compiled code call `hook` for this function of the runtime, if it has one.
template <typename Function>
void stand_in(const char* symbol, Function* hook, Function*& original) {
  auto* const defined = reinterpret_cast<Function*>(shared_definition(symbol, kRuntimeLibrary));
  if (defined == nullptr) return;
  original = defined;
  replace_definitions(std::array{redirect(symbol, hook)}, kRuntimeLibrary);
}

// In a process that precompiles a package, whose objects go into a file.
bool is_precompiling();

void watch_collections();
void guard_arrays(int minor_version);

}  // namespace tensorsan::hunt::julia
