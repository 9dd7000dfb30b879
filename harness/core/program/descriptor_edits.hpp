#pragma once

#include <vector>

#include "core/program/program.hpp"
#include "core/support/random.hpp"

// Changes to `forge` steps. Every result parses and can be forged.
namespace tensorsan {

// A small descriptor has few enough elements for any library to copy in no time.
enum class DescriptorRange { valid_and_small, any };

// Changes one thing, most often to a value at some edge. An invalid result is plain in all but its
// flaws, so that a bug which valid descriptors meet too is not put down to them.
void edit_descriptor(Step& forge, DescriptorRange range, Random& random);
// An everyday descriptor after a few such changes.
void draw_descriptor(Step& forge, DescriptorRange range, Random& random);

// Simpler types, shapes and strides, simplest first. Some may differ from `forge` in validity.
std::vector<Step> simpler_descriptors(const Step& forge);

}  // namespace tensorsan
