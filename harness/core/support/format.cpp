// Header-only, so that the worker brings no libfmt into a process that may need another version.
#define FMT_HEADER_ONLY 1
#include "core/support/format.hpp"

#include <fmt/format.h>

namespace tensorsan {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace tensorsan
