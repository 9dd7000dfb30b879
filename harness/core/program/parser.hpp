#pragma once

#include <filesystem>
#include <string_view>

#include "core/program/program.hpp"

namespace tensorsan {

// Throws InputError naming the line and the cause. docs/programs.md has the grammar.
Program parse_program(std::string_view listing, std::string_view origin = "program");
Program load_program(const std::filesystem::path& path);

}  // namespace tensorsan
