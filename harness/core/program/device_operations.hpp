#pragma once

#include <string_view>

#include "core/program/program.hpp"

// The limits of programs on GPU tensors. Their operations are in core/operations/gpu.cpp.
namespace tensorsan {

inline constexpr int kStreamCount = 4;
inline constexpr int64_t kMaxDeviceElements = 1024;
inline constexpr std::string_view kCublas = "cublas";  // A back end of `multiply`.

bool uses_device(const Program& program);

}  // namespace tensorsan
