#include "supervisor/listing/markdown.hpp"

#include <cctype>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

// A delimiter must be longer than any run of backticks in the code.
std::string delimiter_for(std::string_view code, size_t least) {
  std::string backticks(least, '`');
  while (code.find(backticks) != code.npos) backticks += '`';
  return backticks;
}

}  // namespace

std::string markdown_text(std::string_view words) {
  const std::string shown = printable(words);
  std::string safe;
  for (size_t at = 0; at < shown.size(); ++at) {
    const char letter = shown[at];
    // No address has a full stop between digits, or a full stop or a colon before a blank.
    const char next = at + 1 < shown.size() ? shown[at + 1] : ' ';
    const bool is_in_number =
        at > 0 && std::isdigit(uint8_t(shown[at - 1])) != 0 && std::isdigit(uint8_t(next)) != 0;
    const bool is_harmless_stop =
        (letter == '.' && is_in_number) || ((letter == '.' || letter == ':') && next == ' ');
    const bool is_plain = uint8_t(letter) > 127 || std::isalnum(uint8_t(letter)) != 0 ||
                          contains(std::string_view(" ,;()'=/-"), letter) || is_harmless_stop;
    // An entity, unlike a backslash, also keeps a name or an address from becoming a link.
    safe += is_plain ? std::string(1, letter) : text("&#{};", int(letter));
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
