#pragma once

#include <set>
#include <string>

#include "core/messages/failure.hpp"
#include "core/program/program.hpp"

// The words for conditions that are no traits. Ids and baselines hold them, so they cannot change.
namespace tensorsan {

std::string dtype_condition(const DType& dtype);  // "dtype=float64"
std::string rank_condition(const Shape& shape);   // "rank=3"
std::string shape_condition(const Shape& shape);  // "shape=5": larger tensors pass.
std::string size_condition(const Shape& shape);   // "elements>=5"
// Several sides of one length, whichever that is.
inline constexpr std::string_view kEqualSidesCondition = "equal-sides";
bool has_equal_sides(const Shape& shape);
// "not-newer-major": the bug shows on refused imports, but not on this kind.
std::string exception_condition(std::string_view quirk);

// What a site leaves open: which view or kernel it was, or how a buffer was asked for.
std::set<std::string> step_conditions(const Step& step);
// The options of a product that are not the defaults.
std::set<std::string> unusual_options(const Step& step);
// "large", or the sides that are longer than 1.
std::set<std::string> product_size_conditions(const Step& step);
// "repeated", "many-steps", and what a probe sends.
std::set<std::string> program_conditions(const Program& program, const Failure& failure);
bool is_probe_condition(const std::string& condition);

// Adds the traits that follow from these.
std::set<std::string> with_implied(std::set<std::string> traits);

// Whether each of `needed` is among `present`, or is a lower bound that one of them meets.
bool all_hold(const std::set<std::string>& needed, const std::set<std::string>& present);

}  // namespace tensorsan
