#include "worker/executor/steps/steps.hpp"

#include <stdexcept>
#include <vector>

#include "core/support/format.hpp"

namespace tensorsan {
namespace {

using Handlers = std::vector<void (*)(StepContext&)>;

// By position in all_operations().
const Handlers& handlers() {
  static const Handlers by_position = [] {
    Handlers found(all_operations().size());
    for (const auto family : {tensor_steps, write_steps, sharing_steps, forge_steps, owner_steps,
                              lifetime_steps, autograd_steps, device_steps, ending_steps,
                              probe_steps, product_steps, collector_steps, call_steps}) {
      for (const StepHandler& handler : family()) {
        for (size_t i = 0; i < found.size(); ++i) {
          if (all_operations()[i].id == handler.op) found[i] = handler.run;
        }
      }
    }
    return found;
  }();
  return by_position;
}

}  // namespace

void require_step_handlers() {
  for (size_t i = 0; i < handlers().size(); ++i) {
    if (handlers()[i] == nullptr)
      throw std::logic_error(text("`{}` has no handler", all_operations()[i].name));
  }
}

void handle_step(StepContext& context) {
  handlers()[context.step.operation - all_operations().data()](context);
}

}  // namespace tensorsan
