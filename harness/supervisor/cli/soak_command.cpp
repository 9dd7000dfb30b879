#include <unistd.h>

#include <algorithm>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "scenarios/scenarios.hpp"
#include "supervisor/campaigns/corpus.hpp"
#include "supervisor/campaigns/soak_scheduler.hpp"
#include "supervisor/cli/parts.hpp"
#include "supervisor/report/loader.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

namespace fs = std::filesystem;

constexpr double kSoakSeconds = 3600;
// Each turn starts an interpreter, which takes seconds.
constexpr double kTurns = 60;
constexpr double kShortestTurn = 3;
constexpr double kLongestTurn = 300;
constexpr double kSplitsScenariosFrom = 1800;
constexpr uint64_t kUsualMemory = uint64_t{4} << 30;
constexpr uint64_t kUsualDisk = uint64_t{1} << 30;

std::vector<Part> soak_parts(Options options, double seconds) {
  const bool names_nothing = options.checked.empty() && options.fuzzed.empty() &&
                             options.scenarios.empty() && options.blas.empty();
  if (names_nothing) {
    options.fuzzed = {"dlpack", "numpy", "torch", "aten", "eigen"};
    for (const Scenario& scenario : all_scenarios()) options.scenarios.emplace_back(scenario.name);
  }
  std::vector<Part> parts;
  for (Part& part : parts_of(options)) {
    if (part.search != search_scenarios) {
      parts.push_back(std::move(part));
    } else if (seconds < kSplitsScenariosFrom || options.scenarios.empty()) {
      if (names_nothing) part.options.operands.clear();
      parts.push_back({"run", part.search, part.options});
    } else {
      for (const std::string& scenario : options.scenarios) {
        part.options.operands = {scenario};
        parts.push_back({"run " + scenario, part.search, part.options});
      }
    }
  }
  // The fuzzers run one thread, in which TSan would have nothing to see.
  for (size_t at = 0, count = parts.size(); at < count && !options.sanitizer; ++at) {
    if (parts[at].search == fuzz_subject) continue;
    Part twin = parts[at];
    twin.name += " under TSan";
    twin.options.sanitizer = Sanitizer::thread;
    parts.push_back(std::move(twin));
  }
  return parts;
}

void resume(const Options& options, Recorder& recorder) {
  Summary& summary = recorder.summary;
  const std::string shard = text("{}/{}", options.shard, options.shards);
  if (!fs::exists(recorder.folder / "report.json")) {
    summary.soak = {shard, 0, {}};
    return;
  }
  Summary stored = load_summary(recorder.folder);
  if (!stored.soak)
    throw InputError(text("{} holds the results of another command; choose another --out",
                          recorder.folder.string()));
  if (stored.soak->shard != shard || options.seed.value_or(stored.seed) != stored.seed) {
    throw InputError(text("{} holds shard {} of a soak with seed {}; choose another --out",
                          recorder.folder.string(), printable(stored.soak->shard, 20),
                          stored.seed));
  }
  stored.python = summary.python;
  stored.accepted = summary.accepted;
  stored.interrupted = false;
  for (Finding& finding : stored.findings) stored.judge(finding);
  summary = std::move(stored);
  terminal::print(
      text("resuming after {:.0f} s, with {}", summary.seconds, terminal::counts_text(summary)));
}

// False if the part cannot run here.
bool take_turn(const Part& part, double seconds, uint64_t seed, Recorder& recorder) {
  Summary& summary = recorder.summary;
  Options options = part.options;
  options.seconds = seconds;
  options.seed = seed;
  options.programs.reset();
  options.memory = options.memory.value_or(kUsualMemory);
  if (part.search == check_library) summary.rules.clear();
  terminal::print(text("\n== {}, for {:.0f} s", printable(part.name), seconds));
  try {
    part.search(options, recorder);
  } catch (const InputError& error) {
    recorder.save();  // If it was the disk that failed, this ends the soak.
    if (is_interrupted()) return true;
    summary.environment.skipped[part.name] = error.what();
    terminal::print(text("skipped {}: {}", printable(part.name), error.what()));
    return false;
  }
  return true;
}

// The driver calls this program again, for each shard and to merge them.
[[noreturn]] void hand_to_cluster(const Options& options) {
  std::vector<std::string> arguments = {own_python(),
                                        library_folder() / "python/cluster_soak.py",
                                        fs::read_symlink("/proc/self/exe"),
                                        options.cluster,
                                        options.folder(),
                                        text("{}", options.seconds.value_or(kSoakSeconds)),
                                        text("{}", options.seed.value_or(0)),
                                        options.baseline};
  for (const auto& [name, value] : options.given) {
    if (contains(words_of("scheduler out time seed baseline"), name)) continue;
    arguments.push_back(name == "fail-fast" ? "--fail-fast" : text("--{}={}", name, value));
  }
  execv(arguments[0].c_str(), pointers_to(arguments).data());
  throw InputError(text("cannot start {}", arguments[0]));
}

}  // namespace

Status soak_command(const Options& options) {
  if (!options.cluster.empty()) {
    if (options.shards > 1)
      throw InputError("--scheduler makes its own shards, so it takes no --shard");
    if (!options.baseline.empty()) load_baseline(options.baseline);
    hand_to_cluster(options);
  }
  const double budget = options.seconds.value_or(kSoakSeconds);
  std::vector<Part> parts = soak_parts(options, budget);
  for (const std::string& scenario : options.scenarios) {
    if (find_scenario(scenario) == nullptr)
      throw InputError(
          text("unknown scenario `{}`; `tensorsan list` shows them", printable(scenario, 40)));
  }
  Recorder recorder(options);
  Summary& summary = recorder.summary;
  resume(options, recorder);
  recorder.print_seed();
  recorder.keep_refreshing();
  const bool names_parts = !(options.checked.empty() && options.fuzzed.empty() &&
                             options.scenarios.empty() && options.blas.empty());
  const double usual_turn = std::clamp(budget / kTurns, kShortestTurn, kLongestTurn);
  while (!parts.empty() && summary.seconds < budget && !is_interrupted() &&
         !(options.fail_fast && summary.has_new_finding())) {
    std::vector<std::string> names(parts.size());
    std::ranges::transform(parts, names.begin(), &Part::name);
    const size_t chosen =
        next_part(*summary.soak, names, (options.shard - 1) * parts.size() / options.shards);
    // Counted and stored first, so that a resumed soak repeats no seed.
    const uint64_t stream = summary.soak->rounds++ * options.shards + options.shard;
    recorder.save();
    const double started = summary.seconds;
    const uint64_t known = recorder.count_behaviours();
    const Stopwatch clock;
    const double turn = std::clamp(budget - started, 1.0, usual_turn);
    if (!take_turn(parts[chosen], turn, Random(summary.seed, stream).next() >> 11, recorder)) {
      // What the user asked for by name must not be left out quietly.
      if (names_parts && !names[chosen].ends_with("TSan"))
        throw InputError(summary.environment.skipped[names[chosen]]);
      parts.erase(parts.begin() + chosen);
    }
    summary.seconds = std::max(summary.seconds, started + clock.seconds());
    record_turn(*summary.soak, names[chosen], summary.seconds - started,
                std::max(recorder.count_behaviours(), known) - known);
    if (const size_t removed = fit_on_disk(recorder.folder, options.disk.value_or(kUsualDisk));
        removed > 0) {
      terminal::print_status(text("removed {} corpus files, to keep within --disk", removed));
    }
    render(summary, recorder.folder);
  }
  return recorder.finish();
}

}  // namespace tensorsan
