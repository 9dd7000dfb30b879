#include "worker/transcript/transcript.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cmath>
#include <exception>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "worker/schedule/points.hpp"

namespace tensorsan::transcript {
namespace {

constexpr std::string_view kEffects[] = {"uses", "changes", "ends", "runs_alone"};
constexpr std::string_view kEncodings[] = {"signed_int", "unsigned_int", "boolean", "real",
                                           "brain",      "complex",      "opaque",  "pointer"};

int file = -1;
pid_t writer = 0;
PyObject* recorded_callables = nullptr;  // A dict of their runtimes' and their own names.

std::string json_string(std::string_view words) {
  return nlohmann::json(words).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

template <typename Items, typename Spell>
std::string list_of(const Items& items, Spell spell) {
  std::vector<std::string> spelled;
  spelled.reserve(items.size());
  for (const auto& item : items) spelled.push_back(spell(item));
  return "[" + join(spelled, ",") + "]";
}

void write_event(std::string_view name, const std::string& fields = {}) {
  write_all(file, text(R"({{"event":"{}"{}{}{}}})"
                       "\n",
                       name, getpid() == writer ? "" : R"(,"in_child":true)",
                       fields.empty() ? "" : ",", fields));
}

std::string json_of(const Step& step) {
  return text(R"({{"result_number":{},"operands":{},"thread":"{}","effect":"{}",)"
              R"("fail_allocation":{},"collect_at":{}}})",
              step.result, Value(Shape(step.operands.begin(), step.operands.end())).json,
              kThreadNames[int(step.thread)], kEffects[int(step.operation->effect)],
              step.fail_allocation, step.collect_at);
}

std::string json_of(const DType* dtype) {
  if (dtype == nullptr) return "null";
  const auto& type = dtype->dlpack;
  return text(R"({{"name":"{}","size":{},"encoding":"{}","dlpack":{}}})", dtype->name, dtype->size,
              kEncodings[int(dtype->encoding)],
              type ? Value(Shape{type->code, type->bits, type->lanes}).json : "null");
}

// Null stands for a value that the model does not know, or that JSON cannot hold.
std::string json_of(Number value) {
  const auto is_known = [](double part) { return std::abs(part) < kUnknown.real(); };
  if (!is_known(value.real()) || !is_known(value.imag())) return "null";
  return text("[{},{}]", value.real(), value.imag());
}

bool is_exactly(const py::Ref& object, PyTypeObject& type) {
  return py::Ref::own(PyObject_Type(object.get())).get() == reinterpret_cast<PyObject*>(&type);
}

// Whether its repr() is a literal, and runs no code of a library's.
bool is_literal(const py::Ref& object) {
  if (is_exactly(object, PyTuple_Type)) return std::ranges::all_of(object.items(), is_literal);
  return object.is_none() || is_exactly(object, PyLong_Type) || is_exactly(object, PyBool_Type) ||
         is_exactly(object, PyUnicode_Type) || is_exactly(object, PyBytes_Type);
}

py::Ref record_call(const py::Ref& callable, const py::Ref& arguments) {
  const auto call = [&] {
    return py::Ref::own(PyObject_Call(callable.get(), arguments.get(), nullptr));
  };
  // A thread that runs no step, such as one that injects a collection, would break the nesting.
  if (points::position() == nullptr) return call();
  std::vector<py::Ref> names;
  std::vector<Value> values;
  std::array<std::string, 2> runtime_and_method;
  {
    const points::Suspended ours;
    if (PyObject* entry = PyDict_GetItem(recorded_callables, callable.get())) {
      names = py::Ref::borrow(entry).items();
      runtime_and_method = {names[0].string(), names[1].string()};
      for (const py::Ref& argument : arguments.items()) values.emplace_back(argument);
    }
  }
  if (names.empty()) return call();
  return Scope::call_with(runtime_and_method[0], runtime_and_method[1], values).gives(call());
}

}  // namespace

void start(const std::string& path, const Program& program, const py::Ref& adapters) {
  file = open(path.c_str(), O_WRONLY | O_TRUNC | O_APPEND | O_CLOEXEC);
  if (file < 0) throw std::system_error(errno, std::generic_category(), path);
  writer = getpid();
  recorded_callables = py::support("recorded_callables")(adapters).release();
  write_event("program",
              text(R"("repeats":{},"steps":{})", program.repeats,
                   list_of(program.steps, [](const Step& step) { return json_of(step); })));
  detail::is_recording = true;
  py::intercept_calls(record_call);
}

void stop_recording() {
  if (std::exchange(detail::is_recording, false)) py::intercept_calls(nullptr);
}

Value::Value(int64_t number) : json(std::to_string(number)) {}

Value::Value(std::string_view word) : json(json_string(word)) {}

Value::Value(const Shape& numbers)
    : json(list_of(numbers, [](int64_t number) { return std::to_string(number); })) {}

Value::Value(const Argument& argument)
    : Value(std::visit([](const auto& value) { return Value(value); }, argument)) {}

Value::Value(const std::vector<Argument>& arguments)
    : json(list_of(arguments, [](const Argument& each) { return Value(each).json; })) {}

Value::Value(const TensorView& view)
    : json(text(R"({{"address":{},"dtype":{},"shape":{},"strides":{},"read_only":{}}})",
                view.address, json_of(view.dtype), Value(view.shape).json, Value(view.strides).json,
                view.read_only)) {}

Value::Value(const Contents& contents)
    : json(text(R"({{"dtype":{},"shape":{},"values":{}}})", json_of(contents.dtype),
                Value(contents.shape).json,
                list_of(contents.values, [](Number value) { return json_of(value); }))) {}

Value::Value(const Object* object) {
  if (object == nullptr) return;
  Shape addresses = {int64_t(object)};
  if (object->python() != nullptr) addresses.push_back(int64_t(object->python()));
  json = text(R"({{"addresses":{}}})", Value(addresses).json);
}

Value::Value(const py::Ref& object) {
  if (!object) return;
  const points::Suspended ours;
  json = text(R"({{"addresses":[{}])", int64_t(object.get()));
  if (is_literal(object)) {
    json += R"(,"literal":)" + json_string(py::Ref::own(PyObject_Repr(object.get())).string());
  }
  for (const char* name : {"dltensor", "dltensor_versioned"}) {
    if (PyCapsule_IsValid(object.get(), name) != 0) json += text(R"(,"capsule":"{}")", name);
  }
  json += '}';
}

Scope::Scope(std::string_view event, const std::string& fields)
    : is_open_(true), exceptions_(std::uncaught_exceptions()) {
  write_event(event, fields);
}

Scope Scope::step(int index) {
  if (!is_recording()) return {};
  return Scope("step", text(R"("index":{})", index));
}

Scope Scope::body(int callback, const py::Ref& argument) {
  if (!is_recording()) return {};
  return Scope("body", text(R"("callback":{},"argument":{})", callback, Value(argument).json));
}

Scope Scope::call_with(std::string_view runtime, std::string_view method,
                       const std::vector<Value>& arguments) {
  if (!is_recording()) return {};
  return Scope("call", text(R"("runtime":{},"method":{},"arguments":{})", json_string(runtime),
                            json_string(method),
                            list_of(arguments, [](const Value& each) { return each.json; })));
}

void Scope::close() {
  if (!is_recording()) return;
  write_event("end", text(R"("status":"{}","result":{})",
                          std::uncaught_exceptions() > exceptions_ ? "raised" : "returned",
                          result_.empty() ? "null" : result_));
}

void note_result(const Object& result, const Runtime* runtime, Sort sort) {
  if (!is_recording()) return;
  write_event("result",
              text(R"("object":{},"runtime":{},"sort":"{}")", Value(&result).json,
                   json_string(runtime != nullptr ? runtime->info.name : ""), name_of(sort)));
}

void note_result_dropped() {
  if (is_recording()) write_event("result_dropped");
}

void note_expected(const Contents& contents, const Object* subject) {
  if (!is_recording()) return;
  write_event("expected",
              text(R"("contents":{},"subject":{})", Value(contents).json, Value(subject).json));
}

void note_expected(const TensorView& elements) {
  if (is_recording()) note_expected(read_contents(elements));
}

void note_violation(const Violation& violation, int step, int victim) {
  if (file < 0) return;
  stop_recording();
  write_event("check", text(R"("assertion":{},"step":{},"victim":{})",
                            json_string(violation.assertion), step, victim));
}

}  // namespace tensorsan::transcript
