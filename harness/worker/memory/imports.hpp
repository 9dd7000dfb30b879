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

}  // namespace tensorsan
