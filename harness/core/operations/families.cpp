#include "core/operations/families.hpp"

#include <algorithm>
#include <utility>

namespace tensorsan {

std::span<const Operation> all_operations() {
  // Never destroyed: steps run from exit handlers still point into it.
  static const auto* const operations = [] {
    auto* all = new std::vector<Operation>;
    for (const auto family :
         {tensor_operations, view_operations, sharing_operations, owner_operations,
          descriptor_operations, lifetime_operations, autograd_operations, product_operations,
          call_operations, gpu_operations}) {
      for (Operation& operation : family()) all->push_back(std::move(operation));
    }
    return all;
  }();
  return *operations;
}

const Operation* find_operation(std::string_view name) {
  const auto all = all_operations();
  const auto found = std::ranges::find(all, name, &Operation::name);
  return found == all.end() ? nullptr : &*found;
}

const Operation& operation_of(Op id) {
  const auto all = all_operations();
  return *std::ranges::find(all, id, &Operation::id);
}

const Operation& pick_operation(Group group, Random& random) {
  const auto weight_of = [&](const Operation& one) { return one.group == group ? one.weight : 0; };
  int total = 0;
  for (const Operation& operation : all_operations()) total += weight_of(operation);
  const Operation* chosen = all_operations().data();
  for (auto drawn = int(random.below(total)); (drawn -= weight_of(*chosen)) >= 0;) ++chosen;
  return *chosen;
}

Parameter dtype_parameter() {
  std::vector<std::string_view> names;
  for (const DType& dtype : all_dtypes()) names.push_back(dtype.name);
  return word_parameter("dtype", names);
}

void draw_dtype(Draft& draft, Step& step) {
  draft.made().dtype = &draft.pick_dtype(*draft.made().runtime);
  step.set("dtype", draft.made().dtype->name);
}

const DType* named_dtype(const Step& step) { return &step.dtype(); }

}  // namespace tensorsan
