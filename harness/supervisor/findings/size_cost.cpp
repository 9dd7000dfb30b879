#include "supervisor/findings/size_cost.hpp"

#include <algorithm>

#include "core/messages/checks.hpp"
#include "core/program/descriptor.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

// The last words of C++, the sanitizers, libc, XLA and Rust when they are refused memory.
constexpr std::string_view kOutOfMemoryMessages[] = {
    "bad_alloc",          "out of memory",          "failed to allocate",
    "allocation size",    "Cannot allocate memory", "Resource temporarily unavailable",
    "RESOURCE_EXHAUSTED", "pthread_create",         "memory allocation of"};

}  // namespace

bool is_cost_of_size(const Failure& failure) {
  const Signature& signature = failure.signature;
  if (!contains(signature.traits, kHugeTrait)) return false;
  if (check_named(signature.check).is_usual_when_huge) return true;
  if (failure.kind != Kind::crash) return false;
  // A library that uses the null pointer at a large offset crashes without a word.
  if (failure.log.find(kCapRefusedLine) != std::string::npos) return true;
  return std::ranges::any_of(
      kOutOfMemoryMessages, [&](auto sign) { return failure.log.find(sign) != std::string::npos; });
}

}  // namespace tensorsan
