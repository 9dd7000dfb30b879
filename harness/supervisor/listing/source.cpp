#include "supervisor/listing/source.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/processes/installation.hpp"

namespace tensorsan::exporting {
namespace {

bool is_in_name(char letter) { return std::isalnum(uint8_t(letter)) != 0 || letter == '_'; }

std::string_view name_at(std::string_view code) {
  return code.substr(0, std::ranges::find_if_not(code, is_in_name) - code.begin());
}

// The names in `code`, without those in comments and strings, and without members.
void add_names(std::string_view code, std::set<std::string, std::less<>>& names) {
  const auto skip_past = [&](size_t from, std::string_view end) {
    const size_t at = code.find(end, from);
    code.remove_prefix(at == code.npos ? code.size() : at + end.size());
  };
  while (!code.empty()) {
    if (code.starts_with("// ")) {
      skip_past(0, "\n");
    } else if (code.starts_with('"')) {
      skip_past(1, "\"");
    } else if (const std::string_view name = name_at(code); !name.empty()) {
      names.emplace(name);
      code.remove_prefix(name.size());
    } else {
      code.remove_prefix(1 + (code.starts_with('.') ? name_at(code.substr(1)).size() : 0));
    }
  }
}

// The name stands just before the first bracket, colon or equals sign.
std::string name_defined_by(std::string_view line) {
  size_t end = 0;
  while ((end = line.find_first_of("({=:", end)) != line.npos && line.substr(end, 2) == "::") {
    end += 2;
  }
  return std::string(split(trim(line.substr(0, end)), " *&").back());
}

}  // namespace

void append(Lines& lines, const Lines& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

Lines indented(Lines lines, int blanks) {
  for (std::string& line : lines) line.insert(0, line.empty() ? 0 : blanks, ' ');
  return lines;
}

std::string joined(const Lines& lines) { return lines.empty() ? "" : join(lines, "\n") + "\n"; }

Lines lines_of(std::string_view code) {
  const auto lines = split(code, "\n");
  return {lines.begin(), lines.end()};
}

std::string filled(std::string_view pattern, const std::map<std::string_view, std::string>& names) {
  const auto pieces = split(pattern, "$");
  std::string result(pieces[0]);
  for (const std::string_view piece : std::span(pieces).subspan(1)) {
    const std::string_view name = name_at(piece);
    result += names.at(name);
    result += piece.substr(name.size());
  }
  return result;
}

std::string literal(std::string_view words) {
  std::string literal = "\"";
  for (const char letter : printable(words, words.size())) {
    if (letter == '"' || letter == '\\') literal += '\\';
    literal += letter;
  }
  return literal + '"';
}

std::string listed(const Shape& numbers) {
  Lines words;
  for (const int64_t number : numbers) words.push_back(std::to_string(number));
  return join(words, ", ");
}

// A definition starts at the margin after a blank line.
Helpers::Helpers(std::string_view file) {
  const std::string source = read_file(library_folder() / "export" / file, 1 << 20);
  bool after_blank = true;
  for (const std::string_view line : split(source, "\n")) {
    const bool at_margin = !line.empty() && line[0] != ' ';
    if (at_margin && after_blank) definitions_.emplace_back();
    after_blank = line.empty();
    Definition& current = definitions_.back();
    current.source += text("{}\n", line);
    const bool is_code = at_margin && !contains(std::string_view("#/"), line[0]);
    if (is_code && current.name.empty() && !line.starts_with("template")) {
      current.name = name_defined_by(line);
    }
  }
}

Lines Helpers::needed_by(const Lines& code) const {
  std::set<std::string, std::less<>> names;
  add_names(joined(code), names);
  // A definition uses only earlier ones, so one pass from the end finds them all.
  Lines needed;
  for (auto each = definitions_.rbegin(); each != definitions_.rend(); ++each) {
    if (!names.contains(each->name)) continue;
    add_names(each->source, names);
    needed.insert(needed.begin(), each->source.substr(0, each->source.find_last_not_of('\n') + 1));
  }
  return needed;
}

std::string Helpers::before(const Lines& code) const {
  std::string source;
  for (const Definition& definition : definitions_) {
    for (const std::string& line : lines_of(definition.source)) {
      if (line.starts_with("#include")) source += line + "\n";
    }
  }
  for (const std::string& helper : needed_by(code)) source += "\n" + helper + "\n";
  return source + "\n" + joined(code);
}

}  // namespace tensorsan::exporting
