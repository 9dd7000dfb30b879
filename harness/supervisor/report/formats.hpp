#pragma once

#include <string>

#include "supervisor/report/summary.hpp"

// A summary in the forms that CI systems and people read.
namespace tensorsan {

std::string junit_of(const Summary& summary);
// `folder` holds the reproducers, which are the results' locations.
std::string sarif_of(const Summary& summary, const std::string& folder);
// `folder` is likewise for the replay commands.
std::string markdown_of(const Summary& summary, const std::string& folder);
std::string html_of(const Summary& summary);

// For XML and HTML, in text and in attributes.
std::string escaped(std::string_view words);
// New findings first, and unconfirmed ones last.
std::vector<const Finding*> by_urgency(const Summary& summary);

}  // namespace tensorsan
