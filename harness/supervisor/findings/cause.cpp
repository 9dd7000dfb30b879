#include "supervisor/findings/cause.hpp"

#include <algorithm>

#include "core/program/descriptor.hpp"
#include "core/program/quirk.hpp"
#include "core/support/format.hpp"
#include "core/support/random.hpp"
#include "core/support/strings.hpp"
#include "core/values/step_details.hpp"
#include "supervisor/findings/condition_words.hpp"
#include "supervisor/processes/elf_file.hpp"

namespace tensorsan {
namespace {

// The pointer was spoilt somewhere else, so one bug faults in whichever function comes to use it.
constexpr std::string_view kStrayPointerChecks[] = {
    "segfault", "wild-access", "heap-use-after-free", "used-after-deleter", "heap-corrupt"};

struct Consequence {
  std::string_view symptom;
  std::string_view also_shows_as;
  bool needs_trigger;  // Otherwise one wrong result would excuse every other.
};
// These go one way only: a tensor that is never released also grows the heap, but a heap that
// grows is no reason for a deleter not to run.
constexpr Consequence kConsequences[] = {
    {"deleter-never-called", "references-drift heap-grows", false},
    {"references-drift", "heap-grows", true},
    {"deleter-twice", "struct-freed", false},
    {"dangling-view", "used-after-deleter heap-use-after-free", false},
    {"wrong-values", "guard-page", true},
    {"without-gil", "crash-on-threads", false},
};

// The process died of it, of a signal or of a sanitizer's report on memory.
bool is_fatal_fault(const Failure& failure) {
  return !failure.log.empty() && failure.kind != Kind::deadlock &&
         failure.kind != Kind::data_race && failure.kind != Kind::wrong_thread;
}

std::string symptom_of(const Failure& failure) {
  const auto& [check, sites, traits, details] = failure.signature;
  if (!failure.breach.empty()) return check + ":" + failure.breach;
  // Python without its lock stops at our check or crashes first, whichever it reaches.
  if (failure.kind == Kind::crash && traits.contains("without-gil")) return "without-gil";
  // Timing decides where and how such a process dies.
  if (is_fatal_fault(failure) && traits.contains("after-exit")) return "crash-after-exit";
  if (is_fatal_fault(failure) && traits.contains("threads")) return "crash-on-threads";
  // A capsule that was not renamed is released twice, unless we look at its name in between.
  if (check == "not-renamed") return "deleter-twice";
  // Misplaced elements lie outside the buffer or inside it, as its size happens to be.
  if (check == "past-buffer" && !traits.empty()) return "wrong-values";
  // The same goes for an offset that overflows.
  const bool is_product_check =
      contains(words_of("wrong-product reads-outside writes-outside wild-access segfault"), check);
  if (is_product_check && traits.contains("huge-stride")) return "wrong-product";
  // And for a result that is written from the wrong end.
  if (check == "writes-outside" && traits.contains("negative-stride")) return "wrong-product";
  return check;
}

// Only if an instruction faulted. A second release happens in code that is itself correct.
bool has_location(const Failure& failure, std::string_view symptom) {
  return symptom == failure.signature.check && failure.kind != Kind::double_free &&
         failure.kind != Kind::wrong_thread;
}

bool is_product(const Failure& failure, const Program& program) {
  return size_t(failure.step) < program.steps.size() &&
         program.steps[failure.step].is(Op::multiply);
}

bool is_beside_operand(std::string_view trait) {
  return trait.starts_with("past-") || trait.starts_with("before-") || trait.starts_with("within-");
}

void add_location(Cause& cause, const Failure& failure, const Program& program) {
  const std::vector<Frame> frames = faulting_frames(failure, 2);
  if (frames.empty()) return;
  cause.location = location_of(frames[0]);
  for (const Frame& frame : frames) cause.instructions.push_back(frame.offset);
  if (!is_product(failure, program)) return;
  // Several routines share one kernel, and any of them reaches its bug.
  const std::vector<std::string> libraries = failure.signature.libraries();
  cause.sites = {libraries.begin(), libraries.end()};
  // Kernels differ in little but their code, so a stripped one goes by its length.
  if (cause.location.function.empty()) {
    cause.location.function =
        text("(unnamed, {} bytes)", function_at(frames[0].module, frames[0].offset).size);
  }
}

bool is_invalid(const Cause& cause) {
  return std::ranges::any_of(cause.conditions,
                             [](const auto& word) { return word.starts_with(kInvalidPrefix); });
}

bool involves_sites(const Cause& later, const Cause& earlier) {
  // A bug that needs nothing special was set off by any use of its site, blamed or not.
  const bool is_plain = std::ranges::all_of(earlier.conditions, is_probe_condition);
  return std::ranges::all_of(earlier.sites, [&](const std::string& site) {
    // It does not matter how the owner of a dangling view died.
    if (earlier.symptom == "dangling-view" && site.ends_with(":drop") && earlier.sites.size() > 1)
      return true;
    return later.sites.contains(site) || (is_plain && later.other_sites.contains(site));
  });
}

bool shares_instruction(const Cause& one, const Cause& other) {
  if (one.instructions.empty() || one.instructions != other.instructions ||
      one.location != other.location) {
    return false;
  }
  if (contains(kStrayPointerChecks, one.symptom) || contains(kStrayPointerChecks, other.symptom)) {
    return false;
  }
  // A null pointer and a guard page are two ways for the same read to be one too many.
  return one.symptom == other.symptom || all_hold(one.conditions, other.conditions) ||
         all_hold(other.conditions, one.conditions);
}

const Consequence* find_consequence(std::string_view symptom, std::string_view other) {
  const auto* found = std::ranges::find(kConsequences, symptom, &Consequence::symptom);
  return found != std::end(kConsequences) && contains(words_of(found->also_shows_as), other)
             ? found
             : nullptr;
}

}  // namespace

std::string finding_id(std::string_view words) { return text("{:010x}", stable_hash(words) >> 24); }

std::string Cause::to_text() const {
  std::string line = text("{} [{}] [{}]", symptom, join(sites, " "), join(conditions, " "));
  if (access != Access::unknown) line += text(" {}", kAccessNames[int(access)]);
  // A library's file name changes with its version and packaging more often than a function's.
  const std::string& place = location.function.empty() ? location.module : location.function;
  return place.empty() ? line : line + " in " + place;
}

// The prefix keeps these ids apart from those in baselines of format 1, which meant something
// wider.
std::string Cause::id() const { return finding_id("cause " + to_text()); }

Cause plain_cause(const Failure& failure, const Program& program) {
  const Signature& signature = failure.signature;
  Cause cause = {symptom_of(failure), Access::unknown, signature.sites, {}, {}};
  if (!is_unconditional(cause.symptom) && cause.symptom != "without-gil")
    cause.conditions = with_implied(signature.traits);
  if (cause.symptom == "wrong-product") std::erase_if(cause.conditions, is_beside_operand);
  if (has_location(failure, cause.symptom)) {
    cause.access = failure.access;
    add_location(cause, failure, program);
  }
  for (const Step& step : program.steps) {
    if (step.is(Op::share) || step.is(Op::import_capsule) || step.is(Op::forge)) {
      const Via via = step.is(Op::import_capsule) ? Via::dlpack : step.get<Via>();
      cause.other_sites.insert(text("{}:import.{}", step.runtime, word_of(via)));
    }
  }
  // A probe makes calls of its own in both directions.
  if (std::ranges::count(program.steps, Op::probe, &Step::op) > 0) {
    for (const std::string& library : signature.libraries()) {
      cause.other_sites.insert({library + ":import.dlpack", library + ":export.dlpack"});
    }
  }
  return cause;
}

Cause observed_cause(const Failure& failure, const Program& program) {
  Cause cause = plain_cause(failure, program);
  cause.conditions.merge(program_conditions(program, failure));
  for (const Step& step : program.steps) {
    if (const auto type = result_type(program, step)) {
      cause.conditions.insert({dtype_condition(*type->dtype), rank_condition(type->shape),
                               shape_condition(type->shape), size_condition(type->shape)});
      if (has_equal_sides(type->shape)) cause.conditions.emplace(kEqualSidesCondition);
    }
  }
  for (const Quirk& quirk : all_quirks()) {
    if (quirk.unreadable && !contains(failure.signature.traits, quirk.name)) {
      cause.conditions.insert(exception_condition(quirk.name));
    }
  }
  if (size_t(failure.step) < program.steps.size()) {
    const Step& step = program.steps[failure.step];
    cause.conditions.merge(step.is(Op::multiply) ? product_details(step) : step_conditions(step));
    if (step.is(Op::multiply)) cause.conditions.merge(product_size_conditions(step));
  }
  return cause;
}

bool explains(const Cause& earlier, const Cause& later) {
  // A bug with valid input is never excused by a weakness against invalid input, nor the reverse.
  if (earlier.symptom.empty() || is_invalid(earlier) != is_invalid(later)) return false;
  if (shares_instruction(earlier, later)) return true;
  if (!involves_sites(later, earlier) || !all_hold(earlier.conditions, later.conditions)) {
    return false;
  }
  const bool has_trigger = !earlier.conditions.empty();
  if (earlier.symptom != later.symptom) {
    const Consequence* consequence = find_consequence(earlier.symptom, later.symptom);
    return consequence != nullptr && (has_trigger || !consequence->needs_trigger) &&
           later.access != Access::write;
  }
  if (earlier.access != later.access) return false;
  if (earlier.location.function == later.location.function) return true;
  // The code that meets a spoilt pointer may also be one of our own probes.
  return contains(kStrayPointerChecks, earlier.symptom) &&
         (has_trigger || std::ranges::any_of(later.conditions, is_probe_condition));
}

bool is_same_failure(const Failure& simpler, const Failure& original) {
  if (!simpler.signature.covers(original.signature) || simpler.breach != original.breach)
    return false;
  if (!has_location(original, symptom_of(original))) return true;
  if (simpler.access != original.access) return false;
  if (contains(kStrayPointerChecks, original.signature.check)) return true;
  const auto function_of = [](const Failure& failure) {
    const std::vector<Frame> frames = faulting_frames(failure, 1);
    const Function function =
        frames.empty() ? Function() : function_at(frames[0].module, frames[0].offset);
    return function.name.empty() ? std::to_string(function.size) : function.name;
  };
  return function_of(simpler) == function_of(original);
}

bool is_unconditional(std::string_view symptom) {
  return symptom == "buffer-request-ignored:contiguity";
}

bool can_show_as(std::string_view symptom, std::string_view other) {
  return symptom == other || find_consequence(symptom, other) != nullptr;
}

}  // namespace tensorsan
