#include <algorithm>
#include <cstring>

#include "core/support/strings.hpp"
#include "worker/memory/guarded_memory.hpp"
#include "worker/memory/sanitizer.hpp"
#include "worker/protocols/buffer/consumer.hpp"
#include "worker/protocols/dlpack/producer.hpp"
#include "worker/runtimes/runtimes.hpp"

namespace tensorsan {
namespace {

// Exactly one of these holds the memory.
struct Storage {
  Storage() = default;
  Storage(const Storage&) = delete;
  ~Storage() { sanitizer::happens_after(this); }

  std::optional<GuardedBlock> own;
  std::optional<ImportedTensor> imported;
  std::optional<TakenBuffer> buffer;
};

struct NativeTensor {
  NativeTensor(std::shared_ptr<Storage> shared, TensorView seen)
      : storage(std::move(shared)), view(std::move(seen)) {}
  NativeTensor(const NativeTensor&) = default;
  // TSan cannot see our reference count, which orders each holder before the last one.
  ~NativeTensor() { sanitizer::happens_before(storage.get()); }

  std::shared_ptr<Storage> storage;
  TensorView view;
  std::vector<std::string_view> quirks;
};

NativeTensor allocate(const DType& dtype, const Shape& shape, Guard guard = Guard::after,
                      size_t slack = 0) {
  auto storage = std::make_shared<Storage>();
  storage->own.emplace(element_count(shape) * dtype.size, "data", guard, slack);
  return {storage, TensorView::compact(storage->own->address(), dtype, shape)};
}

NativeTensor compact_copy(const TensorView& source, const Shape& shape) {
  NativeTensor copy = allocate(*source.dtype, shape);
  auto* next = copy.storage->own->as<char>();
  for (const uintptr_t element : source.addresses()) {
    std::memcpy(next, reinterpret_cast<const void*>(element), source.dtype->size);
    next += source.dtype->size;
  }
  return copy;
}

py::Ref export_capsule(const NativeTensor& tensor, bool wants_versioned, const py::Ref& copy) {
  const auto has = [&](std::string_view quirk) { return contains(tensor.quirks, quirk); };
  const bool versioned = wants_versioned && !has("legacy-only");
  if (has("newer-major") && !versioned) throw Refusal{"BufferError", "no legacy form"};
  const bool copied = copy.is_none() ? has("copied") : copy.is_true();
  const auto owner = std::make_shared<NativeTensor>(
      copied ? compact_copy(tensor.view, tensor.view.shape) : tensor);
  return make_capsule(export_view(owner->view, owner, {versioned, copied, tensor.quirks}),
                      has("foreign-name"));
}

class NativeObject : public Object {
 public:
  explicit NativeObject(const NativeTensor& held) : tensor(held) {}

  std::optional<TensorView> describe() override { return tensor.view; }

  py::Ref face(std::string_view) override {
    const py::Ref make = py::function([source = tensor](const std::vector<py::Ref>& arguments) {
      return export_capsule(source, arguments[0].is_true(), arguments[1]);
    });
    const bool old = contains(tensor.quirks, "old-signature");
    const int64_t device = contains(tensor.quirks, "foreign-device") ? kForeignDevice : kDLCPU;
    return py::support(old ? "OldExporter" : "Exporter")(make, device);
  }

  void verify() const override {
    if (tensor.storage->imported) tensor.storage->imported->reader.verify();
  }

  const NativeTensor tensor;
};

Held hold(const NativeTensor& tensor) { return std::make_shared<NativeObject>(tensor); }

void write(const TensorView& view, bool last_only, int64_t value) {
  if (view.read_only) throw Refusal{"ValueError", "read-only"};
  const std::vector<uintptr_t> elements = view.addresses();
  for (const uintptr_t element : std::span(elements).last(last_only ? 1 : elements.size())) {
    encode(*view.dtype, double(value), reinterpret_cast<void*>(element));
  }
}

class NativeRuntime : public Runtime {
 public:
  NativeRuntime() {
    info.name = "native";
    for (const DType& dtype : all_dtypes()) {
      if (dtype.dlpack) info.dtypes.push_back(&dtype);
    }
    info.offers = {"dlpack"};
    info.abilities = {"create",      "slice",          "index",         "flip",  "transpose",
                      "broadcast",   "reshape",        "reinterpret",   "imag",  "readonly",
                      "craft",       "copy",           "read",          "write", "from_dlpack",
                      "from_buffer", "choose_version", "choose_request"};
    takes_capsules = true;
    is_dependable = true;
  }

  Held create(const Step& step, std::string_view bytes) override {
    NativeTensor tensor =
        allocate(step.dtype(), step.shape, Guard(step.number("guard")), step.number("offset"));
    std::ranges::copy(bytes, tensor.storage->own->as<char>());
    tensor.view.read_only = step.is_on("readonly");
    if (tensor.view.read_only) tensor.storage->own->make_read_only();
    return hold(tensor);
  }

  Held receive(const Route& route, const py::Ref& source, const Step& step) override {
    auto storage = std::make_shared<Storage>();
    std::optional<TensorView> view;
    if (route.via == Via::buffer) {
      view = storage->buffer.emplace(source, step.get<BufferRequest>()).view();
    } else if (step.is(Op::import_capsule)) {
      view = storage->imported.emplace(take_capsule(source)).reader.view();
    } else {
      const py::Ref capsule =
          py::support("export")(source, step.word("version"), py::tristate(step.get<Copy>()));
      view = storage->imported.emplace(take_capsule(capsule)).reader.view();
    }
    if (!view) throw Refusal{"BufferError", "unknown version, device or type"};
    return hold({storage, *view});
  }

  Held apply(Object* subject, const Request& request) override {
    NativeTensor tensor = static_cast<NativeObject*>(subject)->tensor;
    const auto& arguments = request.arguments;
    if (request.op == Op::write) {
      write(tensor.view, std::get<int64_t>(arguments[0]) != 0, std::get<int64_t>(arguments[1]));
      return nullptr;
    }
    if (request.op == Op::copy) return hold(compact_copy(tensor.view, tensor.view.shape));
    if (request.op == Op::craft) {
      tensor.quirks.push_back(std::get<std::string_view>(arguments[0]));
    } else if (const ViewPlan& plan = *request.plan; plan.shape == plan.elements.shape) {
      tensor.view = plan.elements;
    } else if (tensor.view.is_compact()) {
      tensor.view.strides = TensorView::compact(0, *tensor.view.dtype, plan.shape).strides;
      tensor.view.shape = plan.shape;
    } else {
      return hold(compact_copy(tensor.view, plan.shape));
    }
    return hold(tensor);
  }

  std::vector<Number> read(Object& tensor) override {
    return read_contents(*tensor.describe()).values;
  }
};

}  // namespace

std::unique_ptr<Runtime> make_native_runtime() { return std::make_unique<NativeRuntime>(); }

}  // namespace tensorsan
