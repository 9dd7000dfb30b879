#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/program/dtype.hpp"
#include "core/program/operation.hpp"

namespace tensorsan {

// Format 2 added recordings. A program without one is still written as format 1.
inline constexpr int kFormatVersion = 2;
inline constexpr size_t kMaxProgramBytes = size_t{1} << 20;
inline constexpr size_t kMaxLineBytes = 4096;
inline constexpr size_t kMaxSteps = 4096;
inline constexpr int kMaxHandle = 9999;
inline constexpr int kMaxRank = 64;
inline constexpr int64_t kMaxElements = 65536;
inline constexpr int64_t kMaxInputElements = int64_t{1} << 20;  // For the arguments of a `call`.
inline constexpr int kMaxPoint = 1000000;
inline constexpr int kMaxRepeats = 1000000;

inline constexpr int kNoHandle = -1;
inline constexpr int kEveryAllocation = -1;

using Shape = std::vector<int64_t>;
int64_t element_count(const Shape& shape);
// With 0 taken as 1. Limits apply to this, since an empty tensor's other sides still set its
// strides.
int64_t count_if_filled(Shape shape);

enum class Thread { main, python1, python2, native1, native2, autograd };
inline constexpr std::array<std::string_view, 6> kThreadNames = {"main",    "python1", "python2",
                                                                 "native1", "native2", "autograd"};

// At a step's `point`th switch point, `thread` runs next. Point 0 lies before the step.
struct Switch {
  int point;
  Thread thread;
  bool operator==(const Switch&) const = default;
};

struct Step {
  explicit Step(const Operation& chosen);
  explicit Step(Op id) : Step(operation_of(id)) {}

  const Operation* operation;
  int result = kNoHandle;
  std::vector<int> operands;
  std::string runtime;
  Shape shape;
  Shape strides;                   // One for each axis, or none for row-major.
  std::vector<int64_t> arguments;  // One for each of the operation's parameters.
  Shape integers;                  // What a `call` passes, or none for what was recorded.

  int body_of = kNoHandle;  // The callback that runs this step, instead of the program.
  Thread thread = Thread::main;
  std::vector<Switch> switches;
  int collect_at = 0;       // Collect at this one of the step's points where that could happen.
  int fail_allocation = 0;  // Fail this one of the step's allocations, or kEveryAllocation.

  Op op() const { return operation->id; }
  bool is(Op id) const { return op() == id; }
  std::string_view name() const { return operation->name; }
  int64_t number(std::string_view parameter) const;
  std::string_view word(std::string_view parameter) const;
  bool is_on(std::string_view parameter) const { return number(parameter) != 0; }
  const DType& dtype() const { return all_dtypes()[number("dtype")]; }
  Step& set(std::string_view parameter, int64_t value);
  Step& set(std::string_view parameter, std::string_view word);

  template <ParameterChoice Enum>
  Enum get() const {
    return Enum(number(kSpelling<Enum>.parameter));
  }
  template <ParameterChoice Enum>
  Step& set(Enum value) {
    return set(kSpelling<Enum>.parameter, int64_t(value));
  }

  bool operator==(const Step&) const = default;
};

enum class Scheduler { replay, random, pct, free };
inline constexpr std::array<std::string_view, 4> kSchedulerNames = {"replay", "random", "pct",
                                                                    "free"};

struct Schedule {
  Scheduler scheduler = Scheduler::replay;
  uint64_t seed = 0;
  int depth = 0;
  bool operator==(const Schedule&) const = default;
};

enum class Sanitizer { address, thread, none };
inline constexpr std::array<std::string_view, 3> kSanitizerNames = {"address", "thread", "none"};

struct Program {
  std::vector<std::string> libraries;  // What to load beside the built-in runtimes.
  std::optional<Sanitizer> sanitizer;  // The one that it was found under.
  Schedule schedule;
  std::vector<Step> steps;
  std::string blas = {};       // The library behind the `blas` back end.
  std::string kernels = {};    // The CPU kernel family for `multiply` steps.
  int repeats = 1;             // How often it runs in one process, unless it fails sooner.
  std::string recording = {};  // The id of the recording that its `call` steps replay.
  // The recording itself. The inputs of a search leave it out, since their worker has it.
  std::string recording_json = {};

  bool is_threaded() const;
  bool fails_allocations() const;
  int handle_count() const;
  std::vector<std::string> runtimes() const;
  std::vector<std::string> backends() const;  // Those of its `multiply` steps.
  bool operator==(const Program&) const = default;
};

template <typename Enum, size_t N>
std::optional<Enum> find_name(const std::array<std::string_view, N>& names, std::string_view name) {
  for (size_t i = 0; i < N; ++i) {
    if (names[i] == name) return Enum(i);
  }
  return std::nullopt;
}

}  // namespace tensorsan
