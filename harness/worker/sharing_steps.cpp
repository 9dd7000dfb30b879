#include "runtimes/dlpack_producer.hpp"
#include "support/format.hpp"
#include "worker/checks.hpp"
#include "worker/steps.hpp"

namespace tensorsan {
namespace {

class Capsule : public PythonObject {
 public:
  explicit Capsule(py::Ref capsule) : PythonObject(std::move(capsule)) {}
  void verify() const override {
    if (reader) reader->verify();
  }

  std::optional<ExportReader> reader;  // Until it is consumed.
  bool is_versioned = false;
  uint64_t flags = 0;
};

[[noreturn]] void breach(std::string_view check, const std::string& title) {
  throw Violation{Kind::protocol, check, title};
}

// What was sent, and on what terms.
struct Exchange {
  std::optional<TensorView> elements;
  std::optional<Contents> contents;
  std::string_view copy = "default";
  bool by_dlpack = true;
  bool versioned = false;  // Known to have been able to say "writable".
};

Exchange exchange_of(const Handle& source) {
  return {source.view() != nullptr ? std::optional(*source.view()) : std::nullopt,
          source.contents()};
}

void add_option_traits(Turn& turn) {
  const std::string_view copy = turn.step.word("copy");
  if (copy != "default") turn.blame.add_trait(copy == "yes" ? "copy" : "no-copy");
  if (turn.step.word("version") != "current") turn.blame.add_trait("legacy");
}

void check_access(Turn& turn, const Exchange& sent) {
  const Handle& made = *turn.result;
  const Runtime& runtime = *made.runtime;
  if (runtime.immutable) return;
  const Runtime& sender = *turn.operand().runtime;
  const bool is_lost = sent.elements->read_only && !made.view()->read_only;
  // All of its arrays are read-only, so refusing would shut every older consumer out.
  if (is_lost && sender.immutable && contains(turn.blame.traits, "legacy")) {
    turn.stage.note("legacy-read-only", sender,
                    "exports its immutable arrays in legacy capsules, which cannot say so");
  } else if (is_lost) {
    if (sent.by_dlpack || runtime.has_read_only) {
      breach("read-only-lost", text("read-only memory is writable after `{}`", turn.step.name()));
    }
    turn.stage.note("ignores-read-only", runtime,
                    "wraps read-only buffers in writable tensors, as it warns");
  }
  if (sent.versioned && sent.elements->is_compact() && !sent.elements->read_only &&
      made.view()->read_only) {
    breach("writability-lost", text("writable memory is read-only after `{}`", turn.step.name()));
  }
}

// Returns whether the result shares the memory that was sent.
bool check_arrival(Turn& turn, const Exchange& sent) {
  Handle& made = *turn.result;
  const DType* type = sent.contents ? sent.contents->dtype : nullptr;
  if (type != nullptr && !type->is_number() && !type->dlpack && made.view() != nullptr &&
      made.view()->dtype != type && made.view()->dtype->size == type->size) {
    turn.stage.note("exports-storage-type", *turn.operand().runtime,
                    "exports some types that DLPack lacks as the integers that store them");
  } else if (type != nullptr) {
    expect_contents(made, *sent.contents, turn.step);
  }
  if (!sent.elements || made.view() == nullptr || sent.elements->count() == 0) return true;
  if (!check_aliasing(made, *sent.elements, turn.step)) {
    if (sent.copy == "no") breach("copy-ignored", "copy=False made a copy");
    made.heritage.must_not_write = false;
    return false;
  }
  if (sent.copy == "yes")
    breach("copy-ignored", "copy=True shares the memory instead of copying it");
  check_access(turn, sent);
  return true;
}

Heritage heritage_after(Turn& turn, std::string_view route, std::string_view exporter,
                        std::string_view importer) {
  const Handle& source = turn.operand();
  Heritage heritage = source.heritage;
  heritage.links.push_back({turn.index, route, exporter, importer});
  heritage.must_not_write = heritage.must_not_write || source.runtime->immutable ||
                            (source.view() != nullptr && source.view()->read_only);
  heritage.tagged = false;
  return heritage;
}

// The consumer accepted a tensor that it cannot read. That is fine only if it never tries to.
void check_passed_on(Turn& turn, Runtime& target) {
  Handle& made = *turn.result;
  const std::string_view quirk = made.heritage.quirks.back();
  const auto accepted = [&] {
    breach("accepted-unreadable", text("a `{}` tensor was taken for an ordinary one", quirk));
  };
  if (quirk == "newer-major" || quirk == "foreign-name") accepted();
  const auto view = turn.call([&] { return made.held->describe(); });
  const int64_t size = turn.operand().view()->dtype->size;
  if (view && (quirk != "vector-lanes" || view->count() * view->dtype->size != 2 * size))
    accepted();
  if (quirk == "foreign-device" && target.info.can("read")) {
    turn.call([&] { target.read(*made.held); });
  }
  throw Refusal{"BufferError", "it was accepted, but only to be passed on"};
}

void share(Turn& turn) {
  const Step& step = turn.step;
  Handle& source = turn.operand();
  Runtime& target = turn.named_runtime();
  const Route& route = all_routes()[step.number("via")];
  turn.require(target, route.entry);
  if (!source.runtime->info.offers.contains(route.offer)) throw Turn::Skip{"no such route"};

  Exchange sent = exchange_of(source);
  sent.by_dlpack = route.name == "dlpack";
  const bool holds_pointers = sent.elements && sent.elements->dtype->encoding == Encoding::pointer;
  if (!sent.by_dlpack && (source.unreadable || holds_pointers)) throw Turn::Skip{"no such route"};
  const bool as_bytes = route.name == "buffer" && step.word("request") == "simple" &&
                        target.info.can("choose_request");
  if (as_bytes && !sent.elements) sent.contents.reset();
  if (route.name == "frombuffer" || (as_bytes && sent.elements && sent.elements->is_compact())) {
    if (!sent.elements) throw Turn::Skip{"its memory cannot be seen"};
    const bool read_only = sent.elements->read_only;
    sent.elements = as_bytes ? bytes_as(*sent.elements, *find_dtype("uint8"), 0)
                             : bytes_as(*sent.elements, step.dtype(), step.number("offset"));
    if (!sent.elements) throw Turn::Skip{"its bytes are not contiguous"};
    sent.elements->read_only = read_only;
    sent.contents = read_contents(*sent.elements);
  }

  turn.accuse(*source.runtime, "export", route.offer);
  turn.accuse(target, "import", route.name);
  turn.tallies.push_back(
      &turn.stage.tally(*source.runtime, turn.stage.trait("to", target.info.name), route.name));
  turn.add_traits_of(source);
  if (sent.by_dlpack) {
    sent.copy = step.word("copy");
    add_option_traits(turn);
  }
  turn.must_work = sent.by_dlpack && source.runtime->is_dependable && target.is_dependable &&
                   turn.blame.traits.empty() && !source.heritage.in_graph && sent.elements &&
                   sent.elements->dtype->name == "float32";
  Held held = turn.attempt([&] {
    const py::Gil gil;
    Held received = target.receive(route, source.held->face(route.offer), step);
    sent.versioned = sent.by_dlpack && source.runtime->info.library.empty() &&
                     ledger::last_export_was_versioned();
    return received;
  });
  turn.make(
      std::move(held), &target,
      heritage_after(turn, route.offer, turn.stage.site(*source.runtime, "export", route.offer),
                     turn.stage.site(target, "import", route.name)));
  if (source.unreadable) check_passed_on(turn, target);
  observe_result(turn);
  if (!check_arrival(turn, sent) && turn.blame.traits.empty() &&
      source.runtime->info.library.empty()) {
    turn.stage.note("copies", target, "copies some plain tensors that it could share");
  }
}

void export_capsule(Turn& turn) {
  Handle& source = turn.operand();
  Runtime& runtime = *source.runtime;
  if (!runtime.info.offers.contains("dlpack") || source.unreadable)
    throw Turn::Skip{"no such route"};
  Exchange sent = exchange_of(source);
  sent.copy = turn.step.word("copy");
  turn.accuse(runtime, "export", "dlpack");
  turn.add_traits_of(source);
  add_option_traits(turn);
  const bool names_device = turn.step.is_on("name_device");
  if (names_device) turn.blame.add_trait("named-device");
  const auto capsule = turn.attempt([&] {
    const py::Gil gil;
    auto made = std::make_shared<Capsule>(request_capsule(
        source.held->face("dlpack"), turn.step.word("version"), sent.copy, names_device));
    const ManagedTensor managed = *peek_capsule(made->python());
    made->reader.emplace(managed);
    made->is_versioned = managed.is_versioned;
    made->flags = managed.flags();
    return made;
  });
  Handle& made =
      turn.make(capsule, &runtime,
                heritage_after(turn, "dlpack", turn.stage.site(runtime, "export", "dlpack"), {}));
  if (!capsule->reader->view()) return;
  start_shadow(made, *capsule->reader->view());
  sent.versioned = capsule->is_versioned;
  const bool shares = check_arrival(turn, sent);
  if (!capsule->is_versioned || !sent.elements || sent.elements->count() == 0) return;
  if (shares == ((capsule->flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0)) {
    breach("copied-flag", shares ? "an export says that it is a copy, but shares its memory"
                                 : "an export is a copy, but its is-copied flag is clear");
  }
}

void import_capsule(Turn& turn) {
  Handle& source = turn.operand();
  auto& capsule = static_cast<Capsule&>(*source.held);
  Runtime& target = turn.named_runtime();
  turn.require(target, "from_dlpack");
  Exchange sent = exchange_of(source);
  sent.versioned = capsule.is_versioned;
  const bool was_used = !capsule.reader;
  turn.accuse(target, "import", "dlpack");
  turn.add_traits_of(source);
  if (was_used) turn.blame.add_trait("used-capsule");
  if (!capsule.is_versioned) turn.blame.add_trait("legacy");
  Heritage heritage =
      heritage_after(turn, "dlpack", {}, turn.stage.site(target, "import", "dlpack"));

  bool is_used = false;
  std::optional<Refusal> refusal;
  Held held = turn.attempt([&] {
    const Pause audits(turn.execution);
    const py::Gil gil;
    Held received;
    try {
      const py::Ref bare = capsule.face({});
      received = target.receive(all_routes().front(),
                                target.takes_capsules ? bare : py::support("CapsuleExporter")(bare),
                                turn.step);
    } catch (const Refusal& refused) {
      refusal = refused;
    }
    is_used = !peek_capsule(capsule.python());
    return received;
  });
  if (is_used) {
    capsule.reader.reset();
    source.shadow.reset();
    // Its destructor now meets a capsule that this consumer has marked.
    source.heritage.quirks.emplace_back("used-capsule");
  }
  if (refusal) throw Refusal(*refusal);
  turn.make(std::move(held), &target, std::move(heritage));
  if (was_used) {
    throw Violation{Kind::double_free, "consumed-twice", "a used capsule was imported again"};
  }
  observe_result(turn);
  if (check_arrival(turn, sent) && !is_used && turn.result->view() != nullptr) {
    throw Violation{Kind::double_free, "not-renamed",
                    "a capsule was imported but not renamed, so it has two owners"};
  }
}

}  // namespace

std::span<const StepHandler> sharing_steps() {
  static constexpr StepHandler kSteps[] = {
      {"share", share}, {"export", export_capsule}, {"import", import_capsule}};
  return kSteps;
}

}  // namespace tensorsan
