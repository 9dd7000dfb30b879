#pragma once

#include <string>
#include <string_view>

namespace tensorsan {

std::string encode_base64(std::string_view bytes);
// Stops at the padding, or at any other character outside the alphabet.
std::string decode_base64(std::string_view encoded);

}  // namespace tensorsan
