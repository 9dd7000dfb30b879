#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "core/messages/channel.hpp"
#include "core/messages/messages.hpp"
#include "core/program/program.hpp"
#include "core/support/error.hpp"
#include "core/support/temporary_folder.hpp"
#include "supervisor/processes/hangs.hpp"
#include "supervisor/processes/output_capture.hpp"
#include "supervisor/processes/process.hpp"

namespace tensorsan {

using StatusSink = std::function<void(const std::string&)>;

// What was asked for is there but does not load, which is not the same as being absent.
class BrokenLibrary : public InputError {
 public:
  using InputError::InputError;
};

// The tested interpreter, with everything imported. Workers are forked from it.
class ForkServer {
 public:
  // Throws InputError if it cannot start or a library cannot be loaded.
  ForkServer(Setup chosen, const StatusSink& show_status);
  ForkServer(const ForkServer&) = delete;
  ~ForkServer();

  // A GPU in exclusive-process mode refuses a second context, and on any other a stall in one
  // process delays the rest. So there each new worker ends the one before it.
  bool has_one_worker() const { return setup.uses_gpu; }

  // Whether it has steps, and their runtimes and back ends are loaded.
  bool can_run(const Program& program) const;

  // Starts the interpreter again if it was killed.
  pid_t fork_worker(std::span<const int> descriptors);
  // Kills the worker if it still runs, and gives its wait status.
  int end_worker(pid_t worker);
  // False once it has been ended.
  bool has_worker(pid_t worker);
  // The interpreter's, or that of the tool that runs it.
  pid_t pid() const { return pid_; }

  const Setup setup;
  Hello hello;
  std::vector<std::string> broken;           // Those of `hello.skipped` that are installed.
  std::atomic<bool> has_shown_leak = false;  // A worker has proved a leak that no cache explains.
  HangHistory hangs{setup.call_timeout};
  OutputCapture log;

 private:
  void start(const StatusSink& show_status);
  void stop();
  int end_child(pid_t worker);
  std::optional<int> ask(const std::string& request, std::span<const int> descriptors = {});

  std::mutex mutex_;
  pid_t pid_ = 0;
  std::vector<pid_t> children_;
  std::vector<pid_t> ended_;
  Channel control_;
  std::optional<TemporaryFolder> scratch_;  // For the files that replayed calls write.
};

}  // namespace tensorsan
