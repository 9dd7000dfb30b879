#pragma once

#include <functional>

#include "supervisor/campaigns/hunt/triage.hpp"
#include "supervisor/campaigns/recorder.hpp"

namespace tensorsan::hunt {

// Runs one command many times, and keeps the summary of those runs.
class Session {
 public:
  // A missing sanitizer is reported before anything is written.
  Session(const Recipe& recipe, const Destination& destination);

  // Runs `work`, and ends with the report and the verdict.
  Status record(const std::function<void()>& work);

  // The program goes on behind a failure that the baseline accepts or the recipe passes over.
  Run run(const Recipe& recipe, Output output, const ShouldStop& should_stop);
  // For another look at what `earlier` showed. It is not counted, and ends if it takes far longer.
  Run run_again(const Recipe& recipe, const Run& earlier);
  Run run_again(const Recipe& recipe, double seconds);
  Run run_plain(const Recipe& recipe, double seconds);

  // Stores the finding before it shows it. One that was found before is only returned.
  Finding& add_finding(Recipe recipe, const Run& failed);
  // Returns the finding with its reduced stress and its rates.
  Finding triage(const Recipe& recipe, const Run& failed, TriageLimits limits, Finding finding);
  void print_rate(const Finding& finding, const std::string& reproducer = {});
  void add_gap(std::string reason);  // In what was exercised.
  void note(const std::string& topic, std::string sentence);

 private:
  Recipe with_excuses(Recipe recipe);
  void judge(Finding& finding, const Run& failed) const;
  bool excuses(const Recipe& recipe, const Run& failing);
  void save();

  const Launch checked_;
  Runner runner_;
  Recorder recorder_;
  Summary& summary_ = recorder_.summary;
  std::vector<std::string> passed_over_;
  Recipe current_;
  Stopwatch clock_;
};

}  // namespace tensorsan::hunt
