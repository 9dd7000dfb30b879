#pragma once

#include <cstdint>
#include <iterator>
#include <string_view>

namespace tensorsan {

// SplitMix64. The standard distributions differ between C++ libraries, and a seed must not.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}
  Random(uint64_t seed, uint64_t stream) : state_(Random(seed).next() ^ Random(~stream).next()) {}

  uint64_t next() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
  }
  uint64_t below(uint64_t bound) { return next() % bound; }
  int64_t between(int64_t low, int64_t high) { return low + int64_t(below(high - low + 1)); }
  bool one_in(uint64_t odds) { return below(odds) == 0; }

  template <typename Range>
  auto pick(const Range& choices) {
    return *std::next(std::begin(choices), below(std::size(choices)));
  }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  uint64_t state_;
};

// FNV-1a. Finding ids are made from it, so it can never change.
inline uint64_t stable_hash(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ uint8_t(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace tensorsan
