#include <algorithm>

#include "core/program/parser.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/cli/parts.hpp"
#include "supervisor/cli/search_options.hpp"
#include "supervisor/findings/triage.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

namespace fs = std::filesystem;

constexpr double kGateSeconds = 60;
constexpr const char* kUsualReproducers = "tensorsan-reproducers";

struct Saved {
  std::string name;
  Program program;
  bool is_accepted = false;  // It comes from the baseline, and its name is the finding's id.
};

std::vector<fs::path> reproducer_files(const Options& options) {
  std::vector<std::string> places = options.reproducers;
  if (places.empty() && fs::is_directory(kUsualReproducers)) places = {kUsualReproducers};
  std::vector<fs::path> files;
  for (const std::string& place : places) {
    if (!fs::is_directory(place)) {
      files.emplace_back(place);
      continue;
    }
    for (const auto& file : fs::recursive_directory_iterator(place)) {
      if (file.path().extension() == ".tsn") files.push_back(file);
      if (file.path().extension() == ".hunt")
        terminal::print(
            text("skipped {}: a hunt is repeated with `replay`", printable(file.path().string())));
    }
  }
  std::ranges::sort(files);
  return files;
}

// A reproducer names a file as it was where the bug was found. The settings say where it is here.
void relocate(Program& program, const Options& options) {
  std::vector<std::string> named = options.checked;
  named.insert(named.end(), options.libraries.begin(), options.libraries.end());
  for (std::string& library : program.libraries) {
    for (const std::string& here : named) {
      if (fs::path(here).filename() == fs::path(library).filename()) library = here;
    }
  }
}

std::string setup_key(const Program& program) {
  std::vector<std::string> runtimes = setup_for(program, "", Sanitizer::none).built_in;
  for (const auto& more : {program.runtimes(), program.backends(), program.libraries})
    runtimes.insert(runtimes.end(), more.begin(), more.end());
  std::ranges::sort(runtimes);
  return text("{} {} {} {}", join(runtimes, " "), program.blas, program.kernels,
              int(program.sanitizer.value_or(Sanitizer::address)));
}

void replay(const Saved& saved, ForkServer& server, Recorder& recorder) {
  Summary& summary = recorder.summary;
  Finding finding = measure(server, saved.program, kAttempts);
  ++summary.programs;
  summary.steps += saved.program.steps.size();
  if (finding.reproduced == 0) {
    if (is_interrupted()) return;
    terminal::print(text("{} passes", printable(saved.name)));
    if (saved.is_accepted)
      summary.notes["baseline:" + saved.name] =
          text("entry {} no longer fails; remove it", saved.name);
  } else if (!summary.has_finding(finding.id)) {
    summary.judge(finding);
    recorder.on_finding(summary, summary.findings.emplace_back(std::move(finding)));
  }
}

void replay_all(std::vector<Saved> all, Options options, Recorder& recorder) {
  for (Saved& saved : all) relocate(saved.program, options);
  // Each is replayed under the sanitizer that it was found with.
  options.sanitizer.reset();
  std::multimap<std::string, const Saved*> by_setup;
  const auto attempt = [&](const Saved& saved, const auto& action) {
    try {
      action();
    } catch (const InputError& error) {
      if (!saved.is_accepted) throw InputError(text("{}: {}", saved.name, error.what()));
      recorder.summary.notes["baseline:" + saved.name] =
          text("entry {} cannot be replayed here: {}", saved.name, error.what());
    }
  };
  for (const Saved& saved : all)
    attempt(saved, [&] { by_setup.emplace(setup_key(saved.program), &saved); });
  std::unique_ptr<ForkServer> server;
  std::string started;
  for (const auto& entry : by_setup) {
    if (is_interrupted()) return;
    const Saved& saved = *entry.second;
    attempt(saved, [&] {
      if (entry.first != started) {
        options.operands = {saved.name};
        server = start_for(saved.program, options, options.python());
        recorder.summary.add_environment(server->hello);
        started = entry.first;
      }
      replay(saved, *server, recorder);
    });
  }
}

}  // namespace

Status gate_command(const Options& options) {
  std::vector<Saved> saved;
  for (const fs::path& file : reproducer_files(options))
    saved.push_back({file, load_program(file)});
  Recorder recorder(options);
  for (const auto& [id, acceptance] : recorder.baseline) {
    if (!acceptance.program.empty())
      saved.push_back(
          {id, parse_program(acceptance.program, text("{}, entry {}", options.baseline, id)),
           true});
  }
  recorder.print_seed();
  recorder.save();
  replay_all(std::move(saved), options, recorder);
  std::vector<Part> parts = parts_of(options);
  const SearchPlan whole = plan_from(options, kGateSeconds);
  for (Part& part : parts) {
    if (is_interrupted() || (options.fail_fast && recorder.summary.has_new_finding())) break;
    if (whole.seconds) part.options.seconds = *whole.seconds / double(parts.size());
    if (whole.programs)
      part.options.programs = std::max<uint64_t>(*whole.programs / parts.size(), 1);
    terminal::print("\n== " + printable(part.name));
    const size_t earlier_rules = recorder.summary.rules.size();
    part.search(part.options, recorder);
    for (RuleResult& rule : std::span(recorder.summary.rules).subspan(earlier_rules)) {
      if (options.checked.size() > 1)
        rule.summary = text("{}: {}", part.options.operands[0], rule.summary);
    }
  }
  return recorder.finish();
}

}  // namespace tensorsan
