#include "supervisor/listing/markdown.hpp"

#include <algorithm>
#include <cctype>
#include <cstdint>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

constexpr size_t kLongestLine = 2000;
// These open HTML, a link or a table's cell, in some renderers even within code.
constexpr std::string_view kNeverWritten = "<[|";

bool is_alphanumeric(char letter) {
  return uint8_t(letter) > 127 || std::isalnum(uint8_t(letter)) != 0;
}

bool has_any(std::string_view word, std::string_view letters) {
  return word.find_first_of(letters) != word.npos;
}

std::string with_entities(std::string_view word) {
  std::string safe;
  for (size_t at = 0; at < word.size(); ++at) {
    const char letter = word[at];
    // A full stop or a colon makes a link only with something after it.
    const bool is_plain = is_alphanumeric(letter) ||
                          contains(std::string_view(",;()'=/-"), letter) ||
                          (at + 1 == word.size() && (letter == '.' || letter == ':'));
    safe += is_plain ? std::string(1, letter) : text("&#{};", int(letter));
  }
  return safe;
}

bool has_meaning(std::string_view word) {
  for (size_t at = 0; at < word.size(); ++at) {
    const bool is_inside = at > 0 && at + 1 < word.size() && is_alphanumeric(word[at - 1]) &&
                           is_alphanumeric(word[at + 1]);
    if (word[at] == '_' && !is_inside) return true;
  }
  return has_any(word, "*~$#@&\\>") || word.find("://") != word.npos ||
         word.find("www.") != word.npos;
}

// How much of the start of `rest` is a piece of code that can be kept as it is.
size_t code_length(std::string_view rest) {
  const size_t close = rest.starts_with('`') ? rest.find('`', 1) : rest.npos;
  return close == rest.npos || close == 1 || has_any(rest.substr(0, close), kNeverWritten)
             ? 0
             : close + 1;
}

// A delimiter must be longer than any run of backticks in the code.
std::string delimiter_for(std::string_view code, size_t least) {
  std::string backticks(least, '`');
  while (code.find(backticks) != code.npos) backticks += '`';
  return backticks;
}

}  // namespace

std::string markdown_text(std::string_view words) {
  const std::string line = printable(words, kLongestLine);
  std::string safe;
  for (std::string_view rest = line; !rest.empty();) {
    const size_t code = code_length(rest);
    const size_t end = std::min(rest.find(' ', code), rest.size());
    const std::string_view word = rest.substr(code, end - code);
    safe += rest.substr(0, code);
    if (code > 0 || has_any(word, kNeverWritten) || has_any(word, "`")) {
      safe += with_entities(word);
    } else {
      safe += has_meaning(word) ? text("`{}`", word) : std::string(word);
    }
    if (end < rest.size()) safe += ' ';
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return safe;
}

std::string code_span(std::string_view code) {
  const std::string shown = printable(code);
  const std::string backticks = delimiter_for(shown, 1);
  return text("{0}{1}{2}{1}{0}", backticks, backticks.size() > 1 ? " " : "", shown);
}

std::string code_block(std::string_view language, std::string_view code) {
  return text("{0}{1}\n{2}\n{0}", delimiter_for(code, 3), language,
              code.substr(0, code.find_last_not_of('\n') + 1));
}

}  // namespace tensorsan
