#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/messages/failure.hpp"
#include "core/program/program.hpp"

namespace tensorsan {

// A failure that is worth avoiding.
struct Crash {
  Crash(const Failure& failure, const Program& program);

  std::string symptom;  // The check, the access and the function.
  Signature signature;  // With the details of the step that failed.
  bool is_of_whole_program = false;
};

// Which steps workers skip, so that one crash does not take all of a search's time.
//
// Skipping every step at the site of a crash would hide the other bugs there. So only steps with
// the same details are skipped, and each further crash of the same symptom drops the details that
// it does not share. After a few, those that are left are the ones that the bug needs.
class Steering {
 public:
  void add(Crash crash);
  std::vector<Signature> avoided() const;

 private:
  std::vector<Crash> crashes_;
  std::map<std::string, std::set<std::string>> shared_details_;  // By symptom.
};

}  // namespace tensorsan
