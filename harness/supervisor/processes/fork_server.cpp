#include "supervisor/processes/fork_server.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

#include "core/support/clock.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

constexpr double kLongestStart = 900;
constexpr double kLongestSleep = 15;
constexpr size_t kEndedBetweenSweeps = 256;

std::string last_lines(const std::string& log) {
  const auto lines = split(trim(log), "\n");
  std::string shown;
  for (const std::string_view line : std::span(lines).last(std::min<size_t>(lines.size(), 8))) {
    if (!line.empty()) shown += "\n  " + printable(line);
  }
  return shown;
}

}  // namespace

ForkServer::ForkServer(Setup chosen, const StatusSink& show_status) : setup(std::move(chosen)) {
  try {
    start(show_status);
  } catch (...) {
    stop();
    throw;
  }
}

ForkServer::~ForkServer() { stop(); }

void ForkServer::stop() {
  if (pid_ == 0) return;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  ended_.push_back(std::exchange(pid_, 0));
  children_.clear();
  remove_shared_memory_left_by(std::exchange(ended_, {}));
}

void ForkServer::start(const StatusSink& show_status) {
  Launch launch = launch_for(setup);
  if (setup.calls)
    launch.environment.push_back("TENSORSAN_SCRATCH=" + scratch_.emplace().path().string());
  auto [ours, theirs] = Channel::socket_pair();
  pid_ = spawn(launch, {.output = log.descriptor(), .socket = Descriptor(std::move(theirs)).get()});
  control_ = Channel(std::move(ours));
  const std::string what =
      setup.libraries.empty() ? "starting" : "loading " + join(setup.libraries, ", ");
  const Stopwatch started;
  Stopwatch last_awake;
  bool is_compiling = false;
  while (!is_interrupted()) {
    if (const auto line = control_.receive(200)) {
      Hello message = decode_hello(*line);
      broken = nlohmann::json::parse(*line).value("broken", std::vector<std::string>());
      if (!message.error.empty()) {
        if (!broken.empty()) throw BrokenLibrary(printable(message.error, 2000));
        throw InputError(printable(message.error, 2000));
      }
      if (!message.status.empty()) {
        show_status(message.status);
        is_compiling = true;
        continue;
      }
      if (message.sanitizer != kSanitizerNames[int(setup.sanitizer)]) {
        throw InputError(text("{} did not load the sanitizer", launch.arguments[0]));
      }
      if (hello.runtimes.empty()) hello = std::move(message);
      return;
    }
    if (control_.is_closed()) {
      int status = 0;
      // Python closes the socket before it has exited, and a library may close it and go on.
      for (const Stopwatch closed; closed.seconds() < 5 && !activity_of(pid_).has_ended;)
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      kill(pid_, SIGKILL);
      waitpid(std::exchange(pid_, 0), &status, 0);
      throw BrokenLibrary(text("{} {} while {}{}", launch.arguments[0], describe_status(status),
                               what, last_lines(log.contents())));
    }
    if (is_compiling || !activity_of(pid_).is_asleep) last_awake = {};
    if (started.seconds() > kLongestStart ||
        last_awake.seconds() > std::max(kLongestSleep, setup.call_timeout)) {
      throw BrokenLibrary(text("{} hung while {}; if it is only slow, raise --call-timeout",
                               launch.arguments[0], what));
    }
  }
  throw InputError("interrupted before anything was tested");
}

bool ForkServer::can_run(const Program& program) const {
  const auto is_loaded = [&](const std::string& name) {
    return std::ranges::count(hello.runtimes, name, &RuntimeInfo::name) > 0;
  };
  const auto has_backend = [&](const std::string& name) { return contains(setup.backends, name); };
  return !program.steps.empty() && std::ranges::all_of(program.runtimes(), is_loaded) &&
         std::ranges::all_of(program.backends(), has_backend);
}

std::optional<int> ForkServer::ask(const std::string& request, std::span<const int> descriptors) {
  // Tested code may have stopped its whole process group, and we would wait for ever.
  if (pid_ != 0) kill(pid_, SIGCONT);
  const auto answer = control_.send(request, descriptors) ? control_.receive() : std::nullopt;
  return answer ? parse_number<int>(*answer) : std::nullopt;
}

pid_t ForkServer::fork_worker(std::span<const int> descriptors) {
  const std::scoped_lock locked(mutex_);
  if (has_one_worker() && !children_.empty()) end_child(children_.back());
  auto worker = ask("fork", descriptors);
  if (!worker) {
    stop();
    start([](const std::string&) {});
    worker = ask("fork", descriptors);
  }
  if (!worker || *worker <= 0) throw std::runtime_error("the interpreter cannot fork a worker");
  return children_.emplace_back(*worker);
}

bool ForkServer::has_worker(pid_t worker) {
  const std::scoped_lock locked(mutex_);
  return contains(children_, worker);
}

int ForkServer::end_worker(pid_t worker) {
  const std::scoped_lock locked(mutex_);
  return end_child(worker);
}

int ForkServer::end_child(pid_t worker) {
  // A worker of an earlier interpreter died with it, and its process id may have been reused.
  if (std::erase(children_, worker) == 0) return SIGKILL;
  kill(worker, SIGKILL);
  const int status = ask(std::to_string(worker)).value_or(SIGKILL);
  ended_.push_back(worker);
  if (ended_.size() >= kEndedBetweenSweeps) remove_shared_memory_left_by(std::exchange(ended_, {}));
  return status;
}

}  // namespace tensorsan
