#pragma once

#include <map>
#include <memory>
#include <set>

#include "core/messages/channel.hpp"
#include "core/messages/messages.hpp"
#include "core/messages/progress.hpp"
#include "worker/gemm/backend.hpp"
#include "worker/model/runtime.hpp"

namespace tensorsan {

// What lasts for the life of a worker, from program to program.
class WorkerState {
 public:
  Runtime* find_runtime(std::string_view name) const;
  // Of the one runtime that has a collector beside Python's, or null.
  Collector* collector() const;

  // "library:action" in storage that lasts; empty for the native runtime, which is never blamed.
  std::string_view site(const Runtime& runtime, std::string_view action,
                        std::string_view route = {});
  // Such as "via-dlpack", in storage that lasts.
  std::string_view trait(std::string_view prefix, std::string_view word);
  std::string_view lasting(const std::string& word);
  Tally& tally(const Runtime& runtime, std::string_view action, std::string_view route);
  void note(std::string_view topic, const Runtime& runtime, const std::string& sentence);
  void watch_type_of(PyObject* object);

  // Sends `outcome`, with the tallies since the last one, and starts a new one.
  void report();

  std::vector<std::unique_ptr<Runtime>> runtimes;
  std::vector<std::unique_ptr<gemm::Backend>> backends;
  std::vector<py::Ref> long_lived;  // Modules and types, whose reference counts must not drift.
  std::shared_ptr<Progress> progress;
  Channel supervisor;
  Outcome outcome;
  std::map<std::pair<std::string, const char*>, Tally> products;  // By back end and routine.

 private:
  struct Action {
    std::string site;
    std::string label;
    Tally tally;
  };
  Action& action_of(const Runtime& runtime, std::string_view action, std::string_view route);

  template <typename Value>
  using ByWord = std::map<std::string_view, Value, ShorterFirst>;
  std::map<const Runtime*, ByWord<ByWord<Action>>> actions_;  // By action, then by route.
  std::vector<Action*> all_actions_;
  Words words_;
  std::set<std::pair<std::string_view, const Runtime*>> noted_;
};

}  // namespace tensorsan
