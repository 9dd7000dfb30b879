#pragma once

#include <string>
#include <string_view>

// Text from a tested library must stay text in Markdown: no markup, HTML, link or mention.
namespace tensorsan {

std::string markdown_text(std::string_view words);
std::string code_span(std::string_view code);
std::string code_block(std::string_view language, std::string_view code);

}  // namespace tensorsan
