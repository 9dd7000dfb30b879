#include "core/program/descriptor.hpp"
#include "core/program/descriptor_edits.hpp"
#include "scenarios/moves.hpp"

namespace tensorsan::moves {

void forge(Draft& draft) {
  const RuntimeInfo* target = draft.pick_runtime_that_can("from_dlpack");
  if (target == nullptr) return;
  Step& step = draft.add("forge");
  step.runtime = target->name;
  draw_descriptor(step, Daring::modest, draft.random);
  const DType* dtype = RawDescriptor(step).dtype();
  draft.made().runtime = target;
  draft.made().dtype = dtype != nullptr ? dtype : &all_dtypes().front();
}

}  // namespace tensorsan::moves
