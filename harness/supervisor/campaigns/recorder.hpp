#pragma once

#include <functional>
#include <mutex>
#include <optional>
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
  // An exception from `work` becomes a gap.
  Status record(const std::function<void()>& work,
                PrintSummary* print_summary = terminal::print_summary);

  // Says that `subject` was not tested as asked, and why. The run can then no longer exit 0.
  void add_gap(Gap::Kind kind, std::string subject, std::string reason);

  void print_seed() const;
  // Brings report.json up to date.
  void save();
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

 private:
  void take_sample();
  void note_unmet_baseline_entries();

  std::optional<Store> store_;
  Stopwatch since_saved_;
  std::mutex heartbeat_mutex_;
  std::string heartbeat_;
  std::jthread refresher_;
};

}  // namespace tensorsan
