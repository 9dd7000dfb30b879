#include "supervisor/campaigns/hunt/campaign.hpp"

#include <algorithm>

#include "core/support/clock.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/campaigns/hunt/command.hpp"
#include "supervisor/campaigns/hunt/explain.hpp"
#include "supervisor/campaigns/hunt/triage.hpp"
#include "supervisor/campaigns/recorder.hpp"
#include "supervisor/findings/triage.hpp"
#include "supervisor/processes/process.hpp"
#include "supervisor/report/store.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

using hunt::Output;
using hunt::Recipe;
using hunt::Run;

constexpr double kHuntSeconds = 60;
constexpr double kLongestStartUp = 30;
constexpr double kTriageSeconds = 30;
constexpr double kMinimizeSeconds = 300;
constexpr size_t kLargestRecipe = size_t{1} << 26;

bool never(const Run&) { return false; }

// Runs one command many times, and keeps the summary of those runs.
class Session {
 public:
  // A missing sanitizer is reported before anything is written.
  static void check(const Recipe& recipe) { hunt::watched_launch(recipe, ""); }

  Session(const Recipe& recipe, const Destination& destination)
      : recorder_(destination, {.seed = recipe.plan.seed}) {
    summary_.environment.sanitizer = recipe.sanitizer;
  }

  // Runs `work`, and ends with the report and the verdict.
  Status record(const std::function<void()>& work) {
    return recorder_.record(
        [&] {
          save();
          work();
          save();
        },
        terminal::print_hunt_summary);
  }

  Run run(const Recipe& recipe, Output output, const hunt::ShouldStop& should_stop) {
    Run run = runner_.watched(recipe, output, should_stop);
    if (run.processes == 0 && !run.was_stopped) {
      throw InputError(
          text("nothing was tested: {} {} without loading tensorsan; a static or "
               "set-user-id program cannot be hunted",
               recipe.command[0], describe_status(run.status)));
    }
    ++summary_.programs;
    summary_.steps += run.exchanges;
    summary_.environment.versions.insert(run.versions.begin(), run.versions.end());
    for (const auto& [topic, sentence] : run.notes) summary_.notes[topic] = sentence;
    save();
    return run;
  }

  // Stores the finding before it shows it.
  Finding& add_finding(Recipe recipe, const Run& failed) {
    Finding& finding = summary_.findings.emplace_back(hunt::explain(failed));
    summary_.judge(finding);
    finding.attempts = finding.reproduced = 1;
    finding.found_after = seconds();
    finding.index = summary_.programs - 1;
    finding.is_minimal = failed.events.empty();
    recipe.plan = {recipe.plan.seed, recipe.plan.is_thorough, failed.events};
    hunt::set_recipe(finding, recipe);
    save();
    terminal::print_story(finding);
    return finding;
  }

  void triage(const Recipe& recipe, const Run& failed, hunt::TriageLimits limits) {
    terminal::print_status("reducing the stress and measuring the rates; Ctrl-C skips the rest");
    hunt::triage(runner_, recipe, failed, limits, summary_.findings.back());
  }

  // A program that fails with no memory bug is no finding, but the hunt is not clean either.
  [[noreturn]] void fail_by_itself(const Recipe& recipe, const Run& failed, bool compares) {
    std::string sentence = describe_status(failed.status) + " by itself; no memory bug was seen";
    if (compares) {
      const Run plain =
          runner_.plain(recipe, [&](const Run& run) { return run.seconds > failed.seconds + 5; });
      if (!plain.was_stopped) {
        sentence += plain.status != 0 ? ", and it fails without tensorsan too"
                                      : ", but it passed without tensorsan: it is flaky, or it "
                                        "computes with freed memory that no watched view holds";
      }
    }
    summary_.notes["program:failed"] = sentence;
    save();
    throw InputError("the program " + sentence);
  }

  void print_rate(const std::string& reproducer) {
    save();
    const std::string path = reproducer.empty() ? stored_reproducer_ : reproducer;
    terminal::print_rate(summary_.findings.back(), replay_line(path, ""));
    terminal::print(text("  under gdb: {} --gdb", replay_line(path, "")));
  }

  void note(const std::string& topic, std::string sentence) {
    summary_.notes[topic] = std::move(sentence);
  }
  double seconds() const { return clock_.seconds(); }

 private:
  void save() {
    summary_.seconds = seconds();
    summary_.interrupted = is_interrupted();
    for (const Finding& finding : summary_.findings) stored_reproducer_ = recorder_.store(finding);
    recorder_.save();
  }

  hunt::Runner runner_;
  Recorder recorder_;
  Summary& summary_ = recorder_.summary;
  std::string stored_reproducer_;
  Stopwatch clock_;
};

// The budget starts with the first exchange. Unless it was given, one whole run always fits in it.
class HuntClock {
 public:
  explicit HuntClock(const Budget& budget) : budget_(budget) {}

  bool allows_run(uint64_t index) const {
    return index == 0 || (index < budget_.programs.value_or(UINT64_MAX) && !is_spent());
  }

  bool stops(uint64_t index, const Run& run) {
    if (!clock_ && (index > 0 || run.exchanges > 0 || run.seconds > kLongestStartUp))
      clock_.emplace();
    return (index > 0 || budget_.seconds) && is_spent();
  }

 private:
  bool is_spent() const {
    if (budget_.programs && !budget_.seconds) return false;
    return clock_ && clock_->seconds() > budget_.seconds.value_or(kHuntSeconds);
  }

  const Budget budget_;
  std::optional<Stopwatch> clock_;
};

Recipe load_recipe(const ReplayPlan& plan) {
  const std::string& path = plan.file;
  const std::string content = read_file(path, kLargestRecipe);
  try {
    Recipe recipe = hunt::decode_recipe(content);
    // On another machine, the folder that it is replayed from is the best guess.
    if (!std::filesystem::is_directory(recipe.directory))
      recipe.directory = std::filesystem::current_path();
    recipe.command = hunt::resolve_command(recipe.command, plan.environment.python);
    if (const auto chosen = plan.environment.sanitizer)
      recipe.sanitizer = kSanitizerNames[int(*chosen)];
    return recipe;
  } catch (const InputError& error) {
    throw InputError(text("{}: {}", path, error.what()));
  }
}

// Runs a reproducer until it fails, or `attempts` times.
std::pair<Run, int> run_until_failure(Session& session, const Recipe& recipe, int attempts) {
  for (int attempt = 1;; ++attempt) {
    const Run run = session.run(recipe, attempt == 1 ? Output::shown : Output::hidden, never);
    if (run.was_stopped) throw InputError("interrupted");
    if (!run.failure && run.status != 0) session.fail_by_itself(recipe, run, false);
    if (run.failure || attempt == attempts) return {run, attempt};
  }
}

void hunt_until_failure(Session& session, Recipe recipe, const HuntPlan& plan) {
  const uint64_t seed = recipe.plan.seed;
  HuntClock clock(plan.settings.budget);
  for (uint64_t index = 0; clock.allows_run(index) && !is_interrupted(); ++index) {
    recipe.plan = {seed + index, index > 0};
    const Run run = session.run(recipe, Output::shown,
                                [&](const Run& so_far) { return clock.stops(index, so_far); });
    if (run.failure) {
      session.add_finding(recipe, run);
      const hunt::TriageLimits limits = {std::max(kTriageSeconds, 3 * run.seconds),
                                         plan.attempts.value_or(kAttempts)};
      if (!plan.is_quick) session.triage(recipe, run, limits);
      session.print_rate("");
      return;
    }
    if (!run.was_stopped && run.status != 0) session.fail_by_itself(recipe, run, !plan.is_quick);
    if (run.was_stopped && index == 0) {
      if (run.exchanges == 0)
        throw InputError("nothing was tested: the first run was stopped before any exchange");
      session.note("program:stopped", "was stopped before its first run had ended");
    }
  }
}

void replay_recipe(Session& session, const Recipe& recipe, const ReplayPlan& plan) {
  const int attempts = recipe.plan.stops_in_debugger ? 1 : plan.attempts.value_or(kAttempts);
  const auto [run, tried] = run_until_failure(session, recipe, attempts);
  if (run.failure) {
    Finding& finding = session.add_finding(recipe, run);
    finding.attempts = tried;
    for (; plan.attempts && finding.attempts < attempts && !is_interrupted(); ++finding.attempts)
      finding.reproduced += int(session.run(recipe, Output::hidden, never).failure.has_value());
    session.print_rate(plan.file);
    return;
  }
  terminal::print(text("passed {0} times of {0}", tried));
  if (recipe.plan.events && run.events.size() < recipe.plan.events->size()) {
    session.note("program:changed",
                 "did not reach every recorded event; if its lines have moved, hunt it again");
  }
}

}  // namespace

Status run_hunt(const HuntPlan& plan) {
  const Environment& environment = plan.settings.environment;
  const Sanitizer sanitizer = environment.sanitizer.value_or(Sanitizer::address);
  const Recipe recipe = {hunt::resolve_command(plan.command, environment.python),
                         std::filesystem::current_path(),
                         std::string(kSanitizerNames[int(sanitizer)]),
                         {plan.settings.seed.value_or(random_seed())}};
  Session::check(recipe);
  Session session(recipe, plan.destination);
  terminal::print_status(text("seed {}; sanitizer: {}; hunting {}", recipe.plan.seed,
                              recipe.sanitizer, printable(recipe.command[0])));
  return session.record([&] { hunt_until_failure(session, recipe, plan); });
}

bool is_hunt_reproducer(const std::string& path) {
  return path.ends_with(".hunt") || (std::filesystem::is_regular_file(path) &&
                                     trim(read_file_or_nothing(path)).starts_with('{'));
}

Status replay_hunt(const ReplayPlan& plan, bool under_gdb) {
  Recipe recipe = load_recipe(plan);
  recipe.plan.stops_in_debugger = under_gdb;
  Session::check(recipe);
  Session session(recipe, {plan.out});
  return session.record([&] { replay_recipe(session, recipe, plan); });
}

void minimize_hunt(const ReplayPlan& plan, std::optional<double> seconds) {
  const Recipe recipe = load_recipe(plan);
  Session::check(recipe);
  Session session(recipe, {plan.out});
  const Run run = run_until_failure(session, recipe, kAttempts).first;
  if (!run.failure)
    throw InputError(text("{} does not fail here, so there is nothing to minimise", plan.file));
  const Finding& finding = session.add_finding(recipe, run);
  session.triage(recipe, run, {seconds.value_or(kMinimizeSeconds), kAttempts});
  std::filesystem::path smaller;
  if (plan.out.empty()) {
    smaller = std::filesystem::path(plan.file).replace_extension(".min.hunt");
    write_atomically(smaller, reproducer_text(finding));
  }
  session.print_rate(smaller);
}

}  // namespace tensorsan
