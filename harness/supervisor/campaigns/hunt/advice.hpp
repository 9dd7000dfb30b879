#pragma once

#include <string>

#include "core/messages/failure.hpp"

namespace tensorsan::hunt {

// What a program can do about this kind of failure. Empty if nothing general can be said.
std::string advice_for(const Failure& failure);

// Such as "the variable `weights`" or "a temporary", going by the text of the lines that made and
// freed the memory. Empty if they do not tell.
std::string what_died(const Failure& failure);

}  // namespace tensorsan::hunt
