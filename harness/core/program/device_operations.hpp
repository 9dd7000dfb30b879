#pragma once

#include <vector>

#include "core/program/program.hpp"

// The operations on GPU tensors and their streams.
namespace tensorsan {

inline constexpr int kStreamCount = 4;
inline constexpr int64_t kMaxDeviceElements = 1024;
inline constexpr std::string_view kCublas = "cublas";  // A back end of `multiply`.

std::vector<Operation> device_operations();

bool uses_device(const Program& program);

}  // namespace tensorsan
