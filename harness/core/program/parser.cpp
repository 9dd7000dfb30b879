#include "core/program/parser.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <span>

#include "core/program/descriptor.hpp"
#include "core/support/error.hpp"
#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

[[noreturn]] void reject(const std::string& cause) { throw InputError(cause); }

std::string quoted(std::string_view word) { return text("`{}`", printable(word, 40)); }

int64_t parse_in_range(std::string_view name, std::string_view word, int64_t low, int64_t high) {
  const auto value = parse_number<int64_t>(word);
  if (!value || *value < low || *value > high) {
    reject(text("{} must be a whole number from {} to {}, not {}", name, low, high, quoted(word)));
  }
  return *value;
}

template <typename Names>
int64_t parse_word(std::string_view name, std::string_view word, const Names& names) {
  const auto found = std::ranges::find(names, word);
  if (found == names.end()) {
    reject(text("unknown {} {}; use one of {}", name, quoted(word), join(names, ", ")));
  }
  return found - names.begin();
}

int64_t parse_argument(const Parameter& parameter, std::string_view word) {
  if (!parameter.words.empty()) return parse_word(parameter.name, word, parameter.words);
  if (!word.empty() && contains(parameter.aliases, word)) {
    return parse_word(parameter.name, word, parameter.aliases);
  }
  return parse_in_range(parameter.name, word, parameter.low, parameter.high);
}

// The shape or strides of a raw descriptor.
Shape parse_axes(std::string_view name, std::string_view word, std::string_view separator) {
  Shape numbers;
  if (name == "shape" && word == "scalar") return numbers;
  for (const std::string_view number : split(word, separator)) {
    numbers.push_back(parse_in_range(text("each part of {}", name), number, INT64_MIN, INT64_MAX));
  }
  if (numbers.size() > kMaxForgedRank) {
    reject(text("{} has more than {} axes", name, kMaxForgedRank));
  }
  return numbers;
}

int parse_handle(std::string_view word) {
  const auto number = word.starts_with('t') ? parse_number<int>(word.substr(1)) : std::nullopt;
  if (!number || *number < 0 || *number > kMaxHandle) {
    reject(text("expected a handle from t0 to t{}, not {}", kMaxHandle, quoted(word)));
  }
  return *number;
}

Shape parse_shape(std::string_view word, int64_t most) {
  Shape shape;
  if (word == "scalar") return shape;
  for (const std::string_view extent : split(word, "x")) {
    shape.push_back(parse_in_range("each extent of shape", extent, 0, most));
  }
  if (shape.size() > kMaxRank) reject(text("shape has more than {} axes", kMaxRank));
  if (count_if_filled(shape) > most) {
    reject(text("shape has more than {} elements", most));
  }
  return shape;
}

std::string parse_runtime(std::string_view word) {
  const auto plain = [](char c) { return std::isalnum(uint8_t(c)) != 0 || c == '_' || c == '.'; };
  if (word.empty() || !std::ranges::all_of(word, plain)) {
    reject(text("expected the name of a runtime, not {}", quoted(word)));
  }
  return std::string(word);
}

std::vector<Switch> parse_switches(std::string_view list) {
  std::vector<Switch> switches;
  for (const std::string_view item : split(list, ",")) {
    const auto parts = split(item, ":");
    if (parts.size() != 2) reject(text("a switch is POINT:THREAD, not {}", quoted(item)));
    switches.push_back({int(parse_in_range("a switch point", parts[0], 0, kMaxPoint)),
                        Thread(parse_word("thread", parts[1], kThreadNames))});
  }
  return switches;
}

// Calls `take(name, value)` for each of the remaining words.
template <typename Take>
void parse_settings(std::span<const std::string_view> words, Take take) {
  std::set<std::string_view> seen;
  for (const std::string_view word : words) {
    const size_t equals = word.find('=');
    if (equals == std::string_view::npos) reject(text("expected name=value, not {}", quoted(word)));
    const std::string_view name = word.substr(0, equals);
    if (!seen.insert(name).second) reject(text("{} is given twice", quoted(name)));
    take(name, word.substr(equals + 1));
  }
}

// A comment starts a line or follows a blank, so a path may hold a `#`.
std::string_view without_comment(std::string_view line) {
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '#' && (i == 0 || line[i - 1] == ' ' || line[i - 1] == '\t')) {
      return line.substr(0, i);
    }
  }
  return line;
}

class Parser {
 public:
  void take_line(std::string_view line) {
    if (line.size() > kMaxLineBytes) reject(text("longer than {} bytes", kMaxLineBytes));
    const auto control = [](char c) { return uint8_t(c) < 0x20 && c != '\t' && c != '\r'; };
    if (std::ranges::any_of(line, control)) reject("binary data; a program is UTF-8 text");
    if (trim(line).starts_with('|') && !ended_) return take_recording_text(trim(line));
    line = trim(without_comment(line));
    if (line.empty()) return;
    const auto words = words_of(line);
    if (ended_) reject("text after `end`");
    if (!started_) return take_version(words);
    if (line == "end") {
      ended_ = true;
    } else if (words[0] == "with") {
      if (words.size() < 2) reject("`with` needs a module or a file");
      program_.libraries.emplace_back(trim(line.substr(words[0].size())));
    } else if (words[0] == "blas") {
      if (words.size() < 2) reject("`blas` needs a library");
      program_.blas = trim(line.substr(words[0].size()));
    } else if (words[0] == "kernels") {
      if (words.size() != 2) reject("`kernels` needs the name of one family");
      program_.kernels = words[1];
    } else if (words[0] == "recording") {
      if (words.size() != 2) reject("`recording` needs one id");
      program_.recording = words[1];
    } else if (words[0] == "sanitizer") {
      const std::string_view name = trim(line.substr(words[0].size()));
      program_.sanitizer = Sanitizer(parse_word("sanitizer", name, kSanitizerNames));
    } else if (words[0] == "repeat") {
      if (words.size() != 2) reject("`repeat` needs one number");
      program_.repeats = int(parse_in_range("repeat", words[1], 1, kMaxRepeats));
    } else if (words[0] == "schedule") {
      take_schedule(words);
    } else {
      take_step(line);
    }
  }

  Program finish() {
    if (!started_) reject("empty; a program starts with `tensorsan 1`");
    if (!ended_) reject("no `end` line; the file is cut short");
    if (program_.steps.empty()) reject("the program has no steps");
    return std::move(program_);
  }

 private:
  void take_version(std::span<const std::string_view> words) {
    const auto version = words.size() == 2 ? parse_number<int>(words[1]) : std::nullopt;
    if (words[0] != "tensorsan" || !version || *version < 1) {
      reject("a program starts with `tensorsan 1`");
    }
    if (*version > kFormatVersion) {
      reject(text("format {} needs a newer tensorsan; this one reads up to format {}", *version,
                  kFormatVersion));
    }
    started_ = true;
  }

  // Both ends are marked, so that no editor can trim a blank off the text.
  void take_recording_text(std::string_view line) {
    if (program_.recording.empty())
      reject("a line that starts with `|` must follow `recording ID`");
    if (line.size() < 2 || !line.ends_with('|')) reject("a line of a recording must end with `|`");
    program_.recording_json += line.substr(1, line.size() - 2);
  }

  void take_schedule(std::span<const std::string_view> words) {
    Schedule& schedule = program_.schedule;
    if (words.size() < 2) reject("`schedule` needs one of " + join(kSchedulerNames, ", "));
    schedule.scheduler = Scheduler(parse_word("scheduler", words[1], kSchedulerNames));
    parse_settings(std::span(words).subspan(2), [&](std::string_view name, std::string_view value) {
      if (name == "seed") {
        schedule.seed = parse_in_range(name, value, 0, INT64_MAX);
      } else if (name == "depth") {
        schedule.depth = int(parse_in_range(name, value, 0, 16));
      } else {
        reject(text("`schedule` takes seed and depth, not {}", quoted(name)));
      }
    });
  }

  void take_step(std::string_view line) {
    if (program_.steps.size() == kMaxSteps) reject(text("more than {} steps", kMaxSteps));
    int result = kNoHandle;
    const size_t equals = line.find('=');
    if (equals != std::string_view::npos && words_of(line.substr(0, equals)).size() == 1) {
      result = parse_handle(trim(line.substr(0, equals)));
      line.remove_prefix(equals + 1);
    }
    const auto words = words_of(line);
    if (words.empty()) reject("expected an operation after `=`");
    const Operation* operation = find_operation(words[0]);
    if (operation == nullptr) {
      reject(text("unknown operation {}; `tensorsan list` shows them", quoted(words[0])));
    }
    if (operation->follows_recording && program_.recording.empty()) {
      reject(text("`{}` needs a `recording` line above it", operation->name));
    }
    Step step(*operation);
    step.result = result;
    take_arguments(step, std::span(words).subspan(1));
    record_effect(step);
    program_.steps.push_back(std::move(step));
  }

  void take_arguments(Step& step, std::span<const std::string_view> words) {
    const Operation& operation = *step.operation;
    if (words.size() < operation.operands.size()) {
      reject(text("`{}` takes {} handle(s)", operation.name, operation.operands.size()));
    }
    for (const Sort sort : operation.operands) {
      step.operands.push_back(live_handle(words.front(), sort));
      words = words.subspan(1);
    }
    while (step.is(Op::call) && !words.empty() &&
           words.front().find('=') == std::string_view::npos) {
      step.operands.push_back(live_handle(words.front(), Sort::tensor));
      words = words.subspan(1);
    }
    if (operation.names_runtime && step.operands.empty() && !words.empty()) {
      step.runtime = parse_runtime(words.front());
      words = words.subspan(1);
    }
    if (operation.has_shape) step.shape = {1};
    parse_settings(words, [&](auto name, auto value) { take_setting(step, name, value); });
    if (!step.strides.empty() && step.strides.size() != step.shape.size()) {
      reject(text("{} strides for {} axes", step.strides.size(), step.shape.size()));
    }
    if (operation.names_runtime && step.runtime.empty()) {
      reject(text("`{}` needs {}", operation.name,
                  step.operands.empty() ? "a runtime" : "to=RUNTIME"));
    }
  }

  void take_setting(Step& step, std::string_view name, std::string_view value) {
    const Operation& operation = *step.operation;
    if (const int position = operation.find(name); position >= 0) {
      step.arguments[position] = parse_argument(operation.parameters[position], value);
    } else if (name == "to" && operation.names_runtime && !step.operands.empty()) {
      step.runtime = parse_runtime(value);
    } else if (name == "shape" && operation.has_shape) {
      const int64_t most = operation.follows_recording ? kMaxInputElements : kMaxElements;
      step.shape = operation.has_strides ? parse_axes(name, value, "x") : parse_shape(value, most);
    } else if (name == "integers" && step.is(Op::call)) {
      step.integers = parse_axes(name, value, ",");
    } else if (name == "strides" && operation.has_strides) {
      step.strides = parse_axes(name, value, ",");
    } else if (name == "in") {
      step.body_of = live_handle(value, Sort::callback);
    } else if (name == "on") {
      step.thread = Thread(parse_word("thread", value, kThreadNames));
    } else if (name == "switch") {
      step.switches = parse_switches(value);
    } else if (name == "gc") {
      step.collect_at = int(parse_in_range(name, value, 0, kMaxPoint));
    } else if (name == "fail") {
      step.fail_allocation =
          value == "each" ? kEveryAllocation : int(parse_in_range(name, value, 0, kMaxPoint));
    } else {
      reject(text("`{}` has no argument {}", operation.name, quoted(name)));
    }
  }

  int live_handle(std::string_view word, Sort wanted) const {
    const int handle = parse_handle(word);
    const auto found = sorts_.find(handle);
    if (found == sorts_.end()) reject(text("t{} is not defined above", handle));
    if (dropped_.contains(handle)) reject(text("t{} was dropped above", handle));
    if (wanted != Sort::any && found->second != wanted) {
      reject(text("t{} is a {}, not a {}", handle, name_of(found->second), name_of(wanted)));
    }
    return handle;
  }

  void record_effect(const Step& step) {
    const Operation& operation = *step.operation;
    const bool in_body = step.body_of != kNoHandle;
    if (operation.result == Sort::none && step.result != kNoHandle) {
      reject(text("`{}` gives no result", operation.name));
    }
    if (operation.result != Sort::none) {
      if (step.result == kNoHandle) reject(text("write `tN = {} ...`", operation.name));
      if (!sorts_.emplace(step.result, operation.result).second) {
        reject(text("t{} is defined twice", step.result));
      }
    }
    if (in_body && step.thread != Thread::main) {
      reject("a step with in= runs where its callback is called, so it takes no on=");
    }
    if (operation.effect == Effect::runs_alone && (in_body || step.thread != Thread::main)) {
      reject(text("`{}` runs on the main thread, outside callbacks", operation.name));
    }
    // A body may run late or never, so its drops leave the handle usable below.
    if (operation.effect == Effect::ends && !in_body) dropped_.insert(step.operands[0]);
  }

  Program program_;
  std::map<int, Sort> sorts_;
  std::set<int> dropped_;
  bool started_ = false;
  bool ended_ = false;
};

}  // namespace

Program parse_program(std::string_view listing, std::string_view origin) {
  size_t number = 1;
  try {
    if (listing.starts_with("\xff\xfe") || listing.starts_with("\xfe\xff")) {
      reject("UTF-16 text; save the program as UTF-8");
    }
    if (listing.starts_with("\xef\xbb\xbf")) listing.remove_prefix(3);
    const bool old_mac_endings = listing.find('\n') == std::string_view::npos;
    if (listing.ends_with('\n')) listing.remove_suffix(1);
    Parser parser;
    const auto lines = split(listing, old_mac_endings ? "\r" : "\n");
    for (; number <= lines.size(); ++number) parser.take_line(lines[number - 1]);
    number = lines.size();
    return parser.finish();
  } catch (const InputError& error) {
    throw InputError(text("{}: line {}: {}", origin, number, error.what()));
  }
}

Program load_program(const std::filesystem::path& path) {
  return parse_program(read_file(path, kMaxProgramBytes), path.string());
}

}  // namespace tensorsan
