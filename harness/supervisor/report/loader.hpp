#pragma once

#include <filesystem>

#include "supervisor/report/summary.hpp"

namespace tensorsan {

// Reads an output folder back. Throws InputError if it is damaged or of a newer format.
Summary load_summary(const std::filesystem::path& folder);

// Adds the counts, and the findings that `whole` lacks.
void merge(Summary& whole, const Summary& part);

}  // namespace tensorsan
