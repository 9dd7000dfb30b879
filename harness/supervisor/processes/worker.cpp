#include "supervisor/processes/worker.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <thread>

#include "core/program/parser.hpp"
#include "core/program/printer.hpp"
#include "core/support/clock.hpp"
#include "core/support/format.hpp"
#include "supervisor/processes/fault_classifier.hpp"
#include "supervisor/processes/gpu.hpp"
#include "supervisor/processes/log_parser.hpp"

namespace tensorsan {
namespace {

constexpr int kPollMilliseconds = 25;
constexpr double kMeasureEverySeconds = 0.2;
// A worker that has yet to run a step may be importing its libraries.
constexpr double kStartingPatience = 120;
// Any call of Julia may compile, or collect in pages that the fork has yet to copy.
constexpr double kJuliaPatience = 4;

}  // namespace

void Worker::spawn() {
  auto [ours, theirs] = Channel::socket_pair();
  const Descriptor shared = memory_file();
  progress_ = map_progress(shared.get());
  log_ = memory_file();
  pid_ = server_.fork_worker(std::array{theirs.get(), shared.get(), log_.get()});
  channel_ = Channel(std::move(ours));
  growth_ = {};
}

void Worker::watch_usage(Result& result) {
  if (since_measured_.seconds() < kMeasureEverySeconds) return;
  since_measured_ = {};
  const Usage usage = usage_of(pid_);
  const auto cap = int64_t(server_.setup.memory_cap);
  result.memory = usage.memory;
  if (cap == 0) return;
  if (auto phrase = growth_.add(usage)) grown_ = std::move(phrase);
  if (usage.memory <= cap) return;
  result.failure = {
      Kind::leak, {"memory-cap", {}, {}}, text("the worker outgrew its {} MiB", cap >> 20)};
  blame_step(*result.failure);
}

int Worker::retire() { return pid_ == 0 ? 0 : server_.end_worker(std::exchange(pid_, 0)); }

Program Worker::fuzzed_program() const {
  const auto& input = progress_->input;
  if (input[0] == '\0') throw std::runtime_error("the fuzzer stopped before its first input");
  return parse_program({input.data(), strnlen(input.data(), input.size())}, "a fuzzed input");
}

size_t Worker::resident_bytes() const { return pid_ == 0 ? 0 : activity_of(pid_).resident_bytes; }

Result Worker::run(const Program& program, bool with_history) {
  Job job;
  job.program = to_text(program);
  job.with_history = with_history;
  return run(job);
}

Result Worker::run(const Job& job, const std::function<bool()>& abandon) {
  if (pid_ == 0) spawn();
  if (ftruncate(log_.get(), 0) != 0) throw std::system_error(errno, std::generic_category());
  progress_->steps = progress_->digest = 0;
  progress_->program = job.first;
  progress_->has_shown_leak = server_.has_shown_leak.load();
  channel_.send(encode(job));

  Result result;
  const auto reply = wait(result, abandon);
  if (reply) static_cast<Outcome&>(result) = decode_outcome(*reply);
  result.step_results = progress_->step_log.results();
  if (!result.error.empty()) throw std::runtime_error("in a worker: " + result.error);
  if (const auto phrase = std::exchange(grown_, std::nullopt)) {
    const std::string work = job.fuzz_target.empty() ? join(job.scenarios, ", ") : job.fuzz_target;
    result.notes[text("growth:{} {}", work, phrase->substr(phrase->rfind(' ')))] =
        text("in a worker that ran {}: it {}", work, *phrase);
  }
  if (result.failure && result.failure->signature.is_drift()) server_.has_shown_leak = true;
  result.died = !reply;
  if (!reply || result.must_restart) {
    const int status = retire();
    if (!reply && !result.failure && !result.was_cut_short) {
      result.failure = classify_fault(Ended::worker, contents_of(log_), status);
      result.was_cut_short = !result.failure;
      if (result.failure && server_.setup.compute_sanitizer) {
        add_compute_sanitizer_report(*result.failure, server_.log);
      }
      if (result.failure) blame_step(*result.failure);
    }
  }
  result.last_program = progress_->program;
  result.steps = progress_->steps;
  result.digest = progress_->digest;
  return result;
}

std::optional<std::string> Worker::wait(Result& result, const std::function<bool()>& abandon) {
  uint64_t heartbeat = progress_->heartbeat;
  std::optional<double> cpu_at_heartbeat;
  Stopwatch last_awake;
  for (;;) {
    watch_usage(result);
    if (result.failure) return std::nullopt;
    if (auto reply = channel_.receive(kPollMilliseconds)) return reply;
    if (channel_.is_closed()) return std::nullopt;
    if (abandon()) {
      result.was_cut_short = true;
      return std::nullopt;
    }
    if (std::exchange(heartbeat, progress_->heartbeat) != progress_->heartbeat) {
      cpu_at_heartbeat.reset();
      last_awake = {};
      continue;
    }
    const Activity activity = activity_of(pid_);
    if (!cpu_at_heartbeat) cpu_at_heartbeat = activity.cpu_seconds;
    if (!activity.is_asleep) last_awake = {};
    const double grace = heartbeat == 0 ? kStartingPatience : 0;
    if (progress_->deadlocked || last_awake.seconds() > patience.asleep_seconds + grace) {
      result.failure =
          describe_hang(activity, "every thread waits, and none can go on", "deadlock");
      return std::nullopt;
    }
    const double for_julia = server_.hello.versions.contains("julia") ? kJuliaPatience : 0;
    if (activity.cpu_seconds - *cpu_at_heartbeat > patience.cpu_seconds + grace + for_julia) {
      result.failure =
          describe_hang(activity, "one call kept running and never returned", "endless-call");
      return std::nullopt;
    }
  }
}

Failure Worker::describe_hang(const Activity& activity, const std::string& title,
                              const char* check) {
  Failure failure = {Kind::deadlock, {check, {}, {}}, title};
  blame_step(failure);
  for (const pid_t thread : activity.threads) {
    // One at a time, so that their stacks do not mix in the log.
    off_t written = lseek(log_.get(), 0, SEEK_END);
    const off_t before = written;
    syscall(SYS_tgkill, pid_, thread, SIGUSR2);
    for (int naps = 0; naps < 50; ++naps) {
      std::this_thread::sleep_for(std::chrono::milliseconds(4));
      const off_t now = lseek(log_.get(), 0, SEEK_END);
      if (std::exchange(written, now) == now && now != before) break;
    }
  }
  failure.log = contents_of(log_);
  failure.places = parse_places(failure.log);
  return failure;
}

void Worker::blame_step(Failure& failure) const {
  const auto& published = progress_->blame;
  const std::string blame(published.data(), strnlen(published.data(), published.size()));
  failure.step = progress_->step;
  // A worker that died while writing it leaves half a blame.
  if (std::ranges::count(blame, '[') == 2 && std::ranges::count(blame, ']') == 2) {
    failure.signature = Signature::from_text(failure.signature.check + " " + blame);
  }
  // However the thread came to be without the GIL, the fault is the same.
  if (failure.kind == Kind::wrong_thread) failure.signature.traits.clear();
}

}  // namespace tensorsan
