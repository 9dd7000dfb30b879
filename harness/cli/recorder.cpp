#include "cli/recorder.hpp"

#include "report/terminal.hpp"
#include "support/error.hpp"

namespace tensorsan {
namespace {

constexpr double kSaveEverySeconds = 10;

}  // namespace

Recorder::Recorder(const Options& options)
    : folder(options.out.empty() ? "tensorsan-out" : options.out),
      store_(folder),
      julia_(options.julia) {}

void Recorder::on_progress(const Summary& summary) {
  terminal::show_progress(summary);
  if (since_saved_.seconds() < kSaveEverySeconds) return;
  store_.save(summary);
  since_saved_ = {};
}

void Recorder::on_finding(const Summary& summary, const Finding& finding) {
  const std::string path = store_.save(finding);
  store_.save(summary);
  terminal::print_finding(finding, replay_line(path, summary.python, julia_));
}

Status Recorder::finish(const Summary& summary) const {
  if (!summary.rules.empty()) terminal::print_rules(summary.rules);
  terminal::print_summary(summary, store_.save(summary));
  if (summary.has_new_finding()) return Status::found;
  if (summary.steps == 0) throw InputError("nothing was tested");
  return Status::clean;
}

}  // namespace tensorsan
