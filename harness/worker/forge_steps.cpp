#include "oracle/features.hpp"
#include "program/printer.hpp"
#include "runtimes/dlpack_producer.hpp"
#include "support/format.hpp"
#include "worker/checks.hpp"
#include "worker/steps.hpp"

namespace tensorsan {
namespace {

[[noreturn]] void wrong(std::string_view check, const std::string& what) {
  throw Violation{Kind::wrong_value, check, "after `forge`, " + what};
}

[[noreturn]] void misread(const std::string& what) {
  throw Violation{Kind::protocol, "accepted-unreadable", what + " was taken for an ordinary one"};
}

// Later steps can use the result only if the model can hold all its values.
bool gives_handle(const RawDescriptor& descriptor) {
  return descriptor.is_valid() && !descriptor.has_newer_major() && descriptor.device == kDLCPU &&
         descriptor.dtype() != nullptr && !descriptor.has_many_elements();
}

std::optional<TensorView> describe_result(Turn& turn) {
  return turn.call([&] { return turn.result->held->describe(); });
}

// A consumer may keep another device's tensor, or copy it, but not offer it as the CPU's.
void check_device(Turn& turn, const Forgery& forgery) {
  if (!turn.result->runtime->info.offers.contains("dlpack")) return;
  const auto view = turn.call([&] {
    const py::Gil gil;
    return locate_by_exports([&] {
      return take_capsule(request_capsule(turn.result->held->face("dlpack"), "current", "default"));
    });
  });
  if (view && view->count() > 0 && forgery.memory().contains({view->address, view->address + 1})) {
    misread("a tensor on another device");
  }
}

// A consumer may pass a rare type on, or show its lanes as an axis, or its bytes as plain storage.
void check_rare_type(Turn& turn, const RawDescriptor& descriptor) {
  const auto view = describe_result(turn);
  if (!view) return;
  const DLPackType type = descriptor.type;
  const auto& seen = view->dtype->dlpack;
  const bool is_alike = !seen || seen->code == type.code || seen->code == kDLUInt;
  const __int128_t count = element_count(descriptor.shape);
  const __int128_t bytes = __int128_t{view->count()} * view->dtype->size;
  const bool is_as_large = bytes == (count * descriptor.element_bits() + 7) / 8 ||
                           bytes == (count * type.bits * type.lanes + 7) / 8;
  if (descriptor.has_unknown_code() || descriptor.has_bad_width() || !is_alike || !is_as_large) {
    misread(text("a type of code {}, {} bits and {} lane(s)", type.code, type.bits, type.lanes));
  }
}

void expect_element(uintptr_t address, const TensorView& sent, std::string_view which) {
  if (Region({address, address + sent.dtype->size}).condition() != Condition::live) {
    throw Violation{Kind::out_of_bounds, "past-buffer",
                    text("{} lies outside the tensor's memory", which)};
  }
  const auto value_at = [&](uintptr_t element) {
    return decode(*sent.dtype, reinterpret_cast<const void*>(element));
  };
  if (value_at(address) != value_at(last_element(sent))) {
    wrong("wrong-values", text("{} has the wrong value", which));
  }
}

// Where the runtime's own arithmetic finds the last element.
std::optional<TensorView> index_last_element(Turn& turn, TensorView view) {
  Runtime& runtime = *turn.result->runtime;
  Step index(*find_operation("index"));
  while (view.rank() > 0) {
    const ViewPlan plan = *plan_view(index.set("at", view.shape[0] - 1), view);
    turn.call([&] {
      Held& held = turn.result->held;
      if (Held part = runtime.apply(held.get(), {"index", plan.arguments, &plan})) held = part;
    });
    view = plan.elements;
  }
  return describe_result(turn);
}

// A tensor of very many elements is judged by its shape, its strides and its last element.
void check_outline(Turn& turn, const Forgery& forgery) {
  const TensorView& sent = forgery.view();
  const auto view = describe_result(turn);
  if (!view) return;
  if (view->dtype != sent.dtype) {
    wrong("wrong-dtype", text("the type is {}, not {}", view->dtype->name, sent.dtype->name));
  }
  if (view->shape != sent.shape) {
    wrong("wrong-shape",
          text("the shape is {}, not {}", to_text(view->shape), to_text(sent.shape)));
  }
  if (sent.count() == 0) return;
  const bool shares = forgery.memory().contains({view->address, view->address + 1});
  for (int axis = 0; shares && axis < sent.rank(); ++axis) {
    if (view->address != sent.address ||
        (sent.shape[axis] > 1 && view->strides[axis] != sent.strides[axis])) {
      wrong("wrong-values", "the result is on the right memory but the wrong elements");
    }
  }
  expect_element(last_element(*view), sent, "the last element");
  const Runtime& runtime = *turn.result->runtime;
  if (!runtime.info.can("index")) return;
  turn.accuse(runtime, "view");
  if (const auto last = index_last_element(turn, *view)) {
    expect_element(last->address, sent, "the last element, found by its index,");
  }
}

void check_elements(Turn& turn, const TensorView& sent, const Contents& contents) {
  Handle& made = *turn.result;
  observe_result(turn);
  expect_contents(made, contents, turn.step);
  if (made.view() == nullptr || sent.count() == 0) return;
  const bool shares = check_aliasing(made, sent, turn.step);
  features::note("forge", made.runtime->info.name, shares, sent.is_compact(), sent.is_aligned());
  if (!shares) {
    if (turn.step.word("copy") == "no") {
      throw Violation{Kind::protocol, "copy-ignored", "copy=False made a copy"};
    }
    made.heritage.must_not_write = false;
  } else if (sent.read_only && !made.view()->read_only && !made.runtime->immutable) {
    throw Violation{Kind::protocol, "read-only-lost", "read-only memory is writable after `forge`"};
  }
}

void check_accepted(Turn& turn, const Forgery& forgery, const std::optional<Contents>& contents) {
  const RawDescriptor& descriptor = forgery.descriptor;
  if (descriptor.has_newer_major()) misread("a tensor of a newer major version");
  for (const Flaw& flaw : descriptor.flaws()) {
    if (!flaw.is_fatal) continue;
    throw Violation{Kind::protocol, "accepted-invalid",
                    text("a descriptor that means nothing was accepted ({})", flaw.trait)};
  }
  if (!descriptor.is_host_memory()) return check_device(turn, forgery);
  if (descriptor.dtype() == nullptr) return check_rare_type(turn, descriptor);
  // A library with that device's driver may rightly ask it about the pointer, which is a fake.
  if (descriptor.device != kDLCPU) return;
  if (!contents) return check_outline(turn, forgery);
  check_elements(turn, forgery.view(), *contents);
}

void require_forgeable(const Turn& turn, const RawDescriptor& descriptor, const Runtime& target) {
  turn.require(target, "from_dlpack");
  if (!descriptor.can_be_forged()) throw Turn::Skip{"it claims more memory than can be mapped"};
  if (descriptor.is_huge() && MemoryRation::is_in_force()) {
    throw Turn::Skip{"another huge tensor is still alive"};
  }
  if (target.info.library.empty() && !gives_handle(descriptor)) {
    throw Turn::Skip{"our own consumer takes only tensors that it can read"};
  }
  if (descriptor.device != kDLCPU && turn.step.word("copy") == "yes") {
    throw Turn::Skip{"a copy would rightly trust a device pointer that is a fake"};
  }
}

void forge(Turn& turn) {
  const Step& step = turn.step;
  Runtime& target = turn.named_runtime();
  const RawDescriptor descriptor(step);
  require_forgeable(turn, descriptor, target);
  turn.accuse(target, "import", "dlpack");
  const auto forgery = std::make_shared<const Forgery>(step);
  const TensorView& sent = forgery->view();

  Heritage heritage;
  heritage.links = {{turn.index, "dlpack", {}, turn.stage.site(target, "import", "dlpack")}};
  heritage.quirks = descriptor.traits();
  heritage.must_not_write = sent.read_only;
  turn.blame.traits = heritage.quirks;
  // It tells of this exchange alone, not of those that follow.
  std::erase(heritage.quirks, "legacy");
  if (descriptor.is_valid()) {
    sent.add_traits(turn.blame.traits);
    const std::string_view copy = step.word("copy");
    if (copy != "default") turn.blame.add_trait(copy == "yes" ? "copy" : "no-copy");
  }
  std::optional<Contents> contents;
  if (descriptor.dtype() != nullptr && descriptor.device == kDLCPU &&
      !descriptor.is_meaningless() && !descriptor.has_many_elements()) {
    contents = read_contents(sent);
  }

  Step share(*find_operation("share"));
  share.set("copy", step.word("copy"));
  Held held = turn.attempt([&] {
    const py::Gil gil;
    return target.receive(all_routes().front(), exporter_of(forgery), share);
  });
  turn.make(std::move(held), &target, std::move(heritage));
  check_accepted(turn, *forgery, contents);
  if (!gives_handle(descriptor)) turn.call([&] { turn.result.reset(); });
}

}  // namespace

std::span<const StepHandler> forge_steps() {
  static constexpr StepHandler kSteps[] = {{"forge", forge}};
  return kSteps;
}

}  // namespace tensorsan
