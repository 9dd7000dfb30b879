#pragma once

#include <span>

#include "worker/executor/execution.hpp"

// What each operation does, and what it checks.
namespace tensorsan {

struct StepHandler {
  std::string_view operation;
  void (*play)(StepContext&);
};

std::span<const StepHandler> tensor_steps();
std::span<const StepHandler> sharing_steps();
std::span<const StepHandler> forge_steps();
std::span<const StepHandler> owner_steps();
std::span<const StepHandler> lifetime_steps();
std::span<const StepHandler> autograd_steps();
std::span<const StepHandler> device_steps();
std::span<const StepHandler> ending_steps();
std::span<const StepHandler> probe_steps();
std::span<const StepHandler> product_steps();
std::span<const StepHandler> collector_steps();

// Collects until nothing more dies, and returns how many of the program's arrays survive.
// Unless `thorough`, it stops as soon as those and our own exports are gone.
size_t collect_remains(StepContext& context, Collector& collector, bool thorough);

// Lets go of a handle that has been taken out of the model; `how` is a word of the `drop` step.
void release(StepContext& context, std::shared_ptr<Handle> handle, std::string_view how);

}  // namespace tensorsan
