#include "supervisor/campaigns/evidence.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "core/gemm/conventions.hpp"
#include "core/program/parser.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

constexpr uint64_t kFewestPrograms = 16;
constexpr uint64_t kMostWorkersLost = 5;
// A library that takes only one rank and one type still passes.
constexpr std::array<std::string_view, 12> kPlainShapes = {
    "3", "8", "17", "64", "2x2", "3x4", "7x5", "8x8", "2x3x4", "4x4x3", "3x5x2", "2x3x4x4"};
constexpr size_t kFewestPlain = 3;
// Most libraries refuse some of what a search offers. Below this share they are looked at closer.
constexpr double kDoubtfulShare = 0.25;
// This is too little whatever a fresh worker does, as with a library that breaks after some calls.
constexpr double kUselessShare = 0.005;
constexpr uint64_t kTriesToJudgeShare = 1000;

enum class Direction { in, out };

std::string plain_steps(const RuntimeInfo& library, Direction direction, std::string_view shape,
                        std::string_view dtype) {
  const bool creates = direction == Direction::out && library.can("create");
  const std::string settings = text("shape={} dtype={}", shape, dtype);
  return creates ? text("t1 = create {} {}\n", library.name, settings)
                 : text("t0 = create native {}\nt1 = share t0 to={}\n", settings, library.name);
}

Result run_steps(Worker& worker, const std::string& steps) {
  return worker.run(parse_program("tensorsan 1\n" + steps + "end"));
}

// A library that only consumes tensors has no `__dlpack__` at all, which is no defect.
bool has_export_method(Worker& worker, const std::string& array_steps) {
  const Result result = run_steps(worker, array_steps + "probe t1 to=native rule=1\n");
  return !result.probe || result.probe->verdict != RuleVerdict::not_applicable;
}

std::string why_refused(Worker& worker, const RuntimeInfo& library, Direction direction) {
  std::string refusal;
  for (const DType& dtype : all_dtypes()) {
    if (!dtype.dlpack) continue;
    size_t taken = 0;
    for (const std::string_view shape : kPlainShapes) {
      const std::string array = plain_steps(library, direction, shape, dtype.name);
      const bool exports = direction == Direction::out;
      const Result result =
          run_steps(worker, array + (exports ? "t2 = export t1 version=legacy\n" : ""));
      // A failure is the search's business, and shows that the library's code ran.
      if (result.failure || result.was_cut_short) return {};
      const StepResult* declined = result.first_declined();
      if (exports && declined == &result.step_results.back()) {
        if (!has_export_method(worker, array)) return {};
        // Some tensors, such as read-only ones, can leave only in the versioned struct.
        if (run_steps(worker, array + "t2 = export t1\n").first_declined() == nullptr)
          declined = nullptr;
      }
      if (declined == nullptr && ++taken == kFewestPlain) return {};
      if (declined != nullptr && declined->status == StepStatus::refused && refusal.empty())
        refusal = text("with a {} tensor of shape {}, {}", dtype.name, shape, declined->describe());
    }
  }
  return refusal;
}

bool is_below(const Tally& tally, double share) {
  return double(tally.worked) <= share * double(tally.worked + tally.refused);
}

Tally tally_since(const std::string& action, const std::map<std::string, Tally>& before,
                  const std::map<std::string, Tally>& after) {
  const auto tally_in = [&](const std::map<std::string, Tally>& tallies) {
    const auto found = tallies.find(action);
    return found == tallies.end() ? Tally() : found->second;
  };
  return {tally_in(after).worked - tally_in(before).worked,
          tally_in(after).refused - tally_in(before).refused};
}

void require_library_worked(const RuntimeInfo& library, const std::map<std::string, Tally>& before,
                            bool is_fuzzed, ForkServer& server, Recorder& recorder) {
  const auto& after = recorder.summary.tallies;
  const Tally imports = tally_since(library.name + ":import.dlpack", before, after);
  const Tally exports = tally_since(library.name + ":export.dlpack", before, after);
  // A fuzzer keeps to the inputs that work, so its counts look well even if only one does.
  if (!is_fuzzed && !is_below(imports, kDoubtfulShare) && !is_below(exports, kDoubtfulShare))
    return;
  Worker worker(server);
  std::string reason = why_unusable(worker, library);
  if (reason.empty() && imports.refused >= kTriesToJudgeShare && is_below(imports, kUselessShare)) {
    reason = text("it refused {} of the {} tensors that the search offered it", imports.refused,
                  imports.refused + imports.worked);
  }
  if (!reason.empty()) recorder.add_gap(Gap::Kind::not_exercised, library.name, reason);
}

void require_backend_worked(const std::string& backend, const std::map<std::string, Tally>& before,
                            Recorder& recorder) {
  Tally sum;
  for (const auto& [action, tally] : recorder.summary.tallies) {
    if (!action.starts_with(backend + ":")) continue;
    const Tally more = tally_since(action, before, recorder.summary.tallies);
    sum = {sum.worked + more.worked, sum.refused + more.refused};
  }
  if (sum.refused >= kFewestPrograms && is_below(sum, kUselessShare)) {
    recorder.add_gap(Gap::Kind::not_exercised, backend,
                     text("it refused {} of {} products{}", sum.refused, sum.refused + sum.worked,
                          backend == gemm::kernel::kBackend ? "; the notes say with what"
                                                            : ", so its build is likely broken"));
  }
}

}  // namespace

std::string why_unusable(Worker& worker, const RuntimeInfo& library) {
  for (const Direction direction : {Direction::in, Direction::out}) {
    const bool imports = direction == Direction::in;
    if (imports ? !library.can("from_dlpack") : !library.offers.contains("dlpack")) continue;
    if (const std::string refusal = why_refused(worker, library, direction); !refusal.empty()) {
      return text("it {} next to nothing, so its build or its adapter is likely broken: {}",
                  imports ? "imports" : "exports", printable(refusal));
    }
  }
  return {};
}

void run_with_evidence(Search& search, const SearchPlan& plan, ForkServer& server,
                       Recorder& recorder) {
  const Summary& summary = recorder.summary;
  const auto tallies_before = summary.tallies;
  const uint64_t programs_before = summary.programs;
  const uint64_t lost_before = summary.workers_lost;
  search.run();
  if (plan.fail_fast && summary.has_new_finding()) return;

  const uint64_t programs = summary.programs - programs_before;
  if (programs < std::min(kFewestPrograms, plan.programs.value_or(kFewestPrograms))) {
    recorder.add_gap(
        is_interrupted() ? Gap::Kind::cut_short : Gap::Kind::not_exercised, recorder.campaign,
        text("the search ran only {} program(s) before {}", programs,
             is_interrupted() ? "it was interrupted"
                              : "its time was up; the library is slow, so raise --time"));
  }
  const uint64_t lost = summary.workers_lost - lost_before;
  if (lost > kMostWorkersLost && lost * 1000 > programs) {
    recorder.add_gap(
        Gap::Kind::not_exercised, recorder.campaign,
        text("{} workers were killed or stopped in {} programs, never twice by the same "
             "one; memory may have run out, or a library sends such signals at random",
             lost, programs));
  }
  for (const std::string& backend : server.setup.backends)
    require_backend_worked(backend, tallies_before, recorder);
  // The descriptor fuzzer offers odd tensors on purpose, and a GPU's runtimes take none from a CPU.
  if (is_interrupted() || plan.fuzz_target == "descriptors" || server.setup.uses_gpu) return;
  for (const RuntimeInfo& runtime : server.hello.runtimes) {
    if (server.hello.loaded.contains(runtime.name))
      require_library_worked(runtime, tallies_before, !plan.fuzz_target.empty(), server, recorder);
  }
}

}  // namespace tensorsan
