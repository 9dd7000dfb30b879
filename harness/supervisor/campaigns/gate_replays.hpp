#pragma once

#include <map>
#include <string>
#include <vector>

#include "supervisor/campaigns/gate.hpp"
#include "supervisor/campaigns/reproducer.hpp"

namespace tensorsan {

// The first half of a gate: the project's saved reproducers, and the programs in its baseline.
class GateReplays {
 public:
  // Reads them all. Throws InputError if one is damaged.
  GateReplays(const GatePlan& plan, const Baseline& baseline);

  void run(Recorder& recorder);

 private:
  struct Saved {
    std::string name;  // A file, or the id of a baseline's entry.
    Reproducer reproducer;
    bool is_entry = false;
  };
  // Those that can share an interpreter.
  struct Group {
    Setup setup;
    std::vector<const Saved*> members;
  };

  void add_place(const std::string& place);
  std::map<std::string, Group> make_groups(Recorder& recorder) const;
  static void run_group(const Group& group, Recorder& recorder);
  static void cannot_replay(const Saved& saved, const std::string& reason, Recorder& recorder);

  const GatePlan& plan_;
  std::vector<Saved> saved_;
  std::vector<std::string> hunts_;
  std::vector<std::string> empty_places_;
};

}  // namespace tensorsan
