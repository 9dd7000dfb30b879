#include <algorithm>
#include <cmath>
#include <set>

#include "core/program/device_operations.hpp"
#include "core/program/product_operation.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/campaigns/corpus.hpp"
#include "supervisor/cli/gpu_search.hpp"
#include "supervisor/cli/parts.hpp"
#include "supervisor/cli/search_options.hpp"
#include "supervisor/processes/gpu.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

constexpr double kFuzzSeconds = 60;
constexpr uint64_t kProductsInBatch = 512;
// Another kernel family costs a start-up, which a shorter search would not repay.
constexpr double kLeastFamilySeconds = 1;

// One fuzzing run: several searches that share a budget, a summary and an output folder.
class Campaign {
 public:
  Campaign(const Options& options, Recorder& recorder)
      : options_(options),
        whole_(plan_from(options, kFuzzSeconds)),
        recorder_(recorder),
        summary_(recorder.summary) {
    whole_.seed = options.seed.value_or(summary_.seed);
    // From here on they are compared with the summary's counts, which earlier searches have raised.
    if (whole_.seconds) *whole_.seconds += summary_.seconds;
    if (whole_.programs) *whole_.programs += summary_.programs;
    if (libfuzzer().empty()) {
      terminal::print(
          "this build has no libFuzzer, which comes with clang; a plain engine stands in");
    }
  }

  void fuzz_dlpack() {
    Setup setup = setup_from(options_, options_.targets);
    setup.built_in = {"bytearray"};
    setup.wants_julia = false;
    if (options_.targets.empty()) setup.built_in = {"numpy", "torch", "libtorch", "bytearray"};
    const auto server = start(setup);
    const auto is_consumer = [](const RuntimeInfo& runtime) {
      return !runtime.library.empty() && runtime.can("from_dlpack");
    };
    if (std::ranges::any_of(server->hello.runtimes, is_consumer)) {
      search(*server, "descriptors", "descriptors", 0.5);
    } else {
      terminal::print("skipped the descriptors: no library under test takes DLPack in");
    }
    search(*server, "programs", "programs", 1);
  }

  void fuzz_gemm() {
    std::vector<std::string> backends = options_.targets;
    if (!options_.blas.empty() && !contains(backends, "blas"))
      backends.insert(backends.begin(), "blas");
    const bool takes_all = backends.empty();
    if (takes_all) backends.assign(kTensorBackends.begin(), kTensorBackends.end());
    if (takes_all && gpu_obstacle().empty()) backends.emplace_back(kCublas);
    for (size_t done = 0; done < backends.size() && !is_over(); ++done) {
      Setup setup = setup_from(options_, {});
      setup.wants_julia = false;
      setup.backends = {backends[done]};
      setup.blas = backends[done] == "blas" ? blas_path(options_.blas) : "";
      setup.kernels = options_.kernels;
      adapt_to_backend(options_, setup);
      if (const auto server = takes_all ? try_start(setup, backends[done]) : start(setup)) {
        fuzz_families(*server, 1 / double(backends.size() - done));
      }
    }
  }

 private:
  bool is_over() const {
    return is_interrupted() || (whole_.fail_fast && summary_.has_new_finding()) ||
           (whole_.seconds && summary_.seconds >= *whole_.seconds) ||
           (whole_.programs && summary_.programs >= *whole_.programs);
  }

  std::unique_ptr<ForkServer> start(Setup setup) {
    setup.fuzzes = true;
    auto server = std::make_unique<ForkServer>(std::move(setup), terminal::print_status);
    summary_.add_environment(server->hello);
    recorder_.save();
    return server;
  }

  std::unique_ptr<ForkServer> try_start(const Setup& setup, const std::string& name) {
    try {
      return start(setup);
    } catch (const InputError& error) {
      if (is_interrupted()) return nullptr;
      summary_.environment.skipped[name] = error.what();
      terminal::print(text("skipped {}: {}", name, error.what()));
      return nullptr;
    }
  }

  // The family that the library chooses for itself gets half of `share`, and the others the rest.
  void fuzz_families(ForkServer& usual, double share) {
    const std::string& backend = usual.setup.backends[0];
    std::vector<std::string> others = usual.hello.kernel_families;
    std::erase(others, usual.hello.kernels);
    const double seconds =
        (whole_.seconds ? *whole_.seconds - summary_.seconds : kFuzzSeconds) * share;
    // Each of Eigen's families would have to be compiled.
    const bool is_fixed = !options_.kernels.empty() || backend == "eigen" ||
                          seconds / 2 < kLeastFamilySeconds * double(others.size());
    if (is_fixed) others.clear();
    const std::string corpus = "gemm-" + backend;
    std::set<std::string> used = {usual.hello.kernels};
    double left = 1;  // Of the budget at the start, as is `share`.
    const auto spend = [&](ForkServer& server, double part) {
      search(server, "gemm", corpus, part / left);
      left -= part;
      share -= part;
    };
    if (!others.empty()) spend(usual, share / 2);
    for (size_t done = 0; done < others.size() && !is_over(); ++done) {
      Setup setup = usual.setup;
      setup.kernels = others[done];
      const auto server = try_start(setup, text("{} with {} kernels", backend, setup.kernels));
      // A library may silently take another family than the one that it was asked for.
      if (server && used.insert(server->hello.kernels).second)
        spend(*server, share / double(others.size() - done));
    }
    if (share > 1e-6) spend(usual, share);
  }

  // `share` is of what is left of the budget.
  void search(ForkServer& server, const std::string& target, const std::string& corpus,
              double share) {
    if (is_over()) return;
    SearchPlan plan = whole_;
    plan.seed = Random(whole_.seed, searches_++).next();
    if (plan.seconds) plan.seconds = (*plan.seconds - summary_.seconds) * share;
    if (plan.programs)
      plan.programs =
          std::max<uint64_t>(1, std::llround(double(*plan.programs - summary_.programs) * share));
    plan.fuzz_target = target;
    const auto warn = [&](const std::string& warning) {
      if (warned_.insert(warning).second) terminal::print_status(warning);
    };
    plan.corpus = open_corpus(recorder_.folder / "corpus" / corpus, target, warn);
    plan.mix.runtimes = server.hello.runtimes;
    for (const auto& [runtime, spec] : server.hello.loaded) plan.mix.favoured.push_back(runtime);
    if (target == "gemm") {
      plan.batch_size = kProductsInBatch;
    } else {
      choose_scenarios(plan.mix, true);
    }
    terminal::print_environment(server.hello);
    const uint64_t earlier = summary_.programs;
    const double started = summary_.seconds;
    Search(server, plan, summary_, recorder_).run();
    const FuzzRun& run = summary_.fuzz_runs.emplace_back(
        FuzzRun{corpus, server.hello.kernels, summary_.programs - earlier,
                summary_.seconds - started, count_inputs(plan.corpus[0])});
    terminal::print(text("{}: {} inputs in {:.1f} s; the corpus holds {}", run.name, run.programs,
                         run.seconds, run.corpus));
  }

  const Options& options_;
  SearchPlan whole_;
  Recorder& recorder_;
  Summary& summary_;
  std::set<std::string> warned_;
  uint64_t searches_ = 0;
};

}  // namespace

std::string blas_path(const std::string& given) {
  const bool is_file = std::filesystem::exists(given) || given.find('/') != std::string::npos;
  return is_file ? std::filesystem::absolute(given).lexically_normal().string() : given;
}

void fuzz_subject(const Options& options, Recorder& recorder) {
  Campaign campaign(options, recorder);
  options.operands[0] == "gemm" ? campaign.fuzz_gemm() : campaign.fuzz_dlpack();
}

Status fuzz_command(const Options& options) {
  const std::string& subject = options.operands[0];
  if (subject != "dlpack" && subject != "gemm") {
    throw InputError(text("`fuzz` takes dlpack or gemm, not `{}`", printable(subject, 40)));
  }
  if (subject == "dlpack" &&
      !(options.blas.empty() && options.kernels.empty() && !options.compute_sanitizer)) {
    throw InputError("--blas, --kernels and --compute-sanitizer go with `fuzz gemm`");
  }
  return record(options, fuzz_subject);
}

}  // namespace tensorsan
