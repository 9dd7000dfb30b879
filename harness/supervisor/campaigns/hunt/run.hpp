#pragma once

#include <functional>

#include "core/messages/journal.hpp"
#include "supervisor/campaigns/hunt/input.hpp"

namespace tensorsan::hunt {

// What one run of the command came to.
struct Run {
  std::optional<Failure> failure;
  std::vector<Event> events;
  std::map<std::string, std::string> notes;
  std::map<std::string, std::string> versions;
  uint64_t processes = 0;  // That the agent got into.
  uint64_t exchanges = 0;
  int status = 0;  // As waitpid gives it.
  bool was_stopped = false;
  double seconds = 0;
};

// Asked many times a second, with the run so far.
using ShouldStop = std::function<bool(const Run&)>;
enum class Output { shown, hidden };

// Runs a command in our own process group, so that the terminal and Ctrl-C work as usual. A run
// that fails or is stopped takes its children with it.
class Runner {
 public:
  Runner();

  Run watched(const Recipe& recipe, Output output, const ShouldStop& should_stop);
  Run plain(const Recipe& recipe, const ShouldStop& should_stop);

 private:
  Input input_;
};

}  // namespace tensorsan::hunt
