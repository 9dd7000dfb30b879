// The worker's entry points, which worker_main.py calls through ctypes.
//
// Importing a library costs seconds under a sanitizer, so one process imports and then only
// forks. Each child runs jobs until it is killed or asks to be restarted.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "core/messages/violation.hpp"
#include "core/program/parser.hpp"
#include "core/program/printer.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "fuzzers/session.hpp"
#include "scenarios/scenarios.hpp"
#include "worker/cpython/numpy_cache.hpp"
#include "worker/executor/faults.hpp"
#include "worker/executor/gpu/device.hpp"
#include "worker/executor/hooks/hooks.hpp"
#include "worker/executor/hooks/julia_calls.hpp"
#include "worker/executor/runner.hpp"
#include "worker/executor/steps/backends.hpp"
#include "worker/executor/steps/calls.hpp"
#include "worker/executor/steps/steps.hpp"
#include "worker/memory/heap.hpp"
#include "worker/memory/sanitizer.hpp"
#include "worker/protocols/protocol.hpp"
#include "worker/runtimes/julia/runtime.hpp"
#include "worker/runtimes/runtimes.hpp"
#include "worker/server/huge_pages.hpp"
#include "worker/transcript/transcript.hpp"

namespace tensorsan {
namespace {

// One program in this many is not steered, in case a crash's circumstances hide another bug.
constexpr uint64_t kUnsteeredEvery = 32;

// Never destroyed: its Python objects must not be released after the interpreter has ended.
WorkerState& state = *new WorkerState;
const std::set<std::string> libraries_before = loaded_libraries();

void add_runtime(std::unique_ptr<Runtime> runtime, const py::Ref& with_line, Hello& hello) {
  const std::string& name = runtime->info.name;
  if (state.find_runtime(name) != nullptr)
    throw InputError(text("two runtimes are named {}", name));
  if (!with_line.is_none()) hello.loaded[name] = with_line.string();
  state.runtimes.push_back(std::move(runtime));
}

void load_julia(const py::Ref& wanted, const py::Ref& with_line, Hello& hello) {
  const auto path = [&](std::string_view name) { return wanted.attribute(name).string(); };
  try {
    std::string version;
    add_runtime(julia::make_runtime({path("executable"), path("folder"), path("bridge")},
                                    look_up_for_julia, version),
                with_line, hello);
    hello.versions["julia"] = version;
    also_inject(*state.collector());
  } catch (const InputError& error) {
    if (wanted.attribute("is_required").is_true()) throw;
    hello.skipped["julia"] = error.what();
  }
}

// `loader.load` returns adapters, paths of C libraries and at most one Julia, each with the `with`
// line that named it.
void load_runtimes(const py::Ref& loader, Hello& hello) {
  require_step_handlers();
  if (loader.attribute("replays_calls").is_true()) prepare_for_calls();
  load_backends(state, loader, hello);
  state.runtimes.push_back(make_native_runtime());
  std::vector<py::Ref> julia;
  for (const py::Ref& entry : loader.attribute("load")().items()) {
    const auto fields = entry.items();
    if (fields[0].has("is_julia")) {
      julia = fields;
      continue;
    }
    const bool is_adapter = fields[0].has("abilities");
    auto runtime =
        is_adapter ? make_adapter_runtime(fields[0]) : make_plugin_runtime(fields[0].string());
    if (is_adapter) {
      for (py::Ref& object : fields[0].attribute("long_lived")().items()) {
        state.long_lived.push_back(std::move(object));
      }
    }
    add_runtime(std::move(runtime), fields[1], hello);
  }
  for (py::Ref& argument : py::support("watched_arguments")().items()) {
    state.long_lived.push_back(std::move(argument));
  }
  add_device_runtime(state);
  disable_numpy_cache();
  install_hooks(libraries_before);
  // After the hooks: a thread must not be switched inside Julia's compiler or collector.
  if (!julia.empty()) load_julia(julia[0], julia[1], hello);
  for (const auto& runtime : state.runtimes) hello.runtimes.push_back(runtime->info);
  for (const Protocol* protocol : all_protocols()) {
    hello.rules[std::string(protocol->name())].assign(protocol->rules().begin(),
                                                      protocol->rules().end());
  }
  heap::start_watching();
  py::support("prepare")();
}

void run_batch(const Job& job) {
  py::support("freeze_survivors")();
  Mix mix = {
      {}, {}, job.favoured, find_name<Scheduler>(kSchedulerNames, job.scheduler), job.longest};
  for (const std::string& name : job.scenarios) mix.scenarios.push_back(find_scenario(name));
  for (const auto& runtime : state.runtimes) mix.runtimes.push_back(runtime->info);
  for (uint64_t index = job.first; index < job.first + job.count; ++index) {
    const Program program = generate(mix, job.seed, index);
    state.progress->program = index;
    state.progress->digest += stable_hash(to_text(program));
    const bool steered = index % kUnsteeredEvery != 0;
    run_program(state, program, std::span(job.avoided).first(steered ? job.avoided.size() : 0),
                false);
    if (state.outcome.failure) return;
  }
}

std::string render(const std::string& request, const py::Ref& loader) {
  const py::Ref module = py::Ref::own(PyImport_ImportModule("tensorsan.export.render"));
  return module.attribute("render")(py::bytes(request), loader.attribute("adapters")).string();
}

[[noreturn]] void work(std::vector<Descriptor> given, const py::Ref& loader) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  state.supervisor = Channel(std::move(given.at(0)));
  state.progress = map_progress(given.at(1).get());
  dup2(given.at(2).get(), STDOUT_FILENO);
  dup2(given.at(2).get(), STDERR_FILENO);
  try {
    if (Hello unsent; state.runtimes.empty()) load_runtimes(loader, unsent);
    install_fault_handlers(*state.progress);
    start_device();
    while (const auto line = state.supervisor.receive()) {
      const Job job = decode_job(*line);
      state.progress->step_log.start(0);
      if (!job.fuzz_target.empty()) fuzz_for_supervisor(state, job);
      if (!job.rendering_request.empty()) {
        state.outcome.rendering = render(job.rendering_request, loader);
      } else if (job.program.empty() && !job.function.empty()) {
        survey_calls(state, job);
      } else if (job.program.empty()) {
        run_batch(job);
      } else {
        const Program program = parse_program(job.program);
        state.progress->step_log.start(program.steps.size());
        if (!job.transcript.empty()) {
          transcript::start(job.transcript, program, loader.attribute("adapters"));
        }
        if (program.recording.empty()) {
          run_program(state, program, {}, job.with_history);
        } else {
          run_calls(state, program,
                    job.with_history ? Thoroughness::explaining : Thoroughness::full);
        }
      }
      const Collector* collector = state.collector();
      if (collector != nullptr && collector->needs_restart()) state.outcome.must_restart = true;
      state.report();
    }
  } catch (const std::exception& error) {
    state.outcome.error = error.what();
  } catch (const Refusal& refusal) {
    state.outcome.error = refusal.type + ": " + refusal.message;
  } catch (const Violation& violation) {
    state.outcome.error = violation.title;
  }
  state.report();
  _exit(0);
}

}  // namespace
}  // namespace tensorsan

using namespace tensorsan;

// Loads the runtimes, and returns the first message for the supervisor.
extern "C" [[gnu::visibility("default")]] PyObject* tensorsan_load(PyObject* loader) {
  Hello hello;
  hello.sanitizer = kSanitizerNames[int(sanitizer::active())];
  try {
    load_runtimes(py::Ref::borrow(loader), hello);
  } catch (const InputError& error) {
    hello.error = error.what();
  } catch (const Refusal& refusal) {
    hello.error = refusal.message;
  }
  return py::bytes(encode(hello)).release();
}

// Answers "fork" with a child's id, and an id with that child's wait status. If tensorsan_load was
// not called, each child loads the runtimes for itself.
extern "C" [[gnu::visibility("default")]] void tensorsan_serve(int socket, PyObject* loader) {
  Channel control((Descriptor(socket)));
  move_heap_to_huge_pages();
  while (const auto request = control.receive()) {
    int64_t answer = -1;
    if (const auto child = parse_number<pid_t>(*request)) {
      int status = 0;
      waitpid(*child, &status, 0);
      answer = status;
    } else {
      std::vector<Descriptor> given = control.take_descriptors();
      answer = py::support("fork")().integer();
      if (answer == 0) {
        control = Channel();
        work(std::move(given), py::Ref::borrow(loader));
      }
    }
    control.send(std::to_string(answer));
  }
  _exit(0);
}

// For a libFuzzer executable, after tensorsan_load.
extern "C" [[gnu::visibility("default")]] const FuzzHooks* tensorsan_fuzz_hooks(
    const char* target) {
  return fuzz_standalone(state, target);
}
