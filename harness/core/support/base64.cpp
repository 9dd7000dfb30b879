#include "core/support/base64.hpp"

#include <array>
#include <cstdint>

namespace tensorsan {
namespace {

constexpr std::string_view kAlphabet =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

}  // namespace

std::string encode_base64(std::string_view bytes) {
  std::string encoded;
  uint32_t bits = 0;
  int held = 0;
  for (const char byte : bytes) {
    bits = bits << 8 | uint8_t(byte);
    for (held += 8; held >= 6;) encoded += kAlphabet[bits >> (held -= 6) & 63];
  }
  if (held > 0) encoded += kAlphabet[bits << (6 - held) & 63];
  return encoded.append((4 - encoded.size() % 4) % 4, '=');
}

std::string decode_base64(std::string_view encoded) {
  static constexpr auto kDigits = [] {
    std::array<int8_t, 256> digits{};
    digits.fill(-1);
    for (size_t i = 0; i < kAlphabet.size(); ++i) digits[uint8_t(kAlphabet[i])] = int8_t(i);
    return digits;
  }();
  std::string bytes;
  uint32_t bits = 0;
  int held = 0;
  for (const char letter : encoded) {
    if (kDigits[uint8_t(letter)] < 0) break;
    bits = bits << 6 | kDigits[uint8_t(letter)];
    held += 6;
    if (held < 8) continue;
    held -= 8;
    bytes += char(bits >> held);
  }
  return bytes;
}

}  // namespace tensorsan
