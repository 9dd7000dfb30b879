#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/messages/failure.hpp"

namespace tensorsan {

// An upstream bug that was confirmed without tensorsan.
struct KnownBug {
  std::string name;
  std::string title;
  std::string library;
  std::string from;   // The first version that it is known in.
  std::string until;  // The first version that the entry no longer covers.
  std::string link;
  // The ways in which it shows. Its findings all take their id from the first. The check `any`
  // is for a wrong address, whose symptom depends on what happens to lie there.
  std::vector<Signature> signatures;
  std::string avoid = {};  // What a program can do about it, if anything.

  bool shows_as(const Signature& signature) const;
  bool affects(const std::map<std::string, std::string>& versions) const;
};

std::vector<KnownBug> parse_known_bugs(const std::string& json);
const std::vector<KnownBug>& known_bugs();

// Compares the leading numbers of versions such as "2.14.1+cpu".
bool is_older(std::string_view version, std::string_view other);

}  // namespace tensorsan
