#include "fuzzers/session.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include "core/program/parser.hpp"
#include "core/program/printer.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "fuzzers/plain_engine.hpp"
#include "fuzzers/target.hpp"
#include "scenarios/scenarios.hpp"
#include "worker/executor/runner.hpp"
#include "worker/oracles/features.hpp"

namespace tensorsan {
namespace {

// In a seed input, this name stands for a runtime under test.
constexpr std::string_view kPlaceholder = "target";

const FuzzTarget& find_target(std::string_view name) {
  for (const FuzzTarget* target :
       {&kDescriptorsTarget, &kProgramsTarget, &kGemmTarget, &kCallsTarget}) {
    if (target->name == name) return *target;
  }
  throw std::logic_error(text("no fuzz target {}", name));
}

std::string_view text_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

class Session {
 public:
  Session(WorkerState& state, Job job, bool is_supervised)
      : state_(state),
        target_(find_target(job.fuzz_target)),
        job_(std::move(job)),
        is_supervised_(is_supervised) {
    for (const auto& runtime : state.runtimes) mix_.runtimes.push_back(runtime->info);
    for (const auto& backend : state.backends) mix_.runtimes.push_back(backend->info);
    target_.start_job(job_);
    mix_.favoured = job_.favoured;
    for (const RuntimeInfo& runtime : mix_.runtimes) {
      if (job_.favoured.empty() && !runtime.library.empty() &&
          (runtime.can("from_dlpack") || !state.backends.empty())) {
        mix_.favoured.push_back(runtime.name);
      }
    }
    if (mix_.favoured.empty()) mix_.favoured = {"native"};
    for (const Scenario& scenario : all_scenarios()) {
      if (contains(job_.scenarios, scenario.name) ||
          (!is_supervised && scenario.only_runtime.empty() &&
           is_supported(scenario, mix_.runtimes))) {
        mix_.scenarios.push_back(&scenario);
      }
    }
  }

  int run(std::string_view input) {
    constexpr int kKeepOutOfCorpus = -1;
    if (input != text_) remember(read(input));
    const Program& program = program_;
    if (program.steps.empty()) return kKeepOutOfCorpus;
    state_.progress->set_input(text_);
    state_.progress->program = job_.first++;
    state_.progress->digest += stable_hash(input);
    target_.note_features(program);
    if (target_.run != nullptr) {
      target_.run(state_, program, job_.avoided);
    } else {
      run_program(state_, program, job_.avoided, false);
    }
    const bool failed = state_.outcome.failure.has_value();
    if (is_supervised_ && (failed || --job_.count == 0)) await_next_job();
    if (!is_supervised_ && failed) abort_with(*state_.outcome.failure, program);
    return failed ? kKeepOutOfCorpus : 0;
  }

  size_t mutate(uint8_t* data, size_t size, size_t most, unsigned seed) {
    Random random(seed);
    Program program = take(text_of(data, size));
    target_.mutate(program, mix_, random);
    return write(std::move(program), data, most);
  }

  size_t cross_over(std::string_view input, std::string_view other, uint8_t* out, size_t most,
                    unsigned seed) {
    Random random(seed);
    Program program = take(input);
    const Program donor = read(other);
    if (program.steps.empty() || donor.steps.empty()) return 0;
    target_.cross_over(program, donor, random);
    return write(std::move(program), out, most);
  }

 private:
  // Empty if it does not parse.
  Program read(std::string_view input) const {
    Program program;
    try {
      if (input.size() <= kLongestFuzzInput) program = parse_program(input);
    } catch (const InputError&) {
      return {};
    }
    for (Step& step : program.steps) {
      if (step.runtime == kPlaceholder)
        step.runtime = mix_.favoured[stable_hash(input) % mix_.favoured.size()];
    }
    keep_process_alive(program);
    return program;
  }

  // `run` tries these. Here they would end the engine, or give it a twin.
  static void keep_process_alive(Program& program) {
    std::erase_if(program.steps,
                  [](const Step& step) { return step.is(Op::exit) || step.is(Op::fork); });
  }

  void remember(Program program) {
    program_ = std::move(program);
    text_ = to_text(program_);
  }

  Program take(std::string_view input) {
    if (input != text_) return read(input);
    text_.clear();
    return std::exchange(program_, {});
  }

  size_t write(Program program, uint8_t* out, size_t most) {
    keep_process_alive(program);
    remember(std::move(program));
    if (program_.steps.empty() || text_.size() > std::min(most, kLongestFuzzInput)) return 0;
    std::ranges::copy(text_, out);
    return text_.size();
  }

  void await_next_job() {
    state_.report();
    const auto line = state_.supervisor.receive();
    if (!line) _exit(0);
    job_ = decode_job(*line);
    target_.start_job(job_);
  }

  [[noreturn]] static void abort_with(const Failure& failure, const Program& program) {
    write_all(STDERR_FILENO, text("\ntensorsan: {}: {}\n{}", kKindNames[int(failure.kind)],
                                  failure.title, to_text(program)));
    std::abort();
  }

  WorkerState& state_;
  const FuzzTarget& target_;
  Job job_;
  const bool is_supervised_;
  Mix mix_;
  // The engine mostly hands back what it was just given, which then needs no parsing.
  std::string text_;
  Program program_;
};

Session* session = nullptr;  // Never destroyed: the engine outlives everything.

constexpr FuzzHooks kHooks = {
    [](const uint8_t* data, size_t size) { return session->run(text_of(data, size)); },
    [](uint8_t* data, size_t size, size_t most, unsigned seed) {
      return session->mutate(data, size, most, seed);
    },
    [](const uint8_t* data, size_t size, const uint8_t* other, size_t other_size, uint8_t* out,
       size_t most, unsigned seed) {
      return session->cross_over(text_of(data, size), text_of(other, other_size), out, most, seed);
    },
    [](uint8_t* counters, size_t size) { features::count_in({counters, size}); }};

std::vector<std::string> engine_arguments(const Job& job) {
  // The supervisor judges hangs and memory, and the worker has its own handlers.
  std::vector<std::string> arguments = {"tensorsan"};
  for (const char* off : {"timeout", "rss_limit_mb", "detect_leaks", "verbosity", "len_control",
                          "use_cmp", "use_memmem", "print_funcs", "handle_segv", "handle_bus",
                          "handle_abrt", "handle_ill", "handle_fpe", "handle_trap", "handle_int",
                          "handle_term", "handle_xfsz", "handle_usr1", "handle_usr2"}) {
    arguments.push_back(text("-{}=0", off));
  }
  arguments.insert(arguments.end(),
                   {"-purge_allocator_interval=-1", "-reload=10", "-reduce_inputs=0",
                    "-exact_artifact_path=/dev/null", text("-max_len={}", kLongestFuzzInput),
                    text("-seed={}", 1 + Random(job.seed, job.first).below(INT32_MAX))});
  arguments.insert(arguments.end(), job.corpus.begin(), job.corpus.end());
  return arguments;
}

}  // namespace

void fuzz_for_supervisor(WorkerState& state, const Job& job) {
  session = new Session(state, job, true);
  std::vector<std::string> arguments = engine_arguments(job);
  std::vector<char*> pointers;
  pointers.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  if (auto* libfuzzer = reinterpret_cast<FuzzEngine*>(dlsym(RTLD_DEFAULT, "tensorsan_libfuzzer"))) {
    libfuzzer(kHooks, int(arguments.size()), pointers.data());
  } else {
    run_plain_engine(kHooks, job.corpus, Random(job.seed, job.first));
  }
  throw std::runtime_error("the fuzzing engine stopped");
}

const FuzzHooks* fuzz_standalone(WorkerState& state, std::string_view target) {
  Job job;
  job.fuzz_target = target;
  state.progress = std::make_shared<Progress>();
  session = new Session(state, job, false);
  return &kHooks;
}

}  // namespace tensorsan
