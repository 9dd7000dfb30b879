#include "supervisor/processes/log_parser.hpp"

#include "core/program/program.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

std::optional<std::string_view> after(std::string_view line, std::string_view marker) {
  const size_t at = line.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  return line.substr(at + marker.size());
}

std::string_view take_word(std::string_view& rest) {
  const std::string_view word = rest.substr(0, rest.find(' '));
  rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  return word;
}

// Such as "#1 0x7f00 (/lib/libx.so+0x12ab) (BuildId: ...)".
std::optional<Frame> parse_frame(std::string_view line) {
  const size_t plus = line.find("+0x");
  const size_t open = line.substr(0, plus).find('(');
  if (!line.starts_with('#') || plus == line.npos || open == line.npos) return std::nullopt;
  const std::string_view digits = line.substr(plus + 3, line.find(')', plus) - plus - 3);
  return Frame{std::string(line.substr(open + 1, plus - open - 1)),
               parse_number<uint64_t>(digits, 16).value_or(0)};
}

// TSan heads each of the two accesses with a line like "Previous write of size 4 at ... by ...:".
std::optional<std::string> racing_access(std::string_view line) {
  const size_t size = line.find(" of size ");
  if (size == line.npos || !line.ends_with(':') || !after(line, " by ") ||
      line.starts_with("Location")) {
    return std::nullopt;
  }
  std::string what(line.substr(0, size));
  for (char& letter : what) letter = char(std::tolower(uint8_t(letter)));
  return what;
}

Kind kind_of_report(std::string_view type) {
  if (after(type, "use-after")) return Kind::use_after_free;
  if (type == "double-free" || type == "bad-free") return Kind::double_free;
  if (after(type, "flow") || type == "negative-size-param") return Kind::out_of_bounds;
  if (type == "data-race") return Kind::data_race;
  return after(type, "overlap") ? Kind::undefined_behavior : Kind::crash;
}

// Other output may have landed in the line, and must not reach a signature.
std::string check_named(std::string_view word) {
  std::string name(word);
  std::erase_if(name, [](char c) { return std::isalnum(uint8_t(c)) == 0 && c != '-'; });
  return name;
}

Failure sanitizer_failure(std::string_view tool, std::string_view rest) {
  std::string type = check_named(take_word(rest));
  if (type == "attempting") type = rest.starts_with("double") ? "double-free" : "bad-free";
  if (type == "data") type = "data-race";
  return {kind_of_report(type), {type, {}, {}}, text("{} reported {}", tool, type)};
}

std::optional<Failure> parse_headline(std::string_view line) {
  if (auto rest = after(line, "tensorsan-fault: ")) {
    const auto kind = find_name<Kind>(kKindNames, take_word(*rest));
    const std::string check = check_named(take_word(*rest));
    if (kind) return Failure{*kind, {check, {}, {}}, printable(*rest)};
  }
  if (after(line, "AddressSanitizer: CHECK failed: asan_allocator")) {
    return Failure{Kind::crash, {"heap-corrupt", {}, {}}, "ASan found its heap corrupted"};
  }
  if (const auto rest = after(line, "ERROR: AddressSanitizer: "))
    return sanitizer_failure("ASan", *rest);
  if (const auto rest = after(line, "WARNING: ThreadSanitizer: "))
    return sanitizer_failure("TSan", *rest);
  if (const auto rest = after(line, ": runtime error: ")) {
    return Failure{
        Kind::undefined_behavior, {"ubsan", {}, {}}, "UBSan reported " + printable(*rest)};
  }
  return std::nullopt;
}

// From the worker's own line, or from ASan's "READ of size 4 at ...".
Access parse_access(std::string_view log) {
  for (const std::string_view line : split(log, "\n")) {
    if (const auto word = after(line, "tensorsan-access: ")) {
      return find_name<Access>(kAccessNames, *word).value_or(Access::unknown);
    }
    if (line.starts_with("READ of size ")) return Access::read;
    if (line.starts_with("WRITE of size ")) return Access::write;
  }
  return Access::unknown;
}

constexpr std::string_view kDevicePrefix = "=========";

// Notes on the tool and on the process have the same prefix, and are no reports.
std::optional<Kind> kind_of_device_report(std::string_view headline) {
  if (headline.starts_with("Invalid __")) return Kind::out_of_bounds;
  if (headline.starts_with("Use-after-free") || headline.starts_with("Use-before-alloc")) {
    return Kind::use_after_free;
  }
  if (headline.starts_with("Malloc/Free error")) return Kind::double_free;
  return std::nullopt;
}

// Such as "at scale(float *)+0x90 in demo.cu:6" or "Host Frame: main [0xae61] in demo".
Frame device_frame(std::string_view function) {
  function = trim(function);
  // Older versions give the offset first.
  if (const auto name = after(function, " in "); name && function.starts_with("0x"))
    function = *name;
  const size_t in = function.rfind(" in ");
  Frame frame;
  if (in != function.npos) frame.source = printable(function.substr(in + 4));
  const size_t end =
      std::min({function.find("+0x"), function.find(":0x"), function.find("[0x"), in});
  frame.function = printable(trim(function.substr(0, end)));
  return frame;
}

void add_device_detail(Failure& failure, std::string_view line) {
  const auto add_frame = [&](std::string_view function) {
    Frame frame = device_frame(function);
    if (!frame.function.empty()) failure.places.back().stack.push_back(std::move(frame));
  };
  if (line.starts_with("at ")) add_frame(line.substr(3));
  if (const auto function = after(line, " Frame:")) add_frame(*function);
  if (line.starts_with("Saved host backtrace")) failure.places.push_back({"launched"});
  if (line.ends_with(" is misaligned")) {
    failure.kind = Kind::undefined_behavior;
    failure.title += ", misaligned";
  }
}

}  // namespace

std::optional<Failure> parse_device_report(std::string_view log) {
  std::optional<Failure> failure;
  for (const std::string_view whole : split(log, "\n")) {
    if (!whole.starts_with(kDevicePrefix)) continue;
    const std::string_view rest = whole.substr(kDevicePrefix.size());
    const std::string_view line = trim(rest);
    if (failure) {
      if (!rest.starts_with("  ")) break;
      add_device_detail(*failure, line);
    } else if (const auto kind = kind_of_device_report(line)) {
      failure = {*kind, {"device-fault", {}, {}}, "compute-sanitizer reported: " + printable(line)};
      failure->places.push_back({"used on the GPU"});
    }
    if (failure) failure->log += text("{}\n", whole);
  }
  return failure;
}

std::vector<Place> parse_places(std::string_view log) {
  std::vector<Place> places;
  bool in_stack = false;
  for (std::string_view line : split(log, "\n")) {
    line = trim(line);
    if (auto rest = after(line, "tensorsan-place: ")) {
      const int step = parse_number<int>(take_word(*rest)).value_or(-1);
      places.push_back({printable(*rest), step});
      in_stack = true;
    } else if (const auto access = racing_access(line)) {
      places.push_back({printable(*access)});
      in_stack = true;
    } else if (const auto frame = parse_frame(line); frame && in_stack) {
      places.back().stack.push_back(*frame);
    } else {
      in_stack = false;
    }
  }
  return places;
}

std::optional<Failure> parse_crash_log(std::string_view log) {
  std::string_view last_words;
  for (const std::string_view line : split(log, "\n")) {
    auto failure = parse_headline(line);
    if (!failure) {
      const bool explains = after(line, "terminate called") || after(line, "Fatal Python error") ||
                            after(line, "what():") || after(line, "Assertion");
      if (explains) last_words = trim(line);
      continue;
    }
    if (failure->signature.check == "abort" && !last_words.empty()) {
      failure->title += ": " + printable(last_words, 160);
    }
    failure->places = parse_places(log);
    failure->access = parse_access(log.substr(line.data() - log.data()));
    failure->log = log;
    return failure;
  }
  return std::nullopt;
}

}  // namespace tensorsan
