#include "supervisor/campaigns/early_search.hpp"

#include <algorithm>
#include <exception>
#include <thread>

#include "core/support/error.hpp"
#include "scenarios/scenarios.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

void search_without_bridges(Setup setup, SearchPlan plan, Recorder& recorder) {
  std::erase(setup.built_in, "pybind11");
  std::erase(setup.built_in, "libtorch");
  setup.libraries.clear();
  setup.wants_julia = false;
  ForkServer server(std::move(setup), [](const std::string&) {});
  Mix& mix = plan.mix;
  mix.runtimes = server.hello.runtimes;
  if (mix.scenarios.empty()) {
    for (const Scenario& scenario : all_scenarios()) mix.scenarios.push_back(&scenario);
  }
  std::erase_if(mix.scenarios,
                [&](const Scenario* scenario) { return !is_supported(*scenario, mix.runtimes); });
  if (mix.scenarios.empty() || plan.deadline.stop_requested()) return;
  // The real search has the plan's own seed, and so other programs. The compiler needs a core.
  plan.seed = Random(plan.seed).next();
  plan.jobs = std::max(1, plan.jobs - 1);
  recorder.summary.add_environment(server.hello);
  terminal::print_status("searching the Python runtimes meanwhile");
  Search(server, plan, recorder.summary, recorder).run();
}

}  // namespace

std::unique_ptr<ForkServer> start_server_while_searching(const Setup& setup, const SearchPlan& plan,
                                                         Recorder& recorder) {
  std::exception_ptr error;
  std::jthread searcher;
  const auto search = [&](std::stop_token compiled) {
    SearchPlan early = plan;
    early.deadline = std::move(compiled);
    try {
      search_without_bridges(setup, std::move(early), recorder);
    } catch (const InputError&) {
      return;  // The real server loads the same libraries, and reports it.
    } catch (...) {
      error = std::current_exception();
    }
  };
  auto server = std::make_unique<ForkServer>(setup, [&](const std::string& status) {
    terminal::print_status(status);
    if (status.starts_with("compiling") && !searcher.joinable()) searcher = std::jthread(search);
  });
  searcher = {};
  if (error) std::rethrow_exception(error);
  record_environment(*server, recorder);
  return server;
}

}  // namespace tensorsan
