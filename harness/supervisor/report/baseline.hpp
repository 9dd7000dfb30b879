#pragma once

#include <filesystem>

#include "supervisor/findings/acceptance.hpp"

// The baseline's file.
namespace tensorsan {

// Reads formats 1 and 2. Throws InputError.
Baseline load_baseline(const std::filesystem::path& path);
void save_baseline(const std::filesystem::path& path, const Baseline& baseline);

}  // namespace tensorsan
