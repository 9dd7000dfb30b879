#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/program/program.hpp"
#include "core/program/runtime_info.hpp"
#include "core/support/random.hpp"

namespace tensorsan {

// A handle as the generator expects it. The step that makes it may yet be refused; the steps that
// use it are then skipped.
struct DraftHandle {
  int id;
  Sort sort;
  const RuntimeInfo* runtime = nullptr;
  const DType* dtype = nullptr;
  Op made_by = Op::create;
  bool is_shared = false;  // Another runtime was given its memory.
};

// A program being generated.
class Draft {
 public:
  using Filter = std::function<bool(const DraftHandle&)>;

  Draft(Random seeded, std::vector<const RuntimeInfo*> runtimes)
      : random(seeded), runtimes_(std::move(runtimes)) {}

  // Goes on from the first `count` steps of `earlier`. `program` gets only the steps added since.
  void resume(const Program& earlier, size_t count);

  // A live handle that passes `filter`, more often a recent one.
  std::optional<DraftHandle> pick(Sort sort, const Filter& filter = {});
  std::optional<DraftHandle> pick_tensor_that_can(std::string_view ability);
  // One that suits the operation, and whose runtime has it.
  std::optional<DraftHandle> pick_operand_for(const Operation& operation);
  const RuntimeInfo* pick_runtime_that_can(std::string_view ability);
  const DType& pick_dtype(const RuntimeInfo& runtime);

  // Appends a step with default arguments. Its result is expected to be like its first operand,
  // unless `made()` is changed. The reference lasts until the next step is added.
  using Operands = std::initializer_list<DraftHandle>;
  Step& add(const Operation& operation, Operands operands = {});
  Step& add(Op id, Operands operands = {}) { return add(operation_of(id), operands); }
  // For an operation that names a runtime.
  Step& add(Op id, Operands operands, const RuntimeInfo& runtime);
  // Gives the newest step random arguments, as its operation says.
  Step& draw_arguments();
  // The same as add(), then draw_arguments().
  Step& add_random(const Operation& operation, Operands operands = {});
  Step& add_random(Op id, Operands operands = {}) { return add_random(operation_of(id), operands); }
  DraftHandle& made() { return live_.back(); }

  // Steps added by `fill` become the body of `callback`; what they make stays inside it.
  void write_body(const DraftHandle& callback, const std::function<void()>& fill);

  size_t live_count() const { return live_.size(); }
  const std::vector<const RuntimeInfo*>& runtimes() const { return runtimes_; }

  Random random;
  Program program;

 private:
  void record(const Step& step, DraftHandle result);

  std::vector<const RuntimeInfo*> runtimes_;
  std::vector<DraftHandle> live_;
  std::vector<const DraftHandle*> spare_list_;
  int next_handle_ = 0;
  int body_of_ = kNoHandle;
};

// One way to extend a draft. It adds nothing when the draft has no handle that suits it.
struct StepGenerator {
  void (*extend)(Draft&);
  int weight;
};
void extend_with_one_of(Draft& draft, std::span<const StepGenerator> generators);

}  // namespace tensorsan
