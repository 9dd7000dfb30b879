#include "supervisor/campaigns/gpu_rules.hpp"

#include <algorithm>

#include "core/program/parser.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

using enum RuleVerdict;

// In all of these, LIB is the tested runtime, and `;` parts steps.
struct PlainUse {
  std::string_view ability;
  std::string_view steps;
};
constexpr PlainUse kPlainUses[] = {
    {"allocate", "t0 = allocate LIB count=64"},
    {"fill", "t0 = allocate LIB count=64; fill t0"},
    {"duplicate", "t0 = allocate LIB count=64; t1 = duplicate t0"},
    {"transfer", "t0 = allocate LIB count=64; t1 = transfer t0"},
    {"differentiate", "t0 = allocate LIB count=64; t1 = callback; t2 = differentiate t0 t1"},
    {"lend", "t0 = allocate native count=64; t1 = lend t0 to=LIB"},
    {"allocate", "t0 = allocate LIB count=64; t1 = lend t0 to=native"},
};

struct StreamCase {
  int rule;
  std::string steps;
  RuleVerdict if_refused = not_applicable;
};

// The tensor's values are queued behind a stall, so a consumer that does not wait misses them. They
// are our own kernel's, so the producer needs none.
std::string late_values(std::string_view producer, int stream) {
  return text("t0 = allocate native stream={0}; stall t0; t1 = allocate {1} count=64 stream={0}; ",
              stream, producer);
}

std::string exchange(std::string_view producer, int stream, std::string_view settings) {
  return text("{}t2 = lend t1 {}; fetch t2; drain", late_values(producer, stream), settings);
}

std::vector<StreamCase> stream_cases() {
  return {
      {61, exchange("native", 1, "to=LIB stream=2")},
      {61, exchange("native", 0, "to=LIB stream=2")},
      {62, exchange("LIB", 1, "to=native stream=2")},
      {62, exchange("LIB", 0, "to=native stream=2")},
      {63, exchange("LIB", 1, "to=native stream=2 names=no-waiting")},
      {64, exchange("native", 1, "to=LIB stream=0")},
      {64, exchange("LIB", 1, "to=native stream=0")},
      {64, exchange("LIB", 1, "to=native stream=0 names=none")},
      // The standard lets a producer support no stream but None.
      {64, exchange("LIB", 1, "to=native stream=2 names=per-thread"), note},
      {66, late_values("LIB", 1) + "fetch t1 by=export"},
      {67,
       "t0 = allocate LIB stream=1 large=yes; stall t0; t1 = lend t0 to=native stream=2 copy=yes; "
       "fetch t1; drain"},
      {67, exchange("LIB", 1, "to=native stream=2 copy=yes")},
      {68, "t0 = allocate native; t1 = lend t0 to=LIB"},
  };
}

Program program_for(std::string_view steps, const RuntimeInfo& library) {
  std::string listing = "tensorsan 1\n";
  for (const std::string_view piece : split(steps, ";")) {
    std::string step(trim(piece));
    if (const size_t at = step.find("LIB"); at != step.npos) step.replace(at, 3, library.name);
    listing += step + "\n";
  }
  return parse_program(listing + "end");
}

class StreamRuleChecker {
 public:
  StreamRuleChecker(Worker& worker, Search& search, Summary& summary, const RuntimeInfo& library)
      : worker_(worker), search_(search), summary_(summary), library_(library) {}

  // Its verdict is the worst that any of its programs earns. A rule with none is left out.
  void check(const Rule& rule) {
    std::optional<Judgement> worst;
    for (const StreamCase& tried : cases_) {
      if (tried.rule != rule.number || (worst && worst->verdict == fail)) continue;
      Judgement judged = judge(rule, tried);
      if (!worst || judged.verdict > worst->verdict) worst = std::move(judged);
    }
    if (!worst) return;
    summary_.rules.push_back({rule.number, text("{}: {}", library_.name, rule.summary),
                              std::string(kRuleVerdictNames[int(worst->verdict)]), worst->detail,
                              worst->finding, std::string(kStrengthNames[int(rule.strength)]),
                              rule.source});
  }

 private:
  struct Judgement {
    RuleVerdict verdict = pass;
    std::string detail = {};
    std::string finding = {};
  };

  Judgement judge(const Rule& rule, const StreamCase& tried) {
    Judgement not_run = {not_applicable, "not run: the check was cut short"};
    if (search_.is_stopping()) return not_run;
    const Program program = program_for(tried.steps, library_);
    const Result result = worker_.run(program);
    if (result.was_cut_short) return not_run;
    ++summary_.programs;
    summary_.steps += result.steps;
    summary_.notes.insert(result.notes.begin(), result.notes.end());
    if (result.failure) {
      const std::string id = search_.adopt({*result.failure, program, {}, clock_.seconds()});
      return {summary_.has_finding(id) ? fail : note, result.failure->title, id};
    }
    if (const StepResult* declined = result.first_declined()) {
      return {declined->status == StepStatus::refused ? tried.if_refused : not_applicable,
              declined->describe()};
    }
    // What `lend` remarks on is allowed, and only not recommended.
    if (result.probe && rule.strength == Strength::should)
      return {result.probe->verdict, result.probe->detail};
    return {};
  }

  Worker& worker_;
  Search& search_;
  Summary& summary_;
  const RuntimeInfo& library_;
  const std::vector<StreamCase> cases_ = stream_cases();
  const Stopwatch clock_;
};

}  // namespace

std::string why_unusable_on_gpu(Worker& worker, const RuntimeInfo& library) {
  for (const PlainUse& use : kPlainUses) {
    if (!library.can(use.ability)) continue;
    const Result result = worker.run(program_for(use.steps, library));
    const StepResult* declined = result.first_declined();
    // A failure is the search's business, and shows that the library's code ran.
    if (result.failure || declined == nullptr || declined->status != StepStatus::refused) continue;
    // A library that only consumes tensors has no `__dlpack__` at all, which is no defect.
    if (use.steps.ends_with("to=native") && declined->exception == "AttributeError") continue;
    return text("its build or its adapter is likely broken: with a plain tensor, {}",
                printable(declined->describe()));
  }
  return {};
}

void check_gpu_libraries(ForkServer& server, Search& search, Recorder& recorder) {
  Worker worker(server);
  for (const RuntimeInfo& library : server.hello.runtimes) {
    if (library.library.empty()) continue;
    if (const std::string why = why_unusable_on_gpu(worker, library); !why.empty())
      recorder.add_gap(Gap::Kind::not_exercised, library.name, why);
    const std::string label = library.name + ": ";
    // A soak checks a library many times, and keeps only the last table.
    std::erase_if(recorder.summary.rules,
                  [&](const RuleResult& rule) { return rule.summary.starts_with(label); });
    StreamRuleChecker checker(worker, search, recorder.summary, library);
    for (const Rule& rule : server.hello.rules.at("dlpack")) checker.check(rule);
  }
}

}  // namespace tensorsan
