#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "core/messages/failure.hpp"
#include "supervisor/findings/cause.hpp"

namespace tensorsan {

// What is known of one failure when it is looked up.
struct Observation {
  const Signature& signature;
  const Cause& cause;
  std::string_view kernels = {};  // The kernel family in use.
};

// One way in which a known bug was confirmed to show. An empty list or access rules nothing out.
struct Pattern {
  std::vector<std::string> checks;  // One of these,
  std::vector<std::string> sites;   // at one of these; "a b" stands for both,
  std::vector<std::string> needs;   // with all of these conditions; "a|b" stands for either.
  Access access = Access::unknown;
  std::vector<std::string> functions;  // Globs. A stripped library is matched without them.
  std::vector<std::string> kernels;

  bool matches(const Observation& observed) const;
};

// An upstream bug that was confirmed without tensorsan.
struct KnownBug {
  std::string name;
  std::string title;
  std::string library;
  std::string from;   // The first version that it is known in.
  std::string until;  // The first version that the entry no longer covers.
  std::string link;
  std::vector<Pattern> patterns;
  std::string avoid = {};  // What a program can do about it, if anything.
  std::string id = {};     // Of all its findings.

  bool shows_as(const Observation& observed) const;
  // Of its minimal program. A bug that no machine at hand could show has no such file.
  std::filesystem::path program_path() const;
  bool affects(const std::map<std::string, std::string>& versions) const;
};

// Throws if an entry is malformed.
std::vector<KnownBug> parse_known_bugs(const std::string& json);
const std::vector<KnownBug>& known_bugs();

// The listed bug that shows in this way, preferably one that these versions have; or null.
const KnownBug* match_known_bug(const Observation& observed,
                                const std::map<std::string, std::string>& versions);
// The same for a failure that has no program, as in a hunt.
const KnownBug* match_known_bug(const Signature& signature,
                                const std::map<std::string, std::string>& versions);

// Compares the leading numbers of versions such as "2.14.1+cpu".
bool is_older(std::string_view version, std::string_view other);

}  // namespace tensorsan
