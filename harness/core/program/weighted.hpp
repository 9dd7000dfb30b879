#pragma once

#include <iterator>

#include "core/support/random.hpp"

namespace tensorsan {

// One of `choices`, each as often as its member `weight` says.
template <typename Range>
const auto& pick_weighted(const Range& choices, Random& random) {
  int total = 0;
  for (const auto& choice : choices) total += choice.weight;
  auto chosen = std::begin(choices);
  for (auto drawn = int(random.below(total)); (drawn -= chosen->weight) >= 0;) ++chosen;
  return *chosen;
}

template <typename Function>
struct Weighted {
  Function* apply;
  int weight;
};

}  // namespace tensorsan
