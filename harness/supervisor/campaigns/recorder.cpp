#include "supervisor/campaigns/recorder.hpp"

#include <algorithm>
#include <condition_variable>
#include <random>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/report/loader.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

constexpr std::chrono::seconds kSaveEvery(10);
constexpr int kSavesPerHeartbeat = 6;
constexpr size_t kMostSamples = 400;
// Past this many findings, one that does not fail the run waits for the next regular save.
constexpr size_t kMostSavedAtOnce = 50;

bool succeeds(const std::function<void()>& write) {
  try {
    write();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

bool was_used(const Summary& summary, const std::string& runtime) {
  const auto has_worked = [&](const auto& entry) {
    return entry.first.starts_with(runtime + ":") && entry.second.worked > 0;
  };
  // A worker that dies takes its counts with it.
  const auto has_failed = [&](const Finding& finding) {
    return contains(finding.program.runtimes(), runtime);
  };
  return std::ranges::any_of(summary.tallies, has_worked) ||
         std::ranges::any_of(summary.findings, has_failed);
}

}  // namespace

uint64_t random_seed() { return std::random_device()() % 1000000; }

Recorder::Recorder(const Destination& destination, const SearchSettings& settings)
    : folder(destination.folder),
      baseline(destination.baseline.empty() ? Baseline() : load_baseline(destination.baseline)) {
  if (!folder.empty()) store_.emplace(folder);
  summary.seed = settings.seed.value_or(random_seed());
  summary.is_strict = destination.is_strict;
  summary.python = settings.environment.python;
  summary.julia = settings.environment.julia;
  summary.baseline = baseline;
}

Status Recorder::record(const std::function<void()>& work, PrintSummary* print_summary) {
  summary.add_gap({Gap::Kind::unfinished, "", "the run has not finished, or it was killed"});
  try {
    save();
    work();
  } catch (const InputError& error) {
    add_gap(is_interrupted() ? Gap::Kind::cut_short : Gap::Kind::bad_input, "", error.what());
  } catch (const std::exception& error) {
    add_gap(Gap::Kind::internal_error, "", text("internal error: {}", error.what()));
  }
  campaign.clear();
  summary.remove_gaps(Gap::Kind::unfinished);
  summary.interrupted = is_interrupted();
  add_closing_gaps();
  note_unmet_baseline_entries();
  write_report(true);
  const Verdict verdict = summary.verdict();
  if (print_summary != nullptr) {
    if (!summary.rules.empty()) terminal::print_rules(summary.rules);
    const std::string report = store_ ? (folder / "report.json").string() : "";
    print_summary(summary, summary.has_gap(Gap::Kind::not_stored) ? "not stored" : report);
  }
  if (print_summary != nullptr || !verdict.gaps.empty()) print_verdict(verdict);
  return verdict.status;
}

void Recorder::add_closing_gaps() {
  for (const std::string& runtime : expected_) {
    if (was_used(summary, runtime) || summary.verdict().status != Status::passed) continue;
    add_gap(Gap::Kind::not_exercised, runtime,
            "it was loaded, but none of its operations ran; search for longer, or with a scenario "
            "that uses it");
  }
  for (const Finding& finding : summary.unconfirmed) {
    if (finding.attempts > 0) continue;
    add_gap(Gap::Kind::cut_short, reproducer_name(finding),
            "it failed once, and the run was interrupted before it could be tried again");
  }
}

void Recorder::add_gap(Gap::Kind kind, std::string subject, std::string reason) {
  const Gap gap = {kind, std::move(subject), std::move(reason), campaign};
  if (summary.add_gap(gap)) terminal::print_status(gap.to_text());
}

void Recorder::skip(const std::string& name, const std::string& reason) {
  summary.environment.skipped[name] = reason;
  terminal::print(text("skipped {}: {}", printable(name), reason));
}

void Recorder::write_report(bool with_other_forms) {
  if (!store_) return;
  const bool has_failed_before = summary.has_gap(Gap::Kind::not_stored);
  summary.remove_gaps(Gap::Kind::not_stored);
  bool has_report = false;
  try {
    // The report may name no reproducer that is not there.
    for (; !unstored_.empty(); unstored_.erase(unstored_.begin()))
      store_->save(unstored_.begin()->second);
    store_->save(summary);
    has_saved_ = has_report = true;
    const Status status = summary.verdict().status;
    if (with_other_forms || std::exchange(rendered_as_, status) != status) render(summary, folder);
  } catch (const InputError& error) {
    const Gap gap = {Gap::Kind::not_stored, "", error.what()};
    summary.add_gap(gap);
    if (!has_failed_before) terminal::print_status(gap.to_text());
    rendered_as_.reset();
    store_->remove_other_forms();
    // One that was just written lacks this gap, and may fit now that the other forms are gone.
    if (has_report && succeeds([&] { store_->save(summary); })) return;
    // A report that this run wrote earlier says that it has not finished, and a soak's is its
    // state.
    if ((has_report || !has_saved_) && !summary.soak) store_->remove_report();
  }
}

void Recorder::print_seed() const { terminal::print(text("seed {}", summary.seed)); }

void Recorder::save(bool with_other_forms) {
  write_report(with_other_forms);
  since_saved_ = {};
  const std::scoped_lock locked(heartbeat_mutex_);
  heartbeat_ = text("tensorsan: {:.0f} s, {} steps, {}\n", summary.seconds, summary.steps,
                    terminal::counts_text(summary));
}

std::string Recorder::store(const Finding& finding) {
  std::string path;
  if (!store_ || succeeds([&] { path = store_->save(finding); })) {
    unstored_.erase(finding.id);
  } else if (unstored_.insert_or_assign(finding.id, finding).second) {
    terminal::print(text("\n{} could not be stored, so here is its text:\n{}",
                         reproducer_name(finding), trim(reproducer_text(finding))));
  }
  return path;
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
  if (summary.findings.size() <= kMostSavedAtOnce || summary.fails_on(finding)) save();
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

void print_verdict(const Verdict& verdict) {
  for (const Gap& gap : verdict.gaps) terminal::print("gap: " + printable(gap.to_text(), 2000));
  terminal::print(verdict.to_text());
}

void replace_earlier_report(const std::filesystem::path& folder, const Gap& gap, bool is_soak) {
  std::error_code error;
  if (!std::filesystem::exists(folder / "report.json", error)) return;
  // The error that ended the command is the one to show, so others are passed over here.
  succeeds([&] {
    const Store store(folder);
    Summary summary;
    const bool is_readable = succeeds([&] { summary = load_summary(folder); });
    if (is_readable && summary.soak.has_value() != is_soak) return;
    store.remove_other_forms();
    // A soak's state that cannot be read may still be repaired, and does not pass for anything.
    if (is_soak && !is_readable) return;
    if (!is_soak) {
      std::filesystem::rename(folder / "report.json", folder / "previous-report.json", error);
      summary = {};
    }
    summary.add_gap(gap);
    store.save(summary);
    render(summary, folder);
  });
}

}  // namespace tensorsan
