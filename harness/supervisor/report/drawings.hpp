#pragma once

#include <string>
#include <utility>
#include <vector>

#include "supervisor/findings/finding.hpp"

// The pictures of the HTML report, as SVG.
namespace tensorsan {

// Each handle's life across the steps, with the thread that used it, the free and the bad use.
// Empty if the finding has no handles.
std::string timeline_of(const Finding& finding);

// One line over time. The points are seconds and values.
std::string chart_of(std::string_view title, const std::vector<std::pair<double, double>>& points);

}  // namespace tensorsan
