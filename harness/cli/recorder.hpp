#pragma once

#include "cli/commands.hpp"
#include "report/store.hpp"
#include "supervisor/search.hpp"

namespace tensorsan {

// Stores each finding before it shows it.
class Recorder : public SearchObserver {
 public:
  explicit Recorder(const Options& options);

  // An earlier run's report must not pass for this one's, however this one ends.
  void start(const Summary& summary) const { store_.save(summary); }
  void on_progress(const Summary& summary) override;
  void on_finding(const Summary& summary, const Finding& finding) override;
  Status finish(const Summary& summary) const;

  const std::filesystem::path folder;

 private:
  Store store_;
  std::string julia_;
  Stopwatch since_saved_;
};

}  // namespace tensorsan
