#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "supervisor/campaigns/search.hpp"
#include "supervisor/campaigns/settings.hpp"
#include "supervisor/report/baseline.hpp"
#include "supervisor/report/store.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {

// For a run that was given none.
uint64_t random_seed();

// A command's summary and its output folder. It stores each finding before it shows it, and it
// alone turns the summary into an exit status.
class Recorder : public SearchObserver {
 public:
  using PrintSummary = void(const Summary&, const std::string& report_path);

  // Throws InputError if the baseline is bad, or if the folder cannot be used.
  Recorder(const Destination& destination, const SearchSettings& settings);

  // Runs a command's `work`, then writes every form of the report and prints the verdict.
  // An exception from `work` becomes a gap. Until then the report says that the run has not
  // finished. With no `print_summary`, the verdict is printed only if it has gaps.
  Status record(const std::function<void()>& work,
                PrintSummary* print_summary = terminal::print_summary);

  // Says that `subject` was not tested as asked, and why. The run can then no longer exit 0.
  void add_gap(Gap::Kind kind, std::string subject, std::string reason);

  // Lists it as skipped, which is for what the user did not name and is no gap.
  void skip(const std::string& name, const std::string& reason);
  // It is a gap if no operation of this runtime has worked by the end of the command.
  void expect_use_of(const std::string& runtime) { expected_.insert(runtime); }

  void print_seed() const;
  // Brings the report up to date. A failure to write is a gap until a later save succeeds.
  // The other forms are written whenever the exit status changes, or on request.
  void save(bool with_other_forms = false);
  // Writes the finding's reproducer. Returns its path, or nothing if it is not stored.
  std::string store(const Finding& finding);
  // From now on the report's time stamp stays fresh and a log gets a line every minute, even while
  // a library takes minutes to compile or load.
  void start_heartbeat();
  void on_progress(const Summary&) override;
  void on_finding(const Summary&, const Finding& finding) override;

  // Operations that worked or were refused, corpus inputs and findings.
  uint64_t count_behaviours() const;

  const std::filesystem::path folder;
  const Baseline baseline;
  Summary summary;
  std::string campaign;  // The one that is running, which its gaps are marked with.

 private:
  void write_report(bool with_other_forms);
  void add_closing_gaps();
  void take_sample();
  void note_unmet_baseline_entries();

  std::optional<Store> store_;
  std::set<std::string> expected_;
  std::map<std::string, Finding> unstored_;  // By id.
  std::optional<Status> rendered_as_;
  bool has_saved_ = false;
  Stopwatch since_saved_;
  std::mutex heartbeat_mutex_;
  std::string heartbeat_;
  std::jthread refresher_;
};

// The gaps, and then the verdict's own line.
void print_verdict(const Verdict& verdict);

// For a command that failed before it had a Recorder: an earlier report in its folder must not pass
// for this run's. It is kept as previous-report.json. A soak's report, which holds its state, stays
// in place, and only another soak adds the gap to it.
void replace_earlier_report(const std::filesystem::path& folder, const Gap& gap, bool is_soak);

}  // namespace tensorsan
