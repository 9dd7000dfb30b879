#include <algorithm>

#include "core/program/quirk.hpp"
#include "core/support/format.hpp"
#include "worker/executor/steps/locations.hpp"
#include "worker/executor/steps/steps.hpp"
#include "worker/oracles/results.hpp"
#include "worker/protocols/dlpack/producer.hpp"
#include "worker/transcript/assertions.hpp"
#include "worker/transcript/transcript.hpp"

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

[[noreturn]] void breach(std::string_view check, const std::string& title,
                         std::string_view assertion) {
  throw Violation{Kind::protocol, check, title}.shown_by(assertion);
}

// What was sent, and on what terms.
struct Exchange {
  std::optional<TensorView> elements;
  std::optional<Contents> contents;
  const Runtime* sender = nullptr;
  const Route* route = &route_of(Via::dlpack);
  Copy copy = Copy::unspecified;
  bool by_dlpack = true;
  bool versioned = false;  // Known to have been able to say "writable".

  bool is_arrow() const { return route->protocol == "arrow"; }
};

Exchange exchange_of(const Handle& source) {
  return {source.view() != nullptr ? std::optional(*source.view()) : std::nullopt,
          source.contents(), source.runtime};
}

void add_option_traits(StepContext& context) {
  const Copy copy = context.step.get<Copy>();
  if (copy != Copy::unspecified) context.blame.add_trait(copy == Copy::yes ? "copy" : "no-copy");
  if (context.step.get<MaxVersion>() != MaxVersion::current) context.blame.add_trait("legacy");
}

// A library shows that it has them by its adapter, or by an attribute of its arrays.
bool has_read_only_arrays(const Handle& array) {
  const RuntimeInfo& info = array.runtime->info;
  if (info.library.empty() || info.can("readonly")) return true;
  if (!array.runtime->has_read_only || array.held->python() == nullptr) return false;
  const py::Gil gil;
  const py::Ref type = py::Ref::own(PyObject_Type(array.held->python()));
  constexpr std::array kAttributes = {"readonly", "read_only", "writable", "writeable"};
  return std::ranges::any_of(kAttributes, [&](const char* name) { return type.has(name); });
}

void check_access(StepContext& context, const Exchange& sent) {
  const Handle& made = *context.result;
  const Runtime& runtime = *made.runtime;
  // Arrow has no such flag, and only advises against writing.
  if (runtime.immutable || sent.is_arrow() || runtime.hides_shape) return;
  const Runtime& sender = *sent.sender;
  const bool is_lost = sent.elements->read_only && !made.view()->read_only;
  // All of its arrays are read-only, so refusing would shut every older consumer out.
  if (is_lost && sender.immutable && contains(context.blame.traits, "legacy")) {
    context.state.note("legacy-read-only", sender,
                       "exports its immutable arrays in legacy capsules, which cannot say so");
  } else if (is_lost) {
    const bool is_import = sent.by_dlpack && context.step.op() != Op::export_capsule;
    if (is_import && note_if_without_read_only(context)) return;
    if (sent.by_dlpack || runtime.has_read_only) {
      breach("read-only-lost", text("read-only memory is writable after `{}`", context.step.name()),
             sent.by_dlpack ? assertion::kReadOnlyOrCopied : assertion::kReadOnly);
    }
    context.state.note("ignores-read-only", runtime,
                       "wraps read-only buffers in writable tensors, as it warns");
  }
  if (sent.versioned && sent.elements->is_compact() && !sent.elements->read_only &&
      made.view()->read_only) {
    breach("writability-lost", text("writable memory is read-only after `{}`", context.step.name()),
           "expect('the result is writable', is_writable(subject), True)");
  }
}

// DLPack's importers must keep a tensor as it is. The other protocols say only how to read one, and
// a constructor that copies it may choose another type. Arrow has one axis, and lists for the rest.
Contents as_it_may_arrive(const Handle& made, const Exchange& sent) {
  Contents expected = *sent.contents;
  const TensorView* view = made.view();
  if (sent.by_dlpack || sent.route->protocol.empty() || view == nullptr) return expected;
  const bool is_flattened = made.runtime->info.can("flat") && view->rank() == 1;
  const bool may_reshape =
      sent.is_arrow() || is_flattened || made.runtime->hides_shape || sent.sender->hides_shape;
  if (may_reshape && view->count() == std::ssize(expected.values)) expected.shape = view->shape;
  const bool shares = sent.elements && view->span().overlaps(sent.elements->span());
  // A library with no bools of one byte shows them as the bytes that they are.
  const bool is_bool_as_byte =
      expected.dtype != nullptr && expected.dtype->name == "bool" && view->dtype->name == "uint8";
  return (shares && !is_bool_as_byte) || view->dtype == expected.dtype
             ? expected
             : converted(expected, *view->dtype);
}

// Returns whether the result shares the memory that was sent.
bool check_arrival(StepContext& context, const Exchange& sent) {
  Handle& made = *context.result;
  const DType* type = sent.contents ? sent.contents->dtype : nullptr;
  if (type != nullptr && !type->is_number() && !type->dlpack && made.view() != nullptr &&
      made.view()->dtype != type && made.view()->dtype->size == type->size) {
    context.state.note("exports-storage-type", *sent.sender,
                       "exports some types that DLPack lacks as the integers that store them");
  } else if (type != nullptr && !context.skips_locating()) {
    // An importer may have chosen another type, which only locating the result would show.
    expect_contents(made, as_it_may_arrive(made, sent), context.step);
  }
  if (!sent.elements || made.view() == nullptr || sent.elements->count() == 0) return true;
  if (!check_aliasing(made, *sent.elements, context.step)) {
    if (sent.copy == Copy::no)
      breach("copy-ignored", "copy=False made a copy", assertion::shares_memory(true));
    // A copy that a producer made for one export may still be read-only.
    made.provenance.must_not_write =
        sent.is_arrow() ||
        (!sent.by_dlpack && sent.elements->read_only && sent.sender->info.library.empty());
    return false;
  }
  if (sent.copy == Copy::yes)
    breach("copy-ignored", "copy=True shares the memory instead of copying it",
           assertion::shares_memory(false));
  check_access(context, sent);
  return true;
}

Provenance provenance_after(StepContext& context, std::string_view route, std::string_view exporter,
                            std::string_view importer) {
  const Handle& source = context.operand();
  Provenance provenance = source.provenance;
  provenance.links.push_back({context.index, route, exporter, importer});
  provenance.must_not_write = provenance.must_not_write || source.runtime->immutable ||
                              (source.view() != nullptr && source.view()->read_only);
  provenance.tagged = false;
  return provenance;
}

// The consumer accepted a tensor that it cannot read. That is fine only if it never tries to.
void check_passed_on(StepContext& context, Runtime& target) {
  Handle& made = *context.result;
  const std::string_view quirk = made.provenance.quirks.back();
  const auto accepted = [&] {
    breach("accepted-unreadable",
           text("from_dlpack read a `{}` tensor as an ordinary one instead of refusing it", quirk),
           assertion::kRefused);
  };
  if (quirk == "newer-major" || quirk == "foreign-name") accepted();
  const auto view = context.call([&] { return made.held->describe(); });
  const int64_t size = context.operand().view()->dtype->size;
  if (view && (quirk != "vector-lanes" || view->count() * view->dtype->size != 2 * size))
    accepted();
  if (quirk == "foreign-device" && target.info.can("read")) {
    context.call([&] { target.read(*made.held); });
  }
  throw Refusal{"BufferError", "it was accepted, but only to be passed on"};
}

// An Arrow consumer may hold what it cannot read, and may read a stream late. It must not give
// values for a type that it does not know, or for a stream that failed part of the way.
void check_never_read(StepContext& context, Runtime& target) {
  Handle& made = *context.result;
  const std::string_view quirk = made.provenance.quirks.back();
  const bool has_values = context.call([&] {
    if (!target.info.can("read")) return made.held->describe().has_value();
    target.read(*made.held);
    return true;
  });
  if (has_values && quirk == "stream-error") {
    breach("accepted-unreadable", "a stream that failed was taken for one that had ended",
           assertion::kRefused);
  }
  if (has_values && quirk == "unknown-format") {
    breach("accepted-unreadable", "an Arrow array of an unknown format was read as numbers",
           assertion::kRefused);
  }
  throw Refusal{"ValueError", "it was accepted, but only to be passed on"};
}

bool can_leave_by(const Handle& source, const Route& route) {
  const auto suits = [&](std::string_view name) {
    const Quirk& quirk = *std::ranges::find(all_quirks(), name, &Quirk::name);
    return quirk.suits(route.via == Via::blob ? Via::dlpack : route.via);
  };
  const bool is_dlpack = route.via == Via::dlpack;
  const bool holds_pointers =
      source.view() != nullptr && source.view()->dtype->encoding == Encoding::pointer;
  return source.runtime->info.offers.contains(route.offer) &&
         std::ranges::all_of(source.held->quirks(), suits) &&
         (is_dlpack || (!holds_pointers && (!source.unreadable || route.protocol == "arrow"))) &&
         (!source.provenance.has_nulls || route.protocol == "arrow");
}

// For a consumer that takes the elements as `dtype`, from `offset` bytes on.
void reinterpret(Exchange& sent, const DType& dtype, int64_t offset) {
  if (!sent.elements) throw StepContext::Skip{"the address of its elements is unknown"};
  const bool read_only = sent.elements->read_only;
  sent.elements = bytes_as(*sent.elements, dtype, offset);
  if (!sent.elements) throw StepContext::Skip{"its bytes are not contiguous"};
  sent.elements->read_only = read_only;
  sent.contents = read_contents(*sent.elements);
}

// An exporter may answer a request for the plain bytes of a strided tensor with a copy.
void send_as_bytes(Exchange& sent, const Handle& source) {
  const DType& byte = *find_dtype("uint8");
  if (!sent.elements || contains(source.held->quirks(), "swapped-bytes")) {
    sent.elements.reset();
    sent.contents.reset();
  } else if (sent.elements->is_compact()) {
    reinterpret(sent, byte, 0);
  } else {
    TensorView bytes = *std::exchange(sent.elements, std::nullopt);
    bytes.shape.push_back(bytes.dtype->size);
    bytes.strides.push_back(1);
    bytes.dtype = &byte;
    sent.contents = read_contents(bytes);
    sent.contents->shape = {bytes.count()};
  }
}

// A buffer without strides says that it is row-major, so only its source shows that it is not.
void check_contiguity(const StepContext& context, const Handle& source) {
  const TensorView* sent = source.view();
  const auto arrived = context.result->held->describe();
  const auto request = context.step.get<BufferRequest>();
  if ((request != BufferRequest::simple && request != BufferRequest::nd) || sent == nullptr ||
      !arrived || sent->is_compact() || arrived->address != sent->address) {
    return;
  }
  throw Violation{.kind = Kind::protocol,
                  .check = "buffer-request-ignored",
                  .title =
                      "asked for a buffer without strides, the exporter did not raise, but "
                      "gave the memory of a strided array",
                  .breach = "contiguity"}
      .shown_by(assertion::shares_memory(false));
}

// A library's array may speak several protocols, and a consumer would choose among them.
py::Ref exporter_for(const Handle& source, const Route& route, const Runtime& target) {
  py::Ref exporter = source.held->exporter(route.offer);
  const bool is_between_libraries =
      !source.runtime->info.library.empty() && !target.info.library.empty();
  const bool is_by_attribute = route.protocol == "arrow" || route.protocol == "array_interface";
  return is_between_libraries && is_by_attribute ? py::support("only")(exporter, route.offer)
                                                 : exporter;
}

void share(StepContext& context) {
  const Step& step = context.step;
  Handle& source = context.operand();
  Runtime& target = context.named_runtime();
  const Route& route = route_of(step.get<Via>());
  context.require(target, route.entry);
  if (!can_leave_by(source, route))
    throw StepContext::Skip{"the tensor cannot be exported that way"};
  if (source.unreadable && route.via != Via::dlpack && target.info.library.empty())
    throw StepContext::Skip{"our own consumer would take it for a library's fault"};

  Exchange sent = exchange_of(source);
  sent.route = &route;
  sent.by_dlpack = route.via == Via::dlpack;
  if (route.via == Via::frombuffer) reinterpret(sent, step.dtype(), step.number("offset"));
  const bool asks_for_bytes =
      target.info.can("choose_request") && step.get<BufferRequest>() == BufferRequest::simple;
  if (route.via == Via::buffer && (asks_for_bytes || target.info.can("reads_bytes")))
    send_as_bytes(sent, source);
  const bool adds_nulls = contains(source.held->quirks(), "nulls");
  for (size_t i = 0; adds_nulls && i < sent.contents->values.size(); ++i) {
    if (is_crafted_null(int64_t(i))) sent.contents->values[i] = 0;
  }

  context.blame_on(*source.runtime, "export", route.offer);
  context.blame_on(target, "import", route.name);
  context.tallies.push_back(&context.state.tally(
      *source.runtime, context.state.trait("to", target.info.name), route.name));
  context.add_traits_of(source);
  // No correct producer gives these, and a consumer is only advised to look.
  for (const std::string_view quirk : source.held->quirks()) {
    if (quirk == "released" || quirk == "wrong-capsule") context.blame.add_trait("invalid-capsule");
  }
  if (sent.by_dlpack || route.via == Via::array_method) {
    sent.copy = step.get<Copy>();
    add_option_traits(context);
  }
  context.must_work = sent.by_dlpack && source.runtime->is_dependable && target.is_dependable &&
                      context.blame.traits.empty() && !source.provenance.in_graph &&
                      sent.elements && sent.elements->dtype->name == "float32";
  if (sent.contents) transcript::note_expected(*sent.contents);
  Held held = context.attempt([&] {
    const py::Gil gil;
    Held received = target.receive(route, exporter_for(source, route, target), step);
    sent.versioned = sent.by_dlpack && source.runtime->info.library.empty() &&
                     ledger::last_export_was_versioned();
    return received;
  });
  context.make(std::move(held), &target,
               provenance_after(context, route.offer,
                                context.state.site(*source.runtime, "export", route.offer),
                                context.state.site(target, "import", route.name)));
  if (source.unreadable) (sent.by_dlpack ? check_passed_on : check_never_read)(context, target);
  Provenance& provenance = context.result->provenance;
  provenance.must_not_write = provenance.must_not_write || sent.is_arrow();
  // Our own consumer makes a copy, in which a null is 0.
  provenance.has_nulls = (provenance.has_nulls || adds_nulls) && !target.info.library.empty();
  if (route.via == Via::buffer && target.info.can("choose_request"))
    check_contiguity(context, source);
  locate_result(context, sent.contents.value_or(Contents()),
                sent.elements && !sent.elements->is_compact());
  if (sent.elements) check_element_size(context, *sent.elements);
  const bool shares = check_arrival(context, sent);
  if (!sent.by_dlpack && !route.protocol.empty()) check_by_reading(context);
  if (!shares && sent.by_dlpack && context.blame.traits.empty() &&
      source.runtime->info.library.empty()) {
    context.state.note("copies", target, "copies some plain tensors that it could share");
  }
}

void export_capsule(StepContext& context) {
  Handle& source = context.operand();
  Runtime& runtime = *source.runtime;
  if (!can_leave_by(source, route_of(Via::dlpack)) || source.unreadable)
    throw StepContext::Skip{"the tensor cannot be exported that way"};
  Exchange sent = exchange_of(source);
  sent.copy = context.step.get<Copy>();
  context.blame_on(runtime, "export", "dlpack");
  context.add_traits_of(source);
  add_option_traits(context);
  const bool names_device = context.step.is_on("name_device");
  if (names_device) context.blame.add_trait("named-device");
  if (sent.contents) transcript::note_expected(*sent.contents);
  const auto capsule = context.attempt([&] {
    const py::Gil gil;
    auto made = std::make_shared<Capsule>(request_capsule(
        source.held->exporter("dlpack"), context.step.get<MaxVersion>(), sent.copy, names_device));
    const ManagedTensor managed = *peek_capsule(made->python());
    made->reader.emplace(managed);
    made->is_versioned = managed.is_versioned;
    made->flags = managed.flags();
    return made;
  });
  Handle& made = context.make(
      capsule, &runtime,
      provenance_after(context, "dlpack", context.state.site(runtime, "export", "dlpack"), {}));
  if (!capsule->reader->view()) return;
  start_shadow(made, *capsule->reader->view());
  sent.versioned = capsule->is_versioned;
  const bool shares = check_arrival(context, sent);
  if (!capsule->is_versioned || !sent.elements || sent.elements->count() == 0) return;
  if (shares == ((capsule->flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0)) {
    breach("copied-flag",
           shares ? "an export says that it is a copy, but shares its memory"
                  : "an export is a copy, but its is-copied flag is clear",
           "expect('the is-copied flag', bool(descriptor(subject).flags & 2), "
           "address(subject) != address(operand))");
  }
}

void import_capsule(StepContext& context) {
  Handle& source = context.operand();
  auto& capsule = static_cast<Capsule&>(*source.held);
  Runtime& target = context.named_runtime();
  context.require(target, "from_dlpack");
  Exchange sent = exchange_of(source);
  sent.versioned = capsule.is_versioned;
  const bool was_used = !capsule.reader;
  context.blame_on(target, "import", "dlpack");
  context.add_traits_of(source);
  if (was_used) context.blame.add_trait("used-capsule");
  if (!capsule.is_versioned) context.blame.add_trait("legacy");
  Provenance provenance =
      provenance_after(context, "dlpack", {}, context.state.site(target, "import", "dlpack"));

  if (sent.contents) transcript::note_expected(*sent.contents);
  bool is_used = false;
  std::optional<Refusal> refusal;
  Held held = context.attempt([&] {
    const Execution::PausedAudits paused(context.execution);
    const py::Gil gil;
    Held received;
    try {
      const py::Ref bare = capsule.exporter({});
      received = target.receive(route_of(Via::dlpack),
                                target.takes_capsules ? bare : py::support("CapsuleExporter")(bare),
                                context.step);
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
    source.provenance.quirks.emplace_back("used-capsule");
  }
  if (refusal) throw Refusal(*refusal);
  context.make(std::move(held), &target, std::move(provenance));
  if (was_used) {
    throw Violation{
        Kind::double_free, "consumed-twice",
        "from_dlpack accepted a capsule that was already used, so the tensor has two owners"}
        .shown_by(assertion::kRefused);
  }
  context.observe_result();
  // A consumer that copies may leave the capsule alone, and an empty tensor does not show whether
  // it was copied. If it has two owners all the same, the oracles see the struct freed.
  const bool shares = check_arrival(context, sent) && sent.elements && sent.elements->count() > 0;
  if (shares && !is_used && context.result->view() != nullptr) {
    throw Violation{Kind::double_free, "not-renamed",
                    "from_dlpack did not rename the capsule, so the tensor is released twice"}
        .shown_by(assertion::kCapsuleRenamed);
  }
}

}  // namespace

void check_forged_import(StepContext& context, const TensorView& elements, const Route& route) {
  Exchange sent = {elements, read_contents(elements), context.state.find_runtime("native"), &route};
  sent.by_dlpack = false;
  locate_result(context, *sent.contents, !elements.is_compact());
  check_arrival(context, sent);
  check_by_reading(context);
}

bool note_if_without_read_only(StepContext& context) {
  if (has_read_only_arrays(*context.result)) return false;
  const std::string remark =
      "ignores DLPack's read-only flag, as a library with no read-only arrays should";
  context.state.note("ignores-read-only-flag", *context.result->runtime, remark);
  context.state.outcome.probe = {RuleVerdict::note, remark, context.index};
  return true;
}

std::span<const StepHandler> sharing_steps() {
  static constexpr StepHandler kSteps[] = {{Op::share, share},
                                           {Op::export_capsule, export_capsule},
                                           {Op::import_capsule, import_capsule}};
  return kSteps;
}

}  // namespace tensorsan
