#pragma once

#include "supervisor/findings/finding.hpp"

// How findings were identified before they had causes: by a hash of the check, the sites and one
// trait. Baselines of format 1 and older reports name findings in this way.
namespace tensorsan {

// Whether a failure of this signature could have had this id.
bool fits_first_id(const Signature& signature, const std::string& id);

// Whether `finding` would have had this id, and also has whatever types and shapes the reproducer
// that was stored with the id needed. `stored` may be empty.
bool had_first_id(const Finding& finding, const std::string& id, const Program& stored);

}  // namespace tensorsan
