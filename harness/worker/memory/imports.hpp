#pragma once

#include <functional>
#include <span>
#include <string_view>

namespace tensorsan {

struct Redirection {
  std::string_view symbol;
  void* replacement;
};

template <typename Function>
Redirection redirect(std::string_view symbol, Function* replacement) {
  return {symbol, reinterpret_cast<void*>(replacement)};
}

// Rewrites the import tables of the loaded libraries that `chosen` accepts. Preloading cannot do
// this job: the sanitizer must come first, and a static CPython's own symbols win over any library.
void redirect_imports(std::span<const Redirection> redirections,
                      const std::function<bool(std::string_view path)>& chosen);

// The function that the loader binds `symbol` to. Null if there is none, or if the program itself
// defines it, since the program's own calls then go through no table.
void* shared_definition(std::string_view symbol);

// Makes every use of these shared definitions lead to the replacement: those that are bound
// already, in any library, and those that the loader or dlsym will look up later.
void replace_definitions(std::span<const Redirection> redirections);

}  // namespace tensorsan
