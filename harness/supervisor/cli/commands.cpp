#include "supervisor/cli/commands.hpp"

#include <algorithm>
#include <filesystem>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/campaigns/accept.hpp"
#include "supervisor/campaigns/check.hpp"
#include "supervisor/campaigns/export.hpp"
#include "supervisor/campaigns/fuzz.hpp"
#include "supervisor/campaigns/gate.hpp"
#include "supervisor/campaigns/hunt/campaign.hpp"
#include "supervisor/campaigns/information.hpp"
#include "supervisor/campaigns/replay.hpp"
#include "supervisor/campaigns/run.hpp"
#include "supervisor/campaigns/soak.hpp"
#include "supervisor/campaigns/stored_results.hpp"

namespace tensorsan {
namespace {

Environment environment_in(const Options& options) {
  return {.python = options.python(),
          .julia = options.julia,
          .sanitizer = options.sanitizer,
          .compute_sanitizer = options.compute_sanitizer,
          .memory_cap = options.memory.value_or(0),
          .call_timeout = options.call_timeout};
}

SearchSettings settings_in(const Options& options) {
  return {.environment = environment_in(options),
          .budget = {options.seconds, options.programs},
          .seed = options.seed,
          .jobs = options.jobs,
          .fail_fast = options.fail_fast,
          .scheduler = options.scheduler,
          .steps = options.steps};
}

std::string folder_in(const Options& options) {
  return options.out.empty() ? kUsualFolder : options.out;
}

Destination destination_in(const Options& options) {
  return {.folder = folder_in(options), .baseline = options.baseline, .is_strict = options.strict};
}

std::vector<FuzzCallsPlan> call_plans_in(const Options& options,
                                         const std::vector<std::string>& modules) {
  if (modules.empty() &&
      (!options.examples.empty() || !options.only.empty() || options.recording_seconds))
    throw InputError("--from, --only and --record-time go with `fuzz calls`, or with --calls");
  std::vector<FuzzCallsPlan> plans;
  for (const std::string& module : modules) {
    // With several modules, a glob belongs to the one that it starts with.
    std::vector<std::string> only = options.only;
    std::erase_if(only, [&](const std::string& glob) {
      const auto claims_it = [&](const std::string& other) {
        return glob.starts_with(other + ".");
      };
      return !claims_it(module) && std::ranges::any_of(modules, claims_it);
    });
    plans.push_back({{module, options.examples, only}, options.recording_seconds});
  }
  return plans;
}

Targets targets_in(const Options& options) {
  return {.checked = options.checked,
          .scenarios = options.scenarios,
          .libraries = options.libraries,
          .fuzzed = options.fuzzed,
          .blas = options.blas,
          .calls = call_plans_in(options, options.called)};
}

ReplayPlan replay_plan_in(const Options& options) {
  return {.file = options.operands[0],
          .environment = environment_in(options),
          .blas = options.blas,
          .kernels = options.kernels,
          .attempts = options.attempts,
          .out = options.out};
}

// For a command that also takes the name of a known bug, in place of a file.
ReplayPlan with_known_program(ReplayPlan plan) {
  const auto& bugs = known_bugs();
  const auto bug = std::ranges::find(bugs, plan.file, &KnownBug::name);
  if (std::filesystem::is_regular_file(plan.file)) return plan;
  if (bug == bugs.end()) {
    if (std::filesystem::exists(plan.file) || plan.file.find_first_of("./") != std::string::npos)
      return plan;
    throw InputError(
        text("no file or known bug is called {}; `tensorsan list` shows the known bugs",
             printable(plan.file)));
  }
  if (!std::filesystem::exists(bug->program_path()))
    throw InputError(
        text("no program is stored for {}; search for it, and use its reproducer", bug->name));
  plan.file = bug->program_path();
  plan.known_bug = bug->name;
  return plan;
}

std::vector<std::string> result_folders_in(const Options& options) {
  return options.operands.empty() ? std::vector{folder_in(options)} : options.operands;
}

template <typename Plan>
Status run_plan(Plan plan, const Options& options) {
  return run_alone(campaign_for(std::move(plan)), settings_in(options), destination_in(options));
}

// The options that a cluster's driver passes on to each shard. It sets the others itself.
std::vector<std::string> shard_arguments_in(const Options& options) {
  std::vector<std::string> arguments;
  for (const auto& [name, value] : options.given) {
    if (contains(words_of("scheduler out time seed baseline"), name)) continue;
    arguments.push_back(value.empty() ? "--" + name : text("--{}={}", name, value));
  }
  return arguments;
}

}  // namespace

std::string report_folder_of(std::string_view command, const Options& options) {
  if (contains(words_of("run check fuzz hunt gate soak"), command)) return folder_in(options);
  // Other commands may have been pointed at the very results that they were to read.
  const auto reads_it = [&](const std::string& operand) {
    const auto inside = std::filesystem::proximate(operand, options.out);
    return !inside.string().starts_with("..");
  };
  const bool writes_one = command == "replay" || (command == "report" && !options.operands.empty());
  if (!writes_one || options.out.empty() || std::ranges::any_of(options.operands, reads_it))
    return {};
  return options.out;
}

Status run_command(const Options& options) {
  return run_plan(
      RunPlan{
          .scenarios = options.operands, .libraries = options.libraries, .is_whole_command = true},
      options);
}

Status check_command(const Options& options) {
  return run_plan(CheckPlan{.library = options.operands[0],
                            .scenarios = options.scenarios,
                            .shows_all_rules = options.rules,
                            .examples = options.examples},
                  options);
}

Status fuzz_command(const Options& options) {
  const std::string& subject = options.operands[0];
  const auto calls = call_plans_in(options, {options.operands.begin() + 1, options.operands.end()});
  if (subject == "gemm")
    return run_plan(FuzzGemmPlan{options.targets, options.blas, options.kernels}, options);
  if (subject != "dlpack" && subject != "calls")
    throw InputError(text("`fuzz` takes calls, dlpack or gemm, not `{}`", printable(subject, 40)));
  if (!options.blas.empty() || !options.kernels.empty() || options.compute_sanitizer)
    throw InputError("--blas, --kernels and --compute-sanitizer go with `fuzz gemm`");
  if (subject == "dlpack") return run_plan(FuzzDlpackPlan{options.targets}, options);
  if (!options.targets.empty())
    throw InputError("`fuzz calls` takes no --target; choose functions with --only");
  return run_plan(calls[0], options);
}

Status hunt_command(const Options& options) {
  return run_hunt({.command = options.operands,
                   .settings = settings_in(options),
                   .destination = destination_in(options),
                   .attempts = options.attempts,
                   .is_quick = options.quick || options.once,
                   .runs_once = options.once});
}

Status gate_command(const Options& options) {
  return run_gate({.targets = targets_in(options),
                   .reproducers = options.reproducers,
                   .settings = settings_in(options),
                   .destination = destination_in(options)});
}

Status soak_command(const Options& options) {
  const SoakPlan plan = {.targets = targets_in(options),
                         .settings = settings_in(options),
                         .destination = destination_in(options),
                         .disk = options.disk,
                         .shard = options.shard,
                         .shards = options.shards};
  if (!options.cluster.empty())
    return run_soak_on_cluster(plan, options.cluster, shard_arguments_in(options));
  return run_soak(plan);
}

Status accept_command(const Options& options) {
  accept_findings({.folders = result_folders_in(options),
                   .baseline = options.baseline.empty() ? kUsualBaseline : options.baseline,
                   .reason = options.reason,
                   .ids = options.ids});
  return Status::passed;
}

Status report_command(const Options& options) {
  return merge_reports({result_folders_in(options), options.out, options.baseline});
}

Status replay_command(const Options& options) {
  if (is_hunt_reproducer(options.operands[0]))
    return replay_hunt(replay_plan_in(options), options.gdb);
  if (options.gdb) throw InputError("--gdb takes the reproducer of a hunt");
  // Only here may there be several interpreters, which a plan has no place for.
  Options others = options;
  others.pythons.clear();
  return replay_program(with_known_program(replay_plan_in(others)), options.pythons);
}

Status minimize_command(const Options& options) {
  const ReplayPlan plan = replay_plan_in(options);
  (is_hunt_reproducer(plan.file) ? minimize_hunt : minimize_program)(plan, options.seconds);
  return Status::passed;
}

Status export_command(const Options& options) {
  if (is_hunt_reproducer(options.operands[0]))
    throw InputError("a hunt's finding is in your own program, so there is no script to export");
  export_program(with_known_program(replay_plan_in(options)));
  return Status::passed;
}

Status list_command(const Options&) {
  print_catalogue();
  return Status::passed;
}

Status doctor_command(const Options& options) {
  print_diagnosis(environment_in(options), options.libraries);
  return Status::passed;
}

}  // namespace tensorsan
