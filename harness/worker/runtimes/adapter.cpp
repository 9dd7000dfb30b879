#include <algorithm>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "worker/protocols/protocol.hpp"
#include "worker/runtimes/runtimes.hpp"
#include "worker/transcript/transcript.hpp"

namespace tensorsan {
namespace {

Shape shape_of(const py::Ref& sequence) {
  const Py_ssize_t rank = PySequence_Size(sequence.get());
  if (rank < 0) py::Ref::own(nullptr);
  Shape shape(rank);
  for (Py_ssize_t axis = 0; axis < rank; ++axis) {
    shape[axis] = py::Ref::own(PySequence_GetItem(sequence.get(), axis)).integer();
  }
  return shape;
}

// From the tuple that tensorsan.Layout describes.
std::optional<TensorView> view_of(const py::Ref& layout) {
  if (layout.is_none()) return std::nullopt;
  const auto fields = layout.items();
  const DType* dtype = find_dtype(fields.at(1).string());
  if (dtype == nullptr) return std::nullopt;
  TensorView view = {uintptr_t(fields.at(0).integer()), dtype, shape_of(fields.at(2)),
                     shape_of(fields.at(3))};
  const int64_t unit = fields.at(4).integer();
  for (int64_t& stride : view.strides) stride = int64_t(uint64_t(stride) * unit);
  view.read_only = fields.at(5).is_true();
  view.conjugated = fields.at(6).is_true();
  view.negated = fields.at(7).is_true();
  return view;
}

void flatten(const py::Ref& value, std::vector<Number>& numbers) {
  const auto is_a = [&](PyTypeObject& type) {
    return PyObject_IsInstance(value.get(), reinterpret_cast<PyObject*>(&type)) == 1;
  };
  // Arrow's libraries give a struct's row as a dict or a tuple, and a null as None.
  if (const bool is_row = is_a(PyDict_Type); is_row || is_a(PyList_Type) || is_a(PyTuple_Type)) {
    for (const py::Ref& item : (is_row ? value.attribute("values")() : value).items())
      flatten(item, numbers);
    return;
  }
  if (value.is_none()) {
    numbers.emplace_back(0);
    return;
  }
  const Py_complex number = PyComplex_AsCComplex(value.get());
  if (PyErr_Occurred() != nullptr) py::Ref::own(nullptr);
  numbers.emplace_back(number.real, number.imag);
}

class AdapterRuntime : public Runtime {
 public:
  explicit AdapterRuntime(py::Ref adapter) : adapter_(std::move(adapter)) {
    info.name = adapter_.attribute("name").string();
    info.library = adapter_.attribute("library").string();
    for (const py::Ref& name : adapter_.attribute("dtypes").items()) {
      info.dtypes.push_back(find_dtype(name.string()));
      if (info.dtypes.back() == nullptr) {
        throw InputError(
            text("the adapter {} lists an unknown dtype {}", info.name, name.string()));
      }
    }
    for (const py::Ref& name : adapter_.attribute("offers").items())
      info.offers.insert(name.string());
    for (const py::Ref& name : call("abilities").items()) info.abilities.insert(name.string());
    immutable = adapter_.attribute("immutable").is_true();
    pins_exports = adapter_.attribute("pins_exports").is_true();
    has_read_only = adapter_.attribute("has_read_only").is_true();
    takes_capsules = adapter_.attribute("takes_capsules").is_true();
    is_dependable = adapter_.attribute("dependable").is_true();
    describes_freely = info.can("describe") || !info.offers.contains("dlpack");
    for (const Protocol* protocol : all_protocols()) {
      if (info.offers.contains(protocol->name())) locators_.push_back(protocol);
    }
    if (info.can("describe") || locators_.empty()) return;
    if (locators_[0]->via() == Via::dlpack) {
      locators_.resize(1);
      return;
    }
    is_located_by_export = info.library != "python" && !info.can("is_bridge");
    hides_shape = info.offers.contains("arrow") || info.offers.contains("arrow_stream");
  }

  Held create(const Step& step, std::string_view bytes) override {
    const py::Gil gil;
    return hold(call("create", step.dtype().name, step.shape, py::bytes(bytes)));
  }

  Held receive(const Route& route, const py::Ref& source, const Step& step) override {
    if (route.via == Via::frombuffer) {
      return hold(call(route.entry, source, step.dtype().name, step.number("offset")));
    }
    if (route.via != Via::dlpack && route.via != Via::array_method)
      return hold(call(route.entry, source));
    const Copy copy = step.is(Op::share) ? step.get<Copy>() : Copy::unspecified;
    return hold(call(route.entry, source, py::tristate(copy)));
  }

  Held apply(Object* subject, const Request& request) override {
    const py::Gil gil;
    const bool resizing = request.op == Op::resize;
    const int64_t others = resizing ? py::reference_count(subject->python()) - 1 : 0;
    std::vector<py::Ref> arguments;
    arguments.reserve(request.arguments.size() + 3);
    for (Object* operand : {subject, request.other}) {
      if (operand != nullptr) arguments.push_back(py::Ref::borrow(operand->python()));
    }
    for (const Argument& argument : request.arguments) {
      arguments.push_back(py::wrap_argument(argument));
    }
    if (resizing) arguments.push_back(py::wrap(others));
    py::Ref result = adapter_.attribute(request.name).call_with(arguments);
    return result.is_none() ? nullptr : hold(std::move(result));
  }

  std::vector<Number> read(Object& tensor) override {
    const py::Gil gil;
    std::vector<Number> numbers;
    flatten(call("read", py::Ref::borrow(tensor.python())), numbers);
    return numbers;
  }

  void settle() override {
    if (info.can("settle")) call("settle");
  }

 private:
  class Array : public PythonObject {
   public:
    Array(AdapterRuntime& runtime, py::Ref array)
        : PythonObject(std::move(array)), runtime_(runtime) {}

    std::optional<TensorView> describe() override {
      const py::Gil gil;
      const auto in_transcript = transcript::native("inspect", this);
      if (runtime_.info.can("describe")) return view_of(runtime_.call("describe", object_));
      for (const Protocol* protocol : runtime_.locators_) {
        if (auto view = protocol->locate(*this)) return view;
      }
      return std::nullopt;
    }

    std::optional<UnnamedElements> describe_unnamed() override {
      const py::Gil gil;
      const auto in_transcript = transcript::native("inspect", this);
      if (!runtime_.info.can("describe") || !object_.has("itemsize")) return std::nullopt;
      const py::Ref size = object_.attribute("itemsize");
      const py::Ref layout = runtime_.call("describe", object_);
      if (layout.is_none() || PyIndex_Check(size.get()) == 0) return std::nullopt;
      const auto fields = layout.items();
      return {{uintptr_t(fields.at(0).integer()), shape_of(fields.at(2)), size.integer()}};
    }

    py::Ref exporter(std::string_view offer) override {
      return runtime_.info.can("expose") ? runtime_.call("expose", object_, offer) : object_;
    }

    void release_natively() override {
      if (!runtime_.info.can("release")) return;
      const py::Gil gil;
      // Two handles may hold one object, and the other still needs it.
      if (py::reference_count(object_.get()) == 1) runtime_.call("release", object_);
    }

   private:
    AdapterRuntime& runtime_;
  };

  template <typename... Arguments>
  py::Ref call(std::string_view method, const Arguments&... arguments) {
    return adapter_.attribute(method)(arguments...);
  }

  Held hold(py::Ref array) { return std::make_shared<Array>(*this, std::move(array)); }

  py::Ref adapter_;
  std::vector<const Protocol*> locators_;  // For an adapter that cannot say where an array is.
};

}  // namespace

std::unique_ptr<Runtime> make_adapter_runtime(const py::Ref& adapter) {
  return std::make_unique<AdapterRuntime>(adapter);
}

}  // namespace tensorsan
