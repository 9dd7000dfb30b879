#include "supervisor/campaigns/recorder.hpp"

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

}  // namespace

uint64_t random_seed() { return std::random_device()() % 1000000; }

Recorder::Recorder(const Destination& destination, const SearchSettings& settings)
    : folder(destination.folder),
      baseline(destination.baseline.empty() ? Baseline() : load_baseline(destination.baseline)) {
  if (!folder.empty()) store_.emplace(folder);
  summary.seed = settings.seed.value_or(random_seed());
  summary.python = settings.environment.python;
  summary.julia = settings.environment.julia;
  summary.accepted = reasons_in(destination.baseline);
}

Status Recorder::record(const std::function<void()>& work, PrintSummary* print_summary) {
  try {
    work();
  } catch (const InputError& error) {
    add_gap(Gap::Kind::bad_input, "", error.what());
  } catch (const std::exception& error) {
    add_gap(Gap::Kind::internal_error, "", text("internal error: {}", error.what()));
  }
  summary.interrupted = is_interrupted();
  note_unmet_baseline_entries();
  if (!summary.rules.empty()) terminal::print_rules(summary.rules);
  std::string report;
  if (store_) {
    report = store_->save(summary);
    render(summary, folder);
  }
  print_summary(summary, report);
  return summary.verdict().status;
}

void Recorder::add_gap(Gap::Kind kind, std::string subject, std::string reason) {
  const Gap gap = {kind, std::move(subject), std::move(reason)};
  if (summary.add_gap(gap)) terminal::print_status(gap.to_text());
}

void Recorder::print_seed() const { terminal::print(text("seed {}", summary.seed)); }

void Recorder::save() {
  if (store_) store_->save(summary);
  since_saved_ = {};
  const std::scoped_lock locked(heartbeat_mutex_);
  heartbeat_ = text("tensorsan: {:.0f} s, {} steps, {}\n", summary.seconds, summary.steps,
                    terminal::counts_text(summary));
}

std::string Recorder::store(const Finding& finding) {
  return store_ ? store_->save(finding).string() : "";
}

void Recorder::start_heartbeat() {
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
  const std::string path = store(finding);
  save();
  terminal::print_finding(finding,
                          path.empty() ? "" : replay_line(path, summary.python, summary.julia));
}

void Recorder::note_unmet_baseline_entries() {
  for (const auto& [id, acceptance] : baseline) {
    if (summary.has_finding(id)) {
      summary.notes.erase("baseline:" + id);
    } else {
      summary.notes.emplace("baseline:" + id, text("entry {} was not met in this run", id));
    }
  }
}

}  // namespace tensorsan
