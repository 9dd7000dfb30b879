#include "scenarios/generators.hpp"

namespace tensorsan::generators {

void forge(Draft& draft) {
  const RuntimeInfo* target = draft.pick_runtime_that_can("from_dlpack");
  if (target == nullptr) return;
  draft.add(Op::forge, {}, *target);
  draft.draw_arguments();
}

}  // namespace tensorsan::generators
