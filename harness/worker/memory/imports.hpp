#pragma once

#include <cstdint>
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

// Whether a segment of the program or of a library holds it. Far quicker than dladdr.
bool is_in_loaded_file(uintptr_t address);

// The function that the loader binds `symbol` to. Null if there is none, or if the program itself
// defines it, since the program's own calls then go through no table.
// With `library`, a part of a path, the definition is that library's.
void* shared_definition(std::string_view symbol, std::string_view library = {});

// Makes every use of these shared definitions lead to the replacement: those that are bound
// already, in any library, and those that the loader or dlsym will look up later.
void replace_definitions(std::span<const Redirection> redirections, std::string_view definer = {});

}  // namespace tensorsan
