#include "supervisor/campaigns/hunt/search.hpp"

#include <algorithm>

#include "core/support/clock.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/campaigns/hunt/explain.hpp"
#include "supervisor/campaigns/hunt/fresh_memory.hpp"
#include "supervisor/campaigns/hunt/hangs.hpp"
#include "supervisor/findings/triage.hpp"
#include "supervisor/processes/process.hpp"
#include "supervisor/processes/symbols.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan::hunt {
namespace {

constexpr double kHuntSeconds = 60;
constexpr double kLongestStartUp = 30;
constexpr double kTriageSeconds = 30;
// A later run counts as hung if it takes this many times as long as any other, and some seconds
// more.
constexpr double kSlowestRun = 30;
constexpr double kSpareSeconds = 20;

// Runs take these in turn. The first breaks no promise of any allocator, and its fill makes small
// numbers. The others make NaNs, zeros and huge numbers.
const std::array<Guards, 4> kGuards = {
    {{false, false, 0xbe}, {false, true, 0xff}, {true, false, 0x00}, {false, false, 0x7e}}};
// Unless a sanitizer was named, the last of each round has ASan, for its checks of `memcpy` and its
// kin.
constexpr size_t kTurnOfAsan = 3;

bool has_seen_arrays(const Run& run) {
  return run.exchanges + run.guarded_arrays + run.unguarded_arrays > 0;
}

// The budget starts with the first array. Unless it was given, one whole run always fits in it.
class HuntClock {
 public:
  explicit HuntClock(const Budget& budget) : budget_(budget) {}

  bool allows_run(uint64_t index) const {
    return index == 0 || (index < budget_.programs.value_or(UINT64_MAX) && !is_spent());
  }

  bool stops(uint64_t index, const Run& run) {
    // Importing a library makes arrays too, so only an exchange ends the start-up for certain.
    const bool has_started = run.exchanges > 0 || (has_seen_arrays(run) && run.seconds > 5) ||
                             run.seconds > kLongestStartUp;
    if (!clock_ && (index > 0 || has_started)) clock_.emplace();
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

// What code does that counts on an alignment: it raises, asserts, or faults with no address.
bool may_be_misalignment(const Run& run) {
  if (!run.failure) return !run.was_stopped && run.status != 0;
  return run.failure->kind == Kind::crash && run.failure->access == Access::unknown;
}

// A line that makes many blocks has native stacks for only some of them.
bool lacks_native_free(const Failure& failure) {
  const auto freed = std::ranges::find(failure.places, Role::freed, &Place::role);
  return failure.signature.check.ends_with("-after-free") && freed != failure.places.end() &&
         std::ranges::all_of(freed->stack, is_script_line);
}

std::string where_threads_were(const Run& run) {
  std::vector<std::string> lines;
  for (const Place& place : explain({.failure = hang_of(run.threads, "")}).failure.places) {
    if (place.stack.empty()) continue;
    const Frame& frame = place.stack.front();
    const std::string line = frame.source.empty() ? frame.function : frame.source;
    if (!line.empty() && !contains(lines, line)) lines.push_back(line);
  }
  return lines.empty() ? "" : ", at " + join(lines, " and ");
}

class Search {
 public:
  Search(Session& session, Recipe recipe, const HuntPlan& plan)
      : session_(session), base_(std::move(recipe)), plan_(plan), clock_(plan.settings.budget) {}

  void run() {
    for (uint64_t index = 0; clock_.allows_run(index) && !is_interrupted(); ++index) {
      Recipe recipe = recipe_for(index);
      Run run = watch(recipe, index);
      if (run.needs_asan) {
        take_up_asan(*run.needs_asan);
        run = watch(recipe = recipe_for(index), index);
      }
      rule_out_alignment(recipe, run);
      if (!run.failure && !run.was_stopped && run.status != 0) find_cause_of_exit(recipe, run);
      if (run.failure && report(recipe, run)) return;
      if (!run.was_stopped) longest_seconds_ = std::max(longest_seconds_, run.seconds);
      if (index == 0 && !run.failure) judge_first_run(recipe, run);
      if (plan_.runs_once) break;
    }
    if (plain_crash_) {
      Recipe recipe = base_;
      recipe.is_plain = true;
      session_.print_rate(session_.add_finding(recipe, *plain_crash_));
    }
  }

 private:
  Recipe recipe_for(uint64_t index) const {
    Recipe recipe = base_;
    recipe.plan = {base_.plan.seed + index, index > 0};
    // ASan judges its own build's every access exactly, but only in blocks of its own.
    if (has_own_asan_ && index % 2 == 0) return recipe;
    const size_t turn = (has_own_asan_ ? index / 2 : index) % kGuards.size();
    recipe.plan.guards = kGuards[turn];
    if (needs_alignment_) recipe.plan.guards->is_flush = false;
    if (harmless_fill_) recipe.plan.guards->fill = *harmless_fill_;
    if (turn == kTurnOfAsan && !plan_.settings.environment.sanitizer &&
        !sanitizer_runtime(Sanitizer::address).empty())
      recipe.sanitizer = kSanitizerNames[int(Sanitizer::address)];
    return recipe;
  }

  Run watch(const Recipe& recipe, uint64_t index) {
    bool is_overdue = false;
    Run run = session_.run(recipe, Output::shown, [&](const Run& so_far) {
      is_overdue =
          longest_seconds_ > 0 && so_far.seconds > kSlowestRun * longest_seconds_ + kSpareSeconds;
      return is_overdue || clock_.stops(index, so_far);
    });
    if (is_overdue && run.was_stopped) {
      run.failure =
          hang_of(run.threads,
                  text("the program did not end in {:.0f} s, though an earlier run took {:.1f} s",
                       run.seconds, longest_seconds_));
    }
    return run;
  }

  void take_up_asan(const std::string& runtime) {
    if (plan_.settings.environment.sanitizer)
      throw InputError(
          "the program loads a library that was built with ASan; leave out --sanitizer");
    terminal::print_status(
        "the program loads a library that was built with ASan, so it starts again with " +
        (runtime.empty() ? "that sanitizer" : printable(runtime)));
    base_.sanitizer = kSanitizerNames[int(Sanitizer::address)];
    base_.runtime = runtime;
    has_own_asan_ = true;
  }

  // A program may count on the alignment that NumPy and PyTorch promise.
  void rule_out_alignment(Recipe& recipe, Run& run) {
    if (!recipe.plan.guards || !recipe.plan.guards->is_flush || !may_be_misalignment(run)) return;
    terminal::print_status("trying that run again with arrays aligned as usual");
    recipe.plan.guards->is_flush = false;
    run = session_.run_again(recipe, run);
    if (run.failure || run.status != 0) return;
    needs_alignment_ = true;
    session_.note(
        "program:aligned",
        "failed when its arrays had less than their usual alignment, so later runs kept it");
  }

  // A canary shows that a block was written past, but not by whom. A guard page there shows that.
  // A line that is singled out for guards also gets the native stacks of all its blocks.
  void catch_in_the_act(Recipe& recipe, Run& run) {
    const Failure& failure = *run.failure;
    if (!recipe.plan.guards || plan_.runs_once) return;
    const bool is_late = failure.signature.traits.contains(kNoticedLater);
    if (!is_late && (!lacks_native_free(failure) || run.seconds > kTriageSeconds)) return;
    const std::vector<Frame>& making = failure.places.front().stack;
    Recipe closer = recipe;
    closer.plan.is_thorough = true;
    Guards& guards = *closer.plan.guards;
    guards.line = making.empty() ? "" : making.front().source;
    if (is_late) {
      guards.is_before = failure.signature.traits.contains(kBeforeBlock);
      guards.is_flush = !needs_alignment_;
    }
    // Guarding every block of one line may take far longer than the first run did.
    const double limit = 4 * run.seconds + kTriageSeconds;
    const Run again = session_.run_again(closer, limit);
    if (!again.failure || again.failure->signature.check != failure.signature.check) return;
    recipe = closer;
    run = again;
  }

  // False if the failure is an accepted one that the program cannot survive.
  bool report(Recipe recipe, Run run) {
    catch_in_the_act(recipe, run);
    Finding finding = session_.add_finding(recipe, run);
    if (!finding.accepted.empty() && finding.failure.signature.check == kReadUninitialised) {
      harmless_fill_ = recipe.plan.guards->suspects->other_fill;
      session_.note("program:accepted",
                    text("needs one fill of fresh memory to get past the accepted finding {}, so "
                         "no other uninitialised read could show",
                         finding.id));
      return false;
    }
    if (!finding.accepted.empty()) {
      session_.note(
          "program:accepted",
          text("cannot go on behind the accepted finding {}, so what follows it was not tested",
               finding.id));
      return false;
    }
    const TriageLimits limits = {std::max(kTriageSeconds, 3 * run.seconds),
                                 plan_.attempts.value_or(kAttempts)};
    if (!plan_.is_quick) finding = session_.triage(recipe, run, limits, finding);
    session_.print_rate(finding);
    return true;
  }

  // Our heap and our pauses can hide a crash as well as bring one out.
  void compare_with_plain_run(const Recipe& recipe, const Run& watched) {
    const Run plain =
        session_.run_plain(recipe, watched.was_stopped ? watched.seconds : 2 * watched.seconds + 5);
    if (plain.failure) {
      terminal::print_status(
          "the program crashed or hung in a run without tensorsan; looking for the cause");
      plain_crash_ = plain;
    } else if (!plain.was_stopped && plain.status != 0 && !has_own_asan_) {
      // A library that was built with ASan cannot be loaded without its runtime.
      session_.note("program:plain", describe_status(plain.status) + " in a run without tensorsan");
    }
  }

  void judge_first_run(const Recipe& recipe, const Run& run) {
    if (run.was_stopped) {
      if (!has_seen_arrays(run))
        throw InputError("nothing was tested: the first run was stopped before any exchange" +
                         where_threads_were(run));
      session_.note("program:stopped",
                    "was stopped before its first run had ended" + where_threads_were(run));
    }
    say_what_was_watched(recipe, run);
    if (!plan_.runs_once && !is_interrupted()) compare_with_plain_run(recipe, run);
  }

  void say_what_was_watched(const Recipe& recipe, const Run& run) {
    if (!recipe.plan.guards) return;
    if (!has_seen_arrays(run) && !run.has_native_code) {
      return session_.add_gap(
          "nothing was watched: the program made no array, and no native code of its own or of a "
          "library was seen");
    }
    if (!has_seen_arrays(run)) {
      session_.note("program:no-arrays", text("made no array and shared no memory that tensorsan "
                                              "could see; {} of its heap blocks had guard pages",
                                              run.guarded_blocks));
    }
    if (run.unguarded_arrays == 0 && !run.has_unguarded_blocks) return;
    session_.note(
        "guards:sampled",
        text("lay beside {} of the first run's {} arrays, and {} other heap blocks; the "
             "others had canaries, which show only writes",
             run.guarded_arrays, run.guarded_arrays + run.unguarded_arrays, run.guarded_blocks));
  }

  // A wrong result may come of a read in a block's padding, or in a block that had no guard pages.
  bool find_stray_access(Recipe& recipe, Run& failed) {
    for (const bool is_before : {false, true}) {
      Recipe closer = recipe;
      closer.plan.is_thorough = true;
      closer.plan.guards->is_before = is_before;
      closer.plan.guards->is_flush = !is_before && !needs_alignment_;
      const Run run = session_.run_again(closer, failed);
      if (!run.failure || may_be_misalignment(run)) continue;
      recipe = closer;
      failed = run;
      return true;
    }
    return false;
  }

  // Gives `failed` a failure, or throws. A program that fails with no memory bug is no finding, but
  // the hunt is not clean either.
  void find_cause_of_exit(Recipe& recipe, Run& failed) {
    const std::string exit = "the program " + describe_status(failed.status);
    const std::string no_bug = exit + " by itself; no memory bug was seen";
    if (plan_.runs_once || has_own_asan_ || !recipe.plan.guards) throw InputError(no_bug);
    const Recipe refilled = with_other_fill(recipe);
    const bool passes_refilled = session_.run_again(refilled, failed).has_passed();
    if (!passes_refilled) {
      const Run plain = session_.run_plain(recipe, failed.seconds + 5);
      if (plain.was_stopped) throw InputError(no_bug);
      if (!plain.has_passed()) throw InputError(no_bug + ", and it fails without tensorsan too");
    }
    terminal::print_status(exit + ", but not in every kind of run; looking for the cause");
    if (find_stray_access(recipe, failed)) return;
    if (!passes_refilled) {
      throw InputError(no_bug +
                       ", but it passed without tensorsan: it is flaky, or it computes with freed "
                       "memory that had no guard pages");
    }
    if (find_uninitialised_block(session_, recipe, failed)) return;
    throw InputError(text(
        "{} when fresh memory held 0x{:02x}, and passed when it held 0x{:02x}. It is flaky, or "
        "it reads uninitialised memory, though no single block was shown to matter",
        exit, recipe.plan.guards->fill, refilled.plan.guards->fill));
  }

  Session& session_;
  Recipe base_;
  const HuntPlan& plan_;
  HuntClock clock_;
  bool has_own_asan_ = false;
  bool needs_alignment_ = false;
  std::optional<uint8_t> harmless_fill_;
  double longest_seconds_ = 0;
  std::optional<Run> plain_crash_;
};

}  // namespace

void search(Session& session, Recipe recipe, const HuntPlan& plan) {
  Search(session, std::move(recipe), plan).run();
}

}  // namespace tensorsan::hunt
