#include "core/calls/frames.hpp"

#include <algorithm>

#include "core/support/format.hpp"

namespace tensorsan::calls {
namespace {

std::string_view file_name(const Frame& frame) {
  return std::string_view(frame.module).substr(frame.module.rfind('/') + 1);
}

}  // namespace

bool is_in_interpreter(const Frame& frame) {
  const std::string_view name = file_name(frame);
  return name.starts_with("python") || name.starts_with("libpython");
}

std::span<const Frame> innermost_native_call(std::span<const Frame> stack) {
  // Native code also calls into the interpreter, as to copy bytes. That takes a few frames at most.
  constexpr size_t kMostHelperFrames = 4;
  size_t end = 0;
  for (size_t in_a_row = 0; end < stack.size() && in_a_row <= kMostHelperFrames; ++end) {
    in_a_row = is_in_interpreter(stack[end]) ? in_a_row + 1 : 0;
  }
  while (end > 0 && is_in_interpreter(stack[end - 1])) --end;
  return stack.first(end);
}

bool is_in_package(const Frame& frame, std::string_view package) {
  // Wheels keep the third-party libraries that they bundle in "PACKAGE.libs".
  if (frame.module.find(".libs/") != std::string::npos ||
      file_name(frame).starts_with("libtensorsan_"))
    return false;
  return frame.module.find(text("/{}/", package)) != std::string::npos ||
         (file_name(frame).find(package) != std::string::npos && !is_in_interpreter(frame));
}

}  // namespace tensorsan::calls
