#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/calls/recording.hpp"

// How a program differs from the recording that it replays.
namespace tensorsan::calls {

enum class Aspect {
  strides,  // Any layout that only moves the elements.
  alignment,
  byte_order,
  conjugation,
  dlpack,
  read_only,
  size,
  type,
  elements,
  integer,
  aliasing,
  lifetime,
  repetition,
  threads,
  example  // No change, but a doubt that the recorded call itself is valid.
};
inline constexpr std::array<std::string_view, 15> kAspectNames = {
    "strides",   "alignment", "byte-order", "conjugation", "dlpack",
    "read-only", "size",      "type",       "elements",    "integer",
    "aliasing",  "lifetime",  "repetition", "threads",     "example"};

struct Change {
  Aspect aspect;
  std::string_view trait;  // Such as "transposed" or "empty", in storage that lasts.
  int step;
  // The callee may count on its caller never to do this.
  bool is_invalid = false;
};

std::vector<Change> changes_in(const Program& program, const Recording& recording);
// Such as "`weights` is transposed".
std::string describe(const Change& change, const Program& program, const Recording& recording);

// Whether correct code may need far more time, or memory, than it did for the example.
bool may_take_long(const Change& change);
bool may_take_much_memory(const Change& change);
bool has_aspect(const std::vector<Change>& changes, Aspect aspect);
// Those of the changes, and the side of the guard pages.
std::set<std::string> traits_of(const Program& program, const std::vector<Change>& changes);
inline constexpr std::string_view kRaisesTrait = "raises";
inline constexpr std::string_view kAfterRaisingTrait = "after-raising";
inline constexpr std::string_view kGuardAfterTrait = "guard-after";
inline constexpr std::string_view kGuardBeforeTrait = "guard-before";
inline constexpr std::string_view kInvalidArgumentsTrait = "invalid-arguments";

// The check of a worker that the search ended because a varied call took too long.
inline constexpr const char* kTooSlowCheck = "too-slow";
inline constexpr const char* kUninitialisedCheck = "uninitialised-result";
inline constexpr const char* kOverwrittenCheck = "result-overwritten";
// Follows a function's name in the key of its tally.
inline constexpr std::string_view kTallySuffix = ":call";

// The integers that a `call` step passes.
Shape integers_of(const Step& call, const RecordedCall& recorded);

}  // namespace tensorsan::calls
