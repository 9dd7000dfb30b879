#include "core/program/device_operations.hpp"

#include <algorithm>

namespace tensorsan {

// clang-format off
std::vector<Operation> device_operations() {
  using enum Sort;
  using enum Effect;
  const Parameter stream = number_parameter("stream", 0, kStreamCount - 1, 0);
  return {
    {"allocate", "Make a GPU or pinned tensor of known values, whose work goes to that stream.",
     tensor, {}, {number_parameter("count", 1, kMaxDeviceElements, 1), stream,
                  switch_parameter("pinned")},
     uses, true},
    {"lend", "Pass a GPU or pinned tensor by DLPack to a runtime that works on that stream.", tensor,
     {tensor}, {stream, switch_parameter("copy")}, uses, true},
    {"narrow", "View every `step`th element of a GPU or pinned tensor.", tensor, {tensor},
     {number_parameter("start", 0, kMaxDeviceElements, 0), number_parameter("step", 1, 8, 1)}},
    {"fill", "Queue a write of new values.", none, {tensor}, {}, changes},
    {"duplicate", "Queue a copy on the GPU.", tensor, {tensor}},
    {"transfer", "Queue a copy from pinned memory to the GPU, or back.", tensor, {tensor}},
    {"differentiate", "Run a backward pass that doubles it, and calls back on the GPU's thread.",
     tensor, {tensor, callback}},
    {"stall", "Hold the tensor's stream with a kernel, until `drain`.", none, {tensor}},
    {"await", "Make the first tensor's stream wait for the second's.", none, {tensor, tensor}},
    {"fetch", "Queue a read that `drain` checks, or check an export to the CPU.", none, {tensor},
     {word_parameter("by", {"kernel", "export"})}},
    {"drain", "Let every stream finish, and check what was fetched."},
  };
}
// clang-format on

bool uses_device(const Program& program) {
  return std::ranges::any_of(program.steps, [](const Step& step) {
    return step.name() == "allocate" || step.runtime == kCublas;
  });
}

}  // namespace tensorsan
