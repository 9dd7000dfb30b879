#pragma once

#include "export/source.hpp"
#include "export/story.hpp"

// The writers of whole scripts. Each throws Unsupported.
namespace tensorsan::exporting {

Script python_script(const Story& story, bool careful);

// The lines that open a script's first comment.
Lines heading(const Finding& finding);

}  // namespace tensorsan::exporting
