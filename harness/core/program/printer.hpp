#pragma once

#include <string>

#include "core/program/program.hpp"

namespace tensorsan {

std::string to_text(const Shape& shape);
std::string to_text(const Step& step);
std::string to_text(const Program& program);

}  // namespace tensorsan
