#pragma once

#include <mutex>
#include <thread>

#include "supervisor/campaigns/search.hpp"
#include "supervisor/cli/commands.hpp"
#include "supervisor/report/baseline.hpp"
#include "supervisor/report/store.hpp"

namespace tensorsan {

// A command's summary and its output folder. It stores each finding before it shows it.
class Recorder : public SearchObserver {
 public:
  // Throws InputError, before it writes anything, if the interpreter or the baseline is bad.
  explicit Recorder(const Options& options);

  void print_seed() const;
  void save();
  // From now on the report's time stamp stays fresh and a log gets a heartbeat, even while a
  // library takes minutes to compile or load.
  void keep_refreshing();
  void on_progress(const Summary&) override;
  void on_finding(const Summary&, const Finding& finding) override;
  Status finish();

  // Operations that worked or were refused, corpus inputs and findings.
  uint64_t count_behaviours() const;

  const std::filesystem::path folder;
  const Baseline baseline;
  Summary summary;

 private:
  void take_sample();

  Store store_;
  std::string julia_;
  Stopwatch since_saved_;
  std::mutex heartbeat_mutex_;
  std::string heartbeat_;
  std::jthread refresher_;
};

}  // namespace tensorsan
