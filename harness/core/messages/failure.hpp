#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace tensorsan {

enum class Kind {
  use_after_free,
  double_free,
  out_of_bounds,
  leak,
  refcount,
  wrong_value,
  protocol,
  wrong_thread,
  data_race,
  deadlock,
  undefined_behavior,
  crash
};
inline constexpr std::array<std::string_view, 12> kKindNames = {
    "use-after-free", "double-free", "out-of-bounds",      "leak",
    "refcount",       "wrong-value", "protocol",           "wrong-thread",
    "data-race",      "deadlock",    "undefined-behavior", "crash"};

// What the faulting instruction did. Only a signal or a sanitizer can tell.
enum class Access { unknown, read, write, execute };
inline constexpr std::array<std::string_view, 4> kAccessNames = {"", "read", "write", "execute"};

// What a worker knows of a failure: which oracle objected, to whom, and in what circumstances.
// It names everything that was involved, whether or not the failure needs it.
struct Signature {
  std::string check;             // The oracle that objected.
  std::set<std::string> sites;   // "library:action", such as "torch:resize".
  std::set<std::string> traits;  // Circumstances, such as "misaligned".
  // Only in a signature that the search avoids: it then applies to steps that have all of these
  // (see core/values/step_details.hpp). They are no part of the text.
  std::set<std::string> details = {};

  // Whether `other` has the same check, and at least these sites, traits and details.
  bool covers(const Signature& other) const;
  bool covers_step(const Signature& other) const;  // The same, whatever the check.
  // It was measured over many runs of a whole program.
  bool is_drift() const;
  std::vector<std::string> libraries() const;

  // "check [site site] [trait trait]"
  std::string to_text() const;
  static Signature from_text(std::string_view line);

  bool operator==(const Signature&) const = default;
};

struct Frame {
  std::string module;
  uint64_t offset = 0;
  std::string function = {};
  std::string source = {};
};

// What a place is to the memory concerned.
enum class Role { other, made, freed, used, holder };

// One event behind a failure: where memory was made, freed or used, or where a thread waits.
struct Place {
  Place() = default;
  Place(Role its_role, int at = -1, std::vector<Frame> frames = {});
  // From a description or from the stored form, whose role it recognises.
  Place(std::string words, int at = -1, std::vector<Frame> frames = {});
  static Place held_by(int handle);

  std::string what;  // For readers. Code looks at `role` and `holder`.
  int step = -1;
  std::vector<Frame> stack;
  Role role = Role::other;
  int holder = -1;  // The program's handle that still held the memory.
};

struct Failure {
  Kind kind = Kind::crash;
  Signature signature;
  std::string title;
  int step = -1;  // -1: after the last step.
  std::vector<Place> places = {};
  std::string log = {};
  Access access = Access::unknown;
  // If one check has several demands, a word for the one that was not met. Ids depend on it.
  std::string breach = {};
  // For a wrong result of a call: the Python expression for the part that differs, as "result[0]".
  std::string output = {};
};

}  // namespace tensorsan
