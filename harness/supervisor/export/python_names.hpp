#pragma once

#include "supervisor/export/source.hpp"
#include "supervisor/export/story.hpp"

// The values for the `$names` in a phrase.
namespace tensorsan::exporting {

using Names = std::map<std::string_view, std::string>;

// A step's `copy`: as None, True or False; and as a keyword argument, or nothing.
std::string tristate(const Step& step);
std::string copy_keyword(const Step& step);

// For a step whose result has a known view. `names` must have its "dtype".
void add_tensor_names(const Scene& scene, Names& names);
void add_callback_names(const Step& step, bool counts_references, Names& names);

}  // namespace tensorsan::exporting
