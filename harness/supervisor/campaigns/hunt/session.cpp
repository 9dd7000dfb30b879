#include "supervisor/campaigns/hunt/session.hpp"

#include <algorithm>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/campaigns/hunt/command.hpp"
#include "supervisor/campaigns/hunt/explain.hpp"
#include "supervisor/processes/process.hpp"
#include "supervisor/report/store.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan::hunt {

Session::Session(const Recipe& recipe, const Destination& destination)
    : checked_(watched_launch(recipe, "")),
      runner_([this](const Run& failing) { return excuses(current_, failing); }),
      recorder_(destination, {.seed = recipe.plan.seed}),
      passed_over_(recipe.passed_over) {
  summary_.environment.sanitizer = recipe.sanitizer;
}

Status Session::record(const std::function<void()>& work) {
  return recorder_.record(
      [&] {
        save();
        work();
        save();
      },
      terminal::print_hunt_summary);
}

Recipe Session::with_excuses(Recipe recipe) {
  recipe.plan.asks_first = !passed_over_.empty() || !recorder_.baseline.empty();
  return current_ = recipe;
}

void Session::judge(Finding& finding, const Run& failed) const {
  summary_.judge(finding);
  if (!finding.accepted.empty()) return;
  Finding as_released = finding;
  as_released.id = first_id_of(*failed.failure);
  summary_.judge(as_released);
  if (!as_released.accepted.empty()) finding = as_released;
}

bool Session::excuses(const Recipe& recipe, const Run& failing) {
  Finding finding = explain(failing);
  const std::string id = finding.id;
  if (contains(passed_over_, id)) return true;
  judge(finding, failing);
  if (finding.accepted.empty()) return false;
  add_finding(recipe, failing);
  passed_over_.push_back(id);
  return true;
}

Run Session::run(const Recipe& recipe, Output output, const ShouldStop& should_stop) {
  Run run = runner_.watched(with_excuses(recipe), output, should_stop);
  if (run.processes == 0 && !run.was_stopped && !recipe.is_plain) {
    throw InputError(
        text("nothing was tested: {} {} without loading tensorsan; a static or "
             "set-user-id program cannot be hunted",
             recipe.command[0], describe_status(run.status)));
  }
  if (run.needs_asan) return run;
  ++summary_.programs;
  summary_.steps += run.exchanges;
  Hello environment;
  environment.versions = run.versions;
  environment.sanitizer = recipe.sanitizer;
  if (summary_.programs == 1) summary_.environment.sanitizer.clear();
  summary_.add_environment(environment);
  for (const auto& [topic, sentence] : run.notes) summary_.notes[topic] = sentence;
  save();
  return run;
}

Run Session::run_again(const Recipe& recipe, const Run& earlier) {
  return runner_.watched(with_excuses(recipe), Output::hidden, overdue_after(earlier));
}

Run Session::run_again(const Recipe& recipe, double seconds) {
  return runner_.watched(with_excuses(recipe), Output::hidden,
                         [&](const Run& run) { return run.seconds > seconds; });
}

Run Session::run_plain(const Recipe& recipe, double seconds) {
  return runner_.plain(recipe, [&](const Run& run) { return run.seconds > seconds; });
}

Finding& Session::add_finding(Recipe recipe, const Run& failed) {
  Finding found = explain(failed);
  judge(found, failed);
  const auto earlier = std::ranges::find(summary_.findings, found.id, &Finding::id);
  if (earlier != summary_.findings.end()) return *earlier;
  Finding& finding = summary_.findings.emplace_back(found);
  finding.attempts = finding.reproduced = 1;
  finding.found_after = clock_.seconds();
  finding.index = std::max<uint64_t>(summary_.programs, 1) - 1;
  finding.is_minimal = failed.events.empty();
  recipe.plan.events = failed.events;
  recipe.plan.stops_in_debugger = recipe.plan.asks_first = false;
  recipe.passed_over = passed_over_;
  set_recipe(finding, recipe);
  save();
  terminal::print_description(finding);
  return finding;
}

Finding Session::triage(const Recipe& recipe, const Run& failed, TriageLimits limits,
                        Finding finding) {
  terminal::print_status("reducing the stress and measuring the rates; Ctrl-C skips the rest");
  Recipe excusing = with_excuses(recipe);
  excusing.passed_over = passed_over_;
  hunt::triage(runner_, excusing, failed, limits, finding);
  return *std::ranges::find(summary_.findings, finding.id, &Finding::id) = finding;
}

void Session::print_rate(const Finding& finding, const std::string& reproducer) {
  save();
  const std::string path = reproducer.empty() ? recorder_.store(finding) : reproducer;
  terminal::print_rate(finding, replay_line(path, ""));
  terminal::print(text("  under gdb: {} --gdb", replay_line(path, "")));
}

void Session::note(const std::string& topic, std::string sentence) {
  summary_.notes[topic] = std::move(sentence);
  save();
}

void Session::add_gap(std::string reason) {
  recorder_.add_gap(Gap::Kind::not_exercised, "", std::move(reason));
}

void Session::save() {
  summary_.seconds = clock_.seconds();
  summary_.interrupted = is_interrupted();
  for (const Finding& finding : summary_.findings) recorder_.store(finding);
  recorder_.save();
}

}  // namespace tensorsan::hunt
