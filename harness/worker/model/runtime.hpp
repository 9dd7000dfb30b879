#pragma once

#include <memory>
#include <optional>
#include <span>

#include "core/program/runtime_info.hpp"
#include "core/values/values.hpp"
#include "worker/cpython/python.hpp"
#include "worker/model/collector.hpp"

namespace tensorsan {

// What can be told of an array whose type we have no name for.
struct UnnamedElements {
  uintptr_t address;
  Shape shape;
  int64_t element_size;
};

// What a handle holds. Destroying it lets go. Methods take the GIL if they need it.
class Object {
 public:
  virtual ~Object() = default;

  // Where its elements are now, if that can be told.
  virtual std::optional<TensorView> describe() { return std::nullopt; }
  // For when `describe` gave nothing.
  virtual std::optional<UnnamedElements> describe_unnamed() { return std::nullopt; }
  // The Python object to give a consumer of `offer`. The caller holds the GIL.
  virtual py::Ref exporter(std::string_view offer) = 0;
  // Throws a Violation if something that it was promised has gone. Calls no library.
  virtual void verify() const {}
  // Lets go of what can be released without the GIL, without it.
  virtual void release_natively() {}
  // What `craft` steps have asked it to put in its exports.
  virtual std::span<const std::string_view> quirks() const { return {}; }
  // The Python object that it is, if it is one.
  virtual PyObject* python() const { return nullptr; }
};
using Held = std::shared_ptr<Object>;

// An operation inside one runtime.
struct Request {
  Op op;
  std::string_view name;  // The adapter's method.
  std::vector<Argument> arguments = {};
  const ViewPlan* plan = nullptr;  // For views.
  Object* other = nullptr;         // A second operand, passed before the arguments.

  // For the method that has the name of the step's operation.
  static Request of(const Step& step, std::vector<Argument> arguments = {}) {
    return {step.op(), step.name(), std::move(arguments)};
  }
};

// One library's side of every operation. Methods throw Refusal when the library declines.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual Held create(const Step& step, std::string_view bytes) = 0;
  // The caller holds the GIL. `step` is a share or an import.
  virtual Held receive(const Route& route, const py::Ref& source, const Step& step) = 0;
  // Null if the operation has no result.
  virtual Held apply(Object* subject, const Request& request) = 0;
  virtual std::vector<Number> read(Object& tensor) = 0;
  // Between programs: undoes global state, and finishes releases that the library put off.
  virtual void settle() {}
  // For a runtime that can "gc".
  virtual Collector* collector() { return nullptr; }

  RuntimeInfo info;
  bool immutable = false;        // Its tensors are never written, and it relies on that.
  bool pins_exports = false;     // It refuses to free memory while a buffer is taken from it.
  bool has_read_only = true;     // False if it documents that it ignores read-only buffers.
  bool takes_capsules = false;   // Its from_dlpack also accepts a bare capsule.
  bool is_dependable = false;    // Plain operations on float32 must not be refused.
  bool describes_freely = true;  // Describing a tensor does not export it.
  // A library's tensors are found through their buffers, Arrow exports or array interfaces.
  bool is_located_by_export = false;
  bool hides_shape = false;  // They are found through Arrow, which may flatten them.
};

// Holds any Python object.
class PythonObject : public Object {
 public:
  explicit PythonObject(py::Ref object) : object_(std::move(object)) {}
  ~PythonObject() override {
    const py::Gil gil;
    object_ = {};
  }
  py::Ref exporter(std::string_view) override { return object_; }
  PyObject* python() const override { return object_.get(); }

 protected:
  py::Ref object_;
};

}  // namespace tensorsan
