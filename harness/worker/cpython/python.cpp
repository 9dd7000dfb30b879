#include "worker/cpython/python.hpp"

#include <map>

#include "core/messages/violation.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "core/support/words.hpp"
#include "worker/schedule/points.hpp"

namespace tensorsan::py {
namespace {

constexpr const char* kBodyCapsule = "tensorsan.body";

Interceptor call_interceptor = nullptr;

[[noreturn]] void throw_pending() {
  const points::Suspended ours;
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  if (type == nullptr) throw Refusal{"SystemError", "NULL was returned with no exception set"};
  PyErr_NormalizeException(&type, &value, &traceback);
  const std::array owned = {Ref::own(type), Ref::borrow(value), Ref::borrow(traceback)};
  Py_DecRef(value);
  Py_DecRef(traceback);
  const std::string message = owned[1].string();
  throw Refusal{owned[0].attribute("__name__").string(),
                printable(message.substr(0, message.find('\n')), 200)};
}

// Making a string for each call would cost as much as the call.
PyObject* interned(std::string_view word) {
  static auto* const words = new std::map<std::string, PyObject*, ShorterFirst>;
  static SpinLock lock;
  const points::Suspended ours;
  lock.lock();
  auto found = words->find(word);
  if (found == words->end()) {
    found = words->emplace(word, PyUnicode_InternFromString(std::string(word).c_str())).first;
  }
  lock.unlock();
  return found->second;
}

PyObject* call_body(PyObject* capsule, PyObject* arguments) {
  try {
    const points::Suspended ours;
    const auto& body = *static_cast<Body*>(PyCapsule_GetPointer(capsule, kBodyCapsule));
    return body(Ref::borrow(arguments).items()).release();
  } catch (const Refusal& refusal) {
    PyObject* type = PyDict_GetItemString(PyEval_GetBuiltins(), refusal.type.c_str());
    PyErr_SetString(type != nullptr ? type : PyExc_RuntimeError, refusal.message.c_str());
  } catch (const Violation& violation) {
    PyErr_SetString(PyExc_SystemError, violation.title.c_str());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  }
  return nullptr;
}

}  // namespace

Ref Ref::own(PyObject* result) {
  if (result == nullptr) throw_pending();
  Ref owner;
  owner.object_ = result;
  return owner;
}

Ref Ref::borrow(PyObject* object) {
  Ref borrower;
  Py_IncRef(borrower.object_ = object);
  return borrower;
}

Ref Ref::attribute(std::string_view name) const {
  return own(PyObject_GetAttr(object_, interned(name)));
}

bool Ref::has(std::string_view name) const {
  return PyObject_HasAttr(object_, interned(name)) == 1;
}

Ref Ref::call_with(std::span<const Ref> arguments) const {
  const Ref tuple = own(PyTuple_New(arguments.size()));
  for (size_t i = 0; i < arguments.size(); ++i) {
    PyTuple_SetItem(tuple.get(), i, Ref(arguments[i]).release());
  }
  if (call_interceptor != nullptr) return call_interceptor(*this, tuple);
  return own(PyObject_Call(object_, tuple.get(), nullptr));
}

int64_t Ref::integer() const {
  const int64_t value = PyLong_AsLongLong(object_);
  if (value == -1 && PyErr_Occurred() != nullptr) throw_pending();
  return value;
}

std::string Ref::string() const {
  PyObject* shown = PyObject_Str(object_);
  const char* characters = shown == nullptr ? nullptr : PyUnicode_AsUTF8AndSize(shown, nullptr);
  if (characters == nullptr) PyErr_Clear();
  std::string result = characters == nullptr ? "?" : characters;
  Py_DecRef(shown);
  return result;
}

std::vector<Ref> Ref::items() const {
  const Ref tuple = own(PySequence_Tuple(object_));
  std::vector<Ref> all(PyTuple_Size(tuple.get()));
  for (size_t i = 0; i < all.size(); ++i) all[i] = borrow(PyTuple_GetItem(tuple.get(), i));
  return all;
}

Ref wrap(int64_t number) { return Ref::own(PyLong_FromLongLong(number)); }
Ref wrap(std::string_view word) { return Ref::borrow(interned(word)); }

Ref wrap(const Shape& shape) {
  Ref tuple = Ref::own(PyTuple_New(shape.size()));
  for (size_t i = 0; i < shape.size(); ++i)
    PyTuple_SetItem(tuple.get(), i, wrap(shape[i]).release());
  return tuple;
}

Ref wrap_argument(const Argument& argument) {
  return std::visit([](const auto& value) { return wrap(value); }, argument);
}

Ref none() { return Ref::borrow(Py_None); }

Ref bytes(std::string_view content) {
  return Ref::own(PyBytes_FromStringAndSize(content.data(), content.size()));
}

Ref tristate(Copy copy) {
  return copy == Copy::unspecified ? none() : Ref::own(PyBool_FromLong(copy == Copy::yes ? 1 : 0));
}

Ref function(Body body) {
  static PyMethodDef definition = {"tensorsan", call_body, METH_VARARGS, nullptr};
  const points::Suspended ours;
  const Ref capsule =
      Ref::own(PyCapsule_New(new Body(std::move(body)), kBodyCapsule, [](PyObject* dying) {
        delete static_cast<Body*>(PyCapsule_GetPointer(dying, kBodyCapsule));
      }));
  return Ref::own(PyCMethod_New(&definition, capsule.get(), nullptr, nullptr));
}

void intercept_calls(Interceptor interceptor) { call_interceptor = interceptor; }

Ref support(std::string_view name) {
  static PyObject* const module = Ref::own(PyImport_ImportModule("tensorsan._support")).release();
  return Ref::borrow(module).attribute(name);
}

int64_t reference_count(PyObject* object) {
  static PyObject* const count = Ref::borrow(PySys_GetObject("getrefcount")).release();
  return Ref::own(PyObject_CallFunctionObjArgs(count, object, nullptr)).integer();
}

bool is_running() { return Py_IsInitialized() != 0; }
bool holds_gil() { return is_running() && PyGILState_Check() != 0; }

Gil::Gil() : taken_(PyGILState_Check() == 0) {
  points::reach(points::Kind::gil, {.gil = true});
  if (taken_) state_ = PyGILState_Ensure();
}

Gil::~Gil() {
  if (taken_) PyGILState_Release(state_);
}

WithoutGil::WithoutGil() : saved_(holds_gil() ? PyEval_SaveThread() : nullptr) {}

WithoutGil::~WithoutGil() {
  if (saved_ == nullptr) return;
  points::reach(points::Kind::gil, {.gil = true});
  PyEval_RestoreThread(saved_);
}

}  // namespace tensorsan::py
