#include "supervisor/cli/recorder.hpp"

#include <algorithm>
#include <condition_variable>
#include <random>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

constexpr std::chrono::seconds kSaveEvery(10);
constexpr int kSavesPerHeartbeat = 6;
constexpr size_t kMostSamples = 400;

Baseline baseline_for(const Options& options) {
  launch_for({options.python(), options.sanitizer.value_or(Sanitizer::address)});
  return options.baseline.empty() ? Baseline() : load_baseline(options.baseline);
}

}  // namespace

Recorder::Recorder(const Options& options)
    : folder(options.folder()),
      baseline(baseline_for(options)),
      store_(folder),
      julia_(options.julia) {
  summary.seed = options.seed.value_or(std::random_device()() % 1000000);
  summary.python = options.python();
  summary.accepted = reasons_in(options.baseline);
}

void Recorder::print_seed() const { terminal::print(text("seed {}", summary.seed)); }

void Recorder::save() {
  store_.save(summary);
  since_saved_ = {};
  const std::scoped_lock locked(heartbeat_mutex_);
  heartbeat_ = text("tensorsan: {:.0f} s, {} steps, {}\n", summary.seconds, summary.steps,
                    terminal::counts_text(summary));
}

void Recorder::keep_refreshing() {
  refresher_ = std::jthread([this](const std::stop_token& stop) {
    std::condition_variable_any never;
    std::unique_lock locked(heartbeat_mutex_);
    for (int ticks = 1;
         !never.wait_for(locked, stop, kSaveEvery, [&] { return stop.stop_requested(); });
         ++ticks) {
      std::error_code not_yet;
      std::filesystem::last_write_time(folder / "report.json",
                                       std::filesystem::file_time_type::clock::now(), not_yet);
      if (ticks % kSavesPerHeartbeat == 0) terminal::print_heartbeat(heartbeat_);
    }
  });
}

uint64_t Recorder::count_behaviours() const {
  uint64_t count = summary.findings.size();
  for (const auto& [action, tally] : summary.tallies)
    count += (tally.worked > 0 ? 1 : 0) + (tally.refused > 0 ? 1 : 0);
  std::map<std::string, size_t> corpora;
  for (const FuzzRun& run : summary.fuzz_runs)
    corpora[run.name] = std::max(corpora[run.name], run.corpus);
  for (const auto& [name, size] : corpora) count += size;
  return count;
}

void Recorder::take_sample() {
  auto& history = summary.history;
  const double gap = std::max(1.0, summary.seconds / kMostSamples);
  if (summary.seconds < (history.empty() ? 0 : history.back().seconds) + gap) return;
  if (history.size() >= kMostSamples) {
    double kept = 0;
    std::erase_if(history, [&](const Sample& sample) {
      if (sample.seconds < kept + 2 * gap) return true;
      kept = sample.seconds;
      return false;
    });
  }
  history.push_back({summary.seconds, summary.steps, summary.worker_memory, count_behaviours()});
}

void Recorder::on_progress(const Summary&) {
  terminal::show_progress(summary);
  take_sample();
  if (since_saved_.seconds() >= kSaveEvery.count()) save();
}

void Recorder::on_finding(const Summary&, const Finding& finding) {
  const std::string path = store_.save(finding);
  save();
  terminal::print_finding(finding, replay_line(path, summary.python, julia_));
}

Status Recorder::finish() {
  summary.interrupted = is_interrupted();
  for (const auto& [id, acceptance] : baseline) {
    if (summary.has_finding(id)) {
      summary.notes.erase("baseline:" + id);
    } else {
      summary.notes.emplace("baseline:" + id, text("entry {} was not met in this run", id));
    }
  }
  if (!summary.rules.empty()) terminal::print_rules(summary.rules);
  const std::string report = store_.save(summary);
  render(summary, folder);
  terminal::print_summary(summary, report);
  if (summary.has_new_finding()) return Status::found;
  if (summary.steps == 0) throw InputError("nothing was tested");
  return Status::clean;
}

}  // namespace tensorsan
