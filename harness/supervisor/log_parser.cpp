#include "supervisor/log_parser.hpp"

#include "program/program.hpp"
#include "support/format.hpp"
#include "support/strings.hpp"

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

Failure sanitizer_failure(std::string_view tool, std::string_view rest) {
  std::string type(take_word(rest));
  if (type == "attempting") type = rest.starts_with("double") ? "double-free" : "bad-free";
  if (type == "data") type = "data-race";
  std::erase_if(type, [](char c) { return std::isalnum(uint8_t(c)) == 0 && c != '-'; });
  return {kind_of_report(type), {type, {}, {}}, text("{} reported {}", tool, type)};
}

std::optional<Failure> parse_headline(std::string_view line) {
  if (auto rest = after(line, "tensorsan-fault: ")) {
    const auto kind = find_name<Kind>(kKindNames, take_word(*rest));
    const std::string check(take_word(*rest));
    if (kind) return Failure{*kind, {check, {}, {}}, printable(*rest)};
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

}  // namespace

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
    failure->log = log;
    return failure;
  }
  return std::nullopt;
}

}  // namespace tensorsan
