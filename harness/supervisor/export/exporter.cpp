#include "supervisor/export/exporter.hpp"

#include <algorithm>

#include "core/program/device_operations.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/export/scripts.hpp"
#include "supervisor/processes/worker.hpp"

namespace tensorsan::exporting {
namespace {

constexpr size_t kMostSteps = 100;

// A worker names only the first step that did not run, so each is tried after those that did.
Setbacks find_setbacks(ForkServer& server, const Finding& finding) {
  const std::vector<Step>& steps = finding.program.steps;
  const Signature& signature = finding.failure.signature;
  const auto defines = [](const Program& program, int id) {
    return id == kNoHandle || std::ranges::count(program.steps, id, &Step::result) > 0;
  };
  Setbacks setbacks;
  Program done = finding.program;
  done.steps.clear();
  Worker worker(server);
  for (int index = 0; index < int(steps.size()); ++index) {
    Step step = steps[index];
    const auto exists = [&](int id) { return defines(done, id); };
    if (!exists(step.body_of) || !std::ranges::all_of(step.operands, exists)) continue;
    step.thread = Thread::main;
    step.switches.clear();
    step.fail_allocation = 0;
    done.steps.push_back(step);
    if (step.body_of != kNoHandle || step.name() == "exit") continue;
    const Result result = worker.run(done);
    // A run that fails does not say what was refused, but its signature does.
    const bool refused_last = result.failure && (signature.traits.contains("refused") ||
                                                 signature.check == "refused-but-changed");
    const bool is_own = result.refusal().starts_with(text("`{}`", step.name()));
    if (is_own && result.refusal().find("` was skipped") != std::string::npos) {
      setbacks.skipped.insert(index);
    } else if (is_own || (refused_last &&
                          (index == finding.failure.step || index + 1 == int(steps.size())))) {
      setbacks.refused.insert(index);
    } else {
      continue;
    }
    done.steps.pop_back();
  }
  return setbacks;
}

// A library that has no versioned capsules got legacy requests from the worker.
void ask_for_legacy(Step& step) {
  if (step.operation->find("version") >= 0) step.set("version", "legacy");
}

// ASan moves every block that is resized; other allocators do so only if it grows far enough.
void grow_further(Step& step) {
  if (step.name() == "resize") step.set("count", kMaxElements);
}

// Shortest and most faithful first.
std::vector<Script> drafts_for(const Finding& finding, const Hello& environment,
                               const Setbacks& setbacks) {
  std::vector<Script> drafts;
  for (const auto adjust : {+[](Step&) {}, ask_for_legacy, grow_further}) {
    Finding adjusted = finding;
    std::ranges::for_each(adjusted.program.steps, adjust);
    const Story story(adjusted, environment, setbacks);
    for (const bool careful : {false, true}) {
      Script draft = (uses_c_library(story) ? library_script : python_script)(story, careful);
      if (std::ranges::count(drafts, draft.source, &Script::source) == 0) {
        drafts.push_back(std::move(draft));
      }
    }
  }
  return drafts;
}

}  // namespace

std::string race_remark() {
  return text(
      "tensorsan forces the order of the threads. The script can only start them together, "
      "{} times, and so may miss the fault.",
      kRaces);
}

std::string heading(const Finding& finding, std::string_view marker) {
  const Failure& failure = finding.failure;
  return text("{0} {1}\n{0} {2} if the bug is there, and exits 0 if not.\n", marker,
              printable(finding.known != nullptr ? finding.known->title : failure.title),
              failure.kind == Kind::deadlock ? "Hangs until an alarm ends it"
                                             : text("Crashes or exits {}", kFaultStatus));
}

Export export_script(ForkServer& server, const Finding& finding, const std::filesystem::path& stem,
                     int attempts) {
  const std::string python = launch_for({server.setup.python, Sanitizer::none}).arguments[0];
  std::vector<Script> drafts;
  try {
    if (finding.program.steps.size() > kMostSteps) {
      throw Unsupported{"it is too long; `tensorsan minimize` shortens it"};
    }
    if (finding.program.repeats > 1) throw Unsupported{"it shows only after many repeats"};
    if (uses_device(finding.program)) throw Unsupported{"it needs a GPU"};
    drafts = finding.program.backends().empty()
                 ? drafts_for(finding, server.hello, find_setbacks(server, finding))
                 : product_scripts(finding, server.hello, server.setup, python);
  } catch (const Unsupported& unsupported) {
    return {std::nullopt, {}, {}, unsupported.reason};
  }

  const bool is_flaky = finding.reproduced < finding.attempts;
  // Which of a wrong result and a crash a wild access gives depends on what lies there.
  const bool is_wild =
      !finding.program.backends().empty() && finding.failure.kind != Kind::deadlock;
  const Kind kind = is_wild ? Kind::crash : finding.failure.kind;
  std::optional<Export> first;
  for (const Script& draft : drafts) {
    Export done = {
        draft, stem.string() + (draft.language == Language::cpp ? ".cpp" : ".py"), {}, {}};
    write_atomically(done.path, draft.source);
    done.trial = try_script(draft, done.path, python, kind, attempts, is_flaky);
    if (done.trial.failed > 0) return done;
    if (!first) first = done;
  }
  write_atomically(first->path, first->script->source);
  return *first;
}

std::string verdict(const Export& done) {
  if (!done.script) return text("No standalone script was written: {}.", done.obstacle);
  const Trial& trial = done.trial;
  if (trial.failed > 0) {
    return text("Confirmed: without tensorsan, the script showed the fault {} times of {}.",
                trial.failed, trial.attempts);
  }
  return text("Not confirmed: without tensorsan, the script {} and did not show the fault.",
              trial.ending);
}

}  // namespace tensorsan::exporting
