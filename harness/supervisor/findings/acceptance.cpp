#include "supervisor/findings/acceptance.hpp"

#include <algorithm>

#include "core/program/parser.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/findings/call_groups.hpp"
#include "supervisor/findings/first_ids.hpp"
#include "supervisor/findings/triage.hpp"
#include "supervisor/processes/elf_file.hpp"

namespace tensorsan {
namespace {

constexpr size_t kCallersToSearch = 8;

// A rebuild may strip a function's name, rename it, or inline it or stop inlining it. If the old
// function is still there and had no part in the fault, the fault is another one.
bool may_have_moved(const Location& accepted, const Failure& failure) {
  const std::vector<Frame> frames = faulting_frames(failure, kCallersToSearch);
  if (frames.empty() || !accepted.is_named() || !location_of(frames[0]).is_named()) return true;
  const auto is_accepted = [&](const Frame& frame) {
    return location_of(frame).function == accepted.function;
  };
  return std::ranges::any_of(frames, is_accepted) ||
         !defines_function(frames[0].module, accepted.function);
}

// Whether the failure of an entry's own program is still the one that was accepted.
bool is_still_shown(const std::string& id, const Acceptance& entry,
                    const FailingProgram& replayed) {
  if (entry.cause.symptom.empty()) {
    // A listed bug had one id for all of its signatures.
    return fits_first_id(replayed.failure.signature, id) ||
           std::ranges::count(known_bugs(), id, &KnownBug::id) > 0;
  }
  const Cause now = plain_cause(replayed.failure, replayed.program);
  return can_show_as(entry.cause.symptom, now.symptom) && now.access == entry.cause.access &&
         may_have_moved(entry.cause.location, replayed.failure);
}

std::optional<Finding> replay(const std::string& id, const Acceptance& entry, ForkServer& server) {
  const Program program = entry.parsed_program();
  const auto failure = server.can_run(program) ? first_failure(server, program) : std::nullopt;
  if (!failure || !is_still_shown(id, entry, {program, *failure})) return std::nullopt;
  if (entry.cause.symptom.empty()) return diagnose(server, {program, *failure});
  // The conditions stay as they were accepted: if the bug now needs less, that is news.
  Finding finding = {id, *failure, program};
  const Cause now = plain_cause(*failure, program);
  finding.cause = entry.cause;
  finding.cause.location = now.location;
  finding.cause.instructions = now.instructions;
  return finding;
}

const std::optional<Finding>& replayed(const std::string& id, const Acceptance& entry,
                                       ForkServer& server) {
  const Hello& hello = server.hello;
  std::string setup = text("{} {} {} {}", hello.sanitizer, join(server.setup.backends, " "),
                           server.setup.blas, hello.kernels);
  for (const RuntimeInfo& runtime : hello.runtimes) setup += " " + runtime.name;
  if (!entry.replays.contains(setup)) entry.replays[setup] = replay(id, entry, server);
  return entry.replays[setup];
}

// Whether what the baseline stores is enough to tell.
bool plainly_explains(const Acceptance& entry, const Finding& finding) {
  if (calls::is_group(entry.cause)) return calls::covers(entry.cause, finding);
  // One symptom stands for another only while the entry's own program still shows the first.
  return entry.cause.symptom == finding.cause.symptom && explains(entry.cause, finding.cause);
}

bool is_worth_replaying(const Acceptance& entry, const Finding& finding) {
  const Cause& accepted = entry.cause;
  return accepted.symptom.empty() || can_show_as(accepted.symptom, finding.cause.symptom) ||
         (!finding.cause.instructions.empty() && accepted.access == finding.cause.access);
}

bool explains_by_program(const std::string& id, const Acceptance& entry, const Finding& finding,
                         ForkServer* server) {
  if (calls::is_group(entry.cause)) return false;
  if (server != nullptr && is_worth_replaying(entry, finding)) {
    if (const auto& shown = replayed(id, entry, *server)) return is_same_bug(*shown, finding);
  }
  if (!entry.cause.symptom.empty()) {
    // The finding may be from a report that stored no causes.
    return finding.cause.symptom.empty() && !finding.hunted &&
           entry.parsed_program().steps == finding.program.steps;
  }
  return had_first_id(finding, id, entry.parsed_program());
}

}  // namespace

Program Acceptance::parsed_program() const {
  try {
    return program.empty() ? Program() : parse_program(program);
  } catch (const InputError&) {
    return {};
  }
}

void apply_baseline(const Baseline& baseline, Finding& finding, ForkServer* server) {
  finding.accepted.clear();
  auto found = baseline.find(finding.id);
  // A group keeps its id as it grows.
  if (found != baseline.end() && calls::is_group(found->second.cause) &&
      !calls::covers(found->second.cause, finding))
    return;
  // Nothing needs to be run for a finding that fails no run anyway.
  const bool needs_entry = found == baseline.end() && finding.known == nullptr;
  if (needs_entry) {
    found = std::ranges::find_if(
        baseline, [&](const auto& entry) { return plainly_explains(entry.second, finding); });
  }
  if (needs_entry && found == baseline.end()) {
    if (!finding.is_new()) server = nullptr;
    found = std::ranges::find_if(baseline, [&](const auto& entry) {
      return explains_by_program(entry.first, entry.second, finding, server);
    });
  }
  if (found == baseline.end()) return;
  finding.id = found->first;
  finding.accepted = found->second.reason;
}

}  // namespace tensorsan
