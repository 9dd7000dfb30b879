#pragma once

#include <span>
#include <string_view>

#include "core/messages/failure.hpp"

// Which frames of a native stack belong to the tested package.
namespace tensorsan::calls {

// The frames up to the interpreter's loop. Those beyond it belong to other calls.
std::span<const Frame> innermost_native_call(std::span<const Frame> stack);
bool is_in_package(const Frame& frame, std::string_view package);
bool is_in_interpreter(const Frame& frame);

}  // namespace tensorsan::calls
