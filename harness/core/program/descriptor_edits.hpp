#pragma once

#include <vector>

#include "core/program/program.hpp"
#include "core/support/random.hpp"

// Changes to `forge` steps. Every result parses and can be forged.
namespace tensorsan {

// A modest descriptor is valid, and has few enough elements for any library to copy in no time.
enum class Daring { modest, any };

// Changes one thing, most often to a value at some edge. An invalid result is plain in all but its
// flaws, so that a bug which valid descriptors meet too is not put down to them.
void edit_descriptor(Step& forge, Daring daring, Random& random);
// An everyday descriptor after a few such changes.
void draw_descriptor(Step& forge, Daring daring, Random& random);

// Simpler types, shapes and strides, simplest first. Some may differ from `forge` in validity.
std::vector<Step> simpler_descriptors(const Step& forge);

}  // namespace tensorsan
