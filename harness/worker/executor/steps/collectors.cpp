// Steps for a runtime whose collector is not Python's.
#include <sys/mman.h>

#include "core/support/format.hpp"
#include "worker/executor/steps/steps.hpp"
#include "worker/protocols/dlpack/producer.hpp"
#include "worker/protocols/protocol.hpp"

namespace tensorsan {
namespace {

// Far more than a collector lets its own garbage grow to. The pages are never touched.
constexpr int kFloodTensors = 128;
constexpr int64_t kFloodMiB = 16;
// An object with a finalizer outlives one collection, and so does what it holds.
constexpr int kIdleFullCollections = 2;

void gc(StepContext& context) {
  Runtime& runtime = context.named_runtime();
  context.require(runtime, "gc");
  Collector& collector = *runtime.collector();
  const Step& step = context.step;
  context.blame_on(runtime, "gc");
  if (step.is_on("nogil")) context.blame.add_trait("without-gil");
  context.attempt([&] {
    const py::Gil gil;
    {
      std::optional<py::WithoutGil> unlocked;
      if (step.is_on("nogil")) unlocked.emplace();
      collector.collect(step.is_on("full"));
      if (step.is_on("churn")) collector.churn();
    }
    collector.survivors();
  });
  // If it freed what somebody still uses, the fault lies with whoever shared that.
  context.blame = {};
}

// Fresh memory that `held` counts for as long as its export is out.
py::Ref offer_large_tensor(const std::shared_ptr<const void>& held) {
  constexpr size_t kBytes = kFloodMiB << 20;
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  const std::shared_ptr<void> owner(memory, [held](void* start) { munmap(start, kBytes); });
  const DType& dtype = all_dtypes().front();
  const auto view = TensorView::compact(uintptr_t(memory), dtype, {int64_t(kBytes) / dtype.size});
  return py::support("CapsuleExporter")(
      make_capsule(export_view(view, owner, {.versioned = false})));
}

// As a training loop does: each tensor is dropped at once, and nobody asks for a collection.
void flood(StepContext& context) {
  static const Step plain_import(Op::import_capsule);
  Runtime& target = context.named_runtime();
  context.require(target, "from_dlpack");
  context.blame_on(target, "import", "dlpack");
  context.blame.add_trait("flood");
  const auto held = std::make_shared<const int>();
  for (int sent = 1; sent <= kFloodTensors; ++sent) {
    context.attempt([&] {
      const py::Gil gil;
      target.receive(route_of(Via::dlpack), offer_large_tensor(held), plain_import);
    });
    if (2 * (held.use_count() - 1) <= sent) return;
  }
  throw Violation{Kind::leak, "memory-piles-up",
                  text("{} MiB of dropped tensors are still held, and nothing starts a collection",
                       (held.use_count() - 1) * kFloodMiB)};
}

}  // namespace

size_t collect_remains(StepContext& context, Collector& collector, bool thorough) {
  size_t survivors = 0;
  size_t remaining = SIZE_MAX;
  // A chain through both runtimes loses one link in each round. A full collection costs as much
  // as a thousand others, so it comes only when they stop helping.
  bool full = thorough;
  for (int idle = 0; idle < kIdleFullCollections;) {
    context.call([&] {
      const py::Gil gil;
      collector.collect(full);
      survivors = collector.survivors();
      py::support("sweep")();
    });
    const size_t before = std::exchange(remaining, survivors + unreleased_exports());
    if (remaining == 0 && (!thorough || before == 0)) break;
    idle = remaining < before || !full ? 0 : idle + 1;
    full = full || remaining >= before;
  }
  return survivors;
}

std::span<const StepHandler> collector_steps() {
  static constexpr StepHandler kSteps[] = {{Op::gc, gc}, {Op::flood, flood}};
  return kSteps;
}

}  // namespace tensorsan
