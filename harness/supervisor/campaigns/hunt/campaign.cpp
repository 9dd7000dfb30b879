#include "supervisor/campaigns/hunt/campaign.hpp"

#include <algorithm>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/campaigns/hunt/command.hpp"
#include "supervisor/campaigns/hunt/search.hpp"
#include "supervisor/findings/triage.hpp"
#include "supervisor/processes/process.hpp"
#include "supervisor/report/json.hpp"
#include "supervisor/report/store.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

using hunt::Output;
using hunt::Recipe;
using hunt::Run;
using hunt::Session;

constexpr double kMinimizeSeconds = 300;
constexpr size_t kLargestRecipe = size_t{1} << 26;

bool never(const Run&) { return false; }

Recipe load_recipe(const ReplayPlan& plan) {
  const std::string& path = plan.file;
  const std::string content = read_file(path, kLargestRecipe);
  try {
    // A long run has any number of events, so only the size of the file limits them.
    check_json_limits(content, kLargestRecipe);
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
    if (run.needs_asan)
      throw InputError("the program loads a library that was built with ASan; hunt it again");
    if (!run.failure && run.status != 0)
      throw InputError(
          text("the program {} by itself; no memory bug was seen", describe_status(run.status)));
    if (run.failure || attempt == attempts) return {run, attempt};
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
    session.print_rate(finding, plan.file);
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
  const Sanitizer sanitizer = environment.sanitizer.value_or(Sanitizer::none);
  const Recipe recipe = {hunt::resolve_command(plan.command, environment.python),
                         std::filesystem::current_path(),
                         std::string(kSanitizerNames[int(sanitizer)]),
                         {plan.settings.seed.value_or(random_seed())}};
  Session session(recipe, plan.destination);
  terminal::print_status(
      text("seed {}; hunting {}", recipe.plan.seed, printable(recipe.command[0])));
  return session.record([&] { hunt::search(session, recipe, plan); });
}

bool is_hunt_reproducer(const std::string& path) {
  return path.ends_with(".hunt") || (std::filesystem::is_regular_file(path) &&
                                     trim(read_file_or_nothing(path)).starts_with('{'));
}

Status replay_hunt(const ReplayPlan& plan, bool under_gdb) {
  Recipe recipe = load_recipe(plan);
  recipe.plan.stops_in_debugger = under_gdb;
  Session session(recipe, {plan.out});
  return session.record([&] { replay_recipe(session, recipe, plan); });
}

void minimize_hunt(const ReplayPlan& plan, std::optional<double> seconds) {
  const Recipe recipe = load_recipe(plan);
  Session session(recipe, {plan.out});
  const Run run = run_until_failure(session, recipe, kAttempts).first;
  if (!run.failure)
    throw InputError(text("{} does not fail here, so there is nothing to minimise", plan.file));
  const Finding finding =
      session.triage(recipe, run, {seconds.value_or(kMinimizeSeconds), kAttempts},
                     session.add_finding(recipe, run));
  std::filesystem::path smaller;
  if (plan.out.empty()) {
    smaller = std::filesystem::path(plan.file).replace_extension(".min.hunt");
    write_atomically(smaller, reproducer_text(finding));
  }
  session.print_rate(finding, smaller);
}

}  // namespace tensorsan
