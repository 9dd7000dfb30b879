// libFuzzer on our own parsers; $PARSER names one. An InputError is the only way to refuse, and
// what is accepted must survive being written out and read again.
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iostream>

#include "core/messages/journal.hpp"
#include "core/program/parser.hpp"
#include "core/program/printer.hpp"
#include "core/support/error.hpp"
#include "supervisor/processes/log_parser.hpp"
#include "supervisor/report/baseline.hpp"
#include "supervisor/report/formats.hpp"
#include "supervisor/report/json.hpp"
#include "supervisor/report/loader.hpp"
#include "supervisor/report/store.hpp"

namespace tensorsan {
namespace {

namespace fs = std::filesystem;

void require(bool holds, const char* what) {
  if (holds) return;
  std::cerr << "it does not hold that " << what << '\n';
  std::abort();
}

// A refusal of our own output is a fault, and must not be taken for a refusal of the input.
template <typename Read>
auto read_back(Read read) {
  try {
    return read();
  } catch (const InputError& error) {
    std::cerr << "our own output is refused: " << error.what() << '\n';
    std::abort();
  }
}

// In the current folder, with the reproducers that the sample report names.
fs::path as_file(const char* name, const std::string& content) {
  static const fs::path folder = [] {
    const fs::path made = "scratch-" + std::to_string(getpid());
    fs::copy(TENSORSAN_SAMPLES "/soak-1", made, fs::copy_options::recursive);
    return made;
  }();
  std::ofstream(folder / name) << content;
  return folder / name;
}

void program(const std::string& input) {
  const Program parsed = parse_program(input);
  require(read_back([&] { return parse_program(to_text(parsed)); }) == parsed,
          "a printed program reads as itself");
}

void log(const std::string& input) {
  for (const auto& failure : {parse_crash_log(input), parse_device_report(input)}) {
    if (!failure) continue;
    require(size_t(failure->kind) < kKindNames.size(), "a failure has a kind");
    const Signature& signature = failure->signature;
    require(read_back([&] { return Signature::from_text(signature.to_text()); }) == signature,
            "a failure's signature reads as itself");
  }
  parse_places(input);
}

void baseline(const std::string& input) {
  const fs::path path = as_file("baseline.json", input);
  const Baseline loaded = load_baseline(path);
  save_baseline(path, loaded);
  require(read_back([&] { return load_baseline(path); }).size() == loaded.size(),
          "a saved baseline keeps its entries");
}

void report(const std::string& input) {
  const fs::path folder = as_file("report.json", input).parent_path();
  const Summary loaded = load_summary(folder);
  Summary merged = loaded;
  merge(merged, loaded);
  junit_of(merged);
  markdown_of(merged, "out");
  html_of(merged);
  require(Json::accept(sarif_of(merged, "out")), "SARIF is JSON");
  Store(folder).save(loaded);
  require(read_back([&] { return load_summary(folder); }).findings.size() == loaded.findings.size(),
          "a saved report keeps its findings");
}

void recipe(const std::string& input) {
  hunt::decode_record(input);
  const hunt::Recipe decoded = hunt::decode_recipe(input);
  const auto again = read_back([&] { return hunt::decode_recipe(hunt::encode(decoded, "")); });
  require(again.command == decoded.command && again.plan.events == decoded.plan.events,
          "a saved hunt reads as itself");
}

auto chosen_parser() {
  const std::map<std::string, void (*)(const std::string&)> parsers = {{"program", program},
                                                                       {"log", log},
                                                                       {"baseline", baseline},
                                                                       {"report", report},
                                                                       {"hunt", recipe}};
  const char* name = std::getenv("PARSER");
  require(name != nullptr && parsers.contains(name),
          "$PARSER is program, log, baseline, report or hunt");
  return parsers.at(name);
}

}  // namespace
}  // namespace tensorsan

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const auto parse = tensorsan::chosen_parser();
  try {
    parse({data, size});
  } catch (const tensorsan::InputError& refusal) {
    tensorsan::require(*refusal.what() != '\0', "a refusal names its cause");
  }
  return 0;
}
