#include "core/calls/comparison.hpp"

#include <algorithm>
#include <cmath>

#include "core/program/printer.hpp"
#include "core/support/format.hpp"

namespace tensorsan::calls {
namespace {

constexpr double kToleranceExponent = 0.4;

bool is_close(double one, double other, double tolerance) {
  return one == other || (std::isnan(one) && std::isnan(other)) ||
         std::abs(one - other) <= tolerance;
}

// The smaller of the two outputs' largest magnitudes, so that garbage cannot widen the tolerance.
double scale_of(const Output& one, const Output& other) {
  const auto largest = [](const Output& output) {
    double most = 0;
    for (const Number value : output.values) {
      const double size = std::max(std::abs(value.real()), std::abs(value.imag()));
      if (std::isfinite(size) && value != kUnknown) most = std::max(most, size);
    }
    return most;
  };
  return std::min(largest(one), largest(other));
}

std::optional<size_t> first_difference(const Output& one, const Output& other, double epsilon) {
  if (one.values == other.values) return std::nullopt;
  const bool is_exact = one.epsilon == 0 && other.epsilon == 0;
  const double tolerance =
      is_exact ? 0
               : std::pow(std::max({epsilon, one.epsilon, other.epsilon}), kToleranceExponent) *
                     scale_of(one, other);
  for (size_t i = 0; i < one.values.size(); ++i) {
    const Number first = one.values[i];
    const Number second = other.values[i];
    // Which part of a complex result overflows or is NaN depends on the order of operations.
    const bool both_lost = !std::isfinite(std::abs(first)) && !std::isfinite(std::abs(second)) &&
                           (first.imag() != 0 || second.imag() != 0);
    if (both_lost) continue;
    if (!is_close(first.real(), second.real(), tolerance) ||
        !is_close(first.imag(), second.imag(), tolerance)) {
      return i;
    }
  }
  return std::nullopt;
}

std::string number_text(Number value) {
  if (value.imag() == 0) return text("{:.9g}", value.real());
  return text("{:.9g}{:+.9g}j", value.real(), value.imag());
}

}  // namespace

std::vector<Difference> differences(const Outcomes& one, const Outcomes& other, double epsilon) {
  std::vector<Difference> found;
  for (const auto& [handle, first] : one) {
    const auto match = other.find(handle);
    if (match == other.end() || first.raised || match->second.raised) break;
    const std::vector<Output>& seconds = match->second.outputs;
    for (size_t i = 0; i < first.outputs.size(); ++i) {
      const auto second = std::ranges::find(seconds, first.outputs[i].path, &Output::path);
      if (second == seconds.end()) continue;
      if (second->shape != first.outputs[i].shape) {
        found.push_back({handle, i, std::nullopt});
      } else if (const auto element = first_difference(first.outputs[i], *second, epsilon)) {
        found.push_back({handle, i, element});
      }
    }
    if (first.spoils_later_calls || match->second.spoils_later_calls) break;
  }
  return found;
}

bool have_same_form(const Outcomes& one, const Outcomes& other) {
  return std::ranges::equal(one, other, [](const auto& first, const auto& second) {
    return first.second.raised == second.second.raised &&
           first.second.outputs.size() == second.second.outputs.size();
  });
}

std::string describe(const Difference& difference, const Outcomes& seen, const Outcomes& expected) {
  const Output& output = seen.at(difference.handle).outputs[difference.output];
  const Output& wanted =
      *std::ranges::find(expected.at(difference.handle).outputs, output.path, &Output::path);
  if (!difference.element) {
    return text("{} has shape {}, not {}", output.path, to_text(output.shape),
                to_text(wanted.shape));
  }
  const size_t at = *difference.element;
  return text("{}{} is {}, not {}", output.shape.empty() ? "" : text("element {} of ", at),
              output.path, number_text(output.values[at]), number_text(wanted.values[at]));
}

}  // namespace tensorsan::calls
