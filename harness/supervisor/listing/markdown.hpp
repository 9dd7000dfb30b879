#pragma once

#include <string>
#include <string_view>

// Text from a tested library must stay text in Markdown: no markup, HTML, link or mention.
namespace tensorsan {

// For one line of prose, a heading or a table's cell, and readable unrendered too. Most words stay
// as they are. One that would become a link, a mention or emphasis is set as code, and one that
// could break out of that is spelt with entities.
std::string markdown_text(std::string_view words);
std::string code_span(std::string_view code);
std::string code_block(std::string_view language, std::string_view code);

}  // namespace tensorsan
