#pragma once

// One build of the worker serves CPython 3.10 to 3.14, free-threaded too. So it calls exported
// functions only: no Py_INCREF, Py_TYPE or other macro that knows an object's layout.
#include <Python.h>

#include <array>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/values/view_rules.hpp"

namespace tensorsan {

// A library declined to do something, which is its right.
struct Refusal {
  std::string type;
  std::string message;
};

namespace py {

// An owned reference. The GIL must be held to use or destroy one.
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) : object_(other.object_) { Py_IncRef(object_); }
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr) Py_DecRef(object_);
  }

  // Takes over a call's result; null throws the pending exception as a Refusal.
  static Ref own(PyObject* result);
  static Ref borrow(PyObject* object);

  PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }
  explicit operator bool() const { return object_ != nullptr; }

  Ref attribute(std::string_view name) const;
  bool has(std::string_view name) const;
  Ref call_with(std::span<const Ref> arguments) const;
  template <typename... Arguments>
  Ref operator()(const Arguments&... arguments) const;

  bool is_none() const { return object_ == Py_None; }
  bool is_true() const { return PyObject_IsTrue(object_) == 1; }
  int64_t integer() const;
  std::string string() const;  // As str() gives it.
  std::vector<Ref> items() const;

 private:
  PyObject* object_ = nullptr;
};

inline Ref wrap(const Ref& object) { return object; }
Ref wrap(int64_t number);
Ref wrap(std::string_view word);
Ref wrap(const Shape& shape);
Ref wrap_argument(const Argument& argument);
Ref none();
Ref bytes(std::string_view content);
// None, True or False.
Ref tristate(Copy copy);

template <typename... Arguments>
Ref Ref::operator()(const Arguments&... arguments) const {
  return call_with(std::array<Ref, sizeof...(arguments)>{wrap(arguments)...});
}

// A Python callable. A Refusal thrown by `body` is raised as the built-in exception of its type.
using Body = std::function<Ref(const std::vector<Ref>&)>;
Ref function(Body body);

// While one is set, it makes every call of a Ref. `arguments` is a tuple.
using Interceptor = Ref (*)(const Ref& callable, const Ref& arguments);
void intercept_calls(Interceptor interceptor);

// A name from tensorsan/_support.py.
Ref support(std::string_view name);

int64_t reference_count(PyObject* object);

bool is_running();  // False once the interpreter has ended.
bool holds_gil();

class Gil {
 public:
  Gil();
  Gil(const Gil&) = delete;
  ~Gil();

 private:
  bool taken_;
  PyGILState_STATE state_{};
};

class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* saved_;
};

}  // namespace py
}  // namespace tensorsan
