#pragma once

#include <string>

#include "core/messages/violation.hpp"
#include "worker/model/runtime.hpp"

// A record of what one run of a program really did, from which tensorsan/export writes the source
// code that reports show. It has each step, each call into an adapter or into _support.py, each
// act of a runtime that is not Python, and the assertion of an oracle that objected.
//
// Every event is one line of JSON that is written at once, so a crash loses nothing. While no
// transcript is being written, each function here only tests a flag.
namespace tensorsan::transcript {

// `adapters` is a Python list. Calls are recorded until stop_recording().
void start(const std::string& path, const Program& program, const py::Ref& adapters);
// Only the run with the steps in order is recorded, but a later one may be the one that fails.
void stop_recording();

namespace detail {
inline bool is_recording = false;
}

// An argument or a result, as JSON. A tensor is given by its address.
struct Value {
  Value() = default;
  Value(int64_t number);
  Value(std::string_view word);
  Value(const Shape& numbers);
  Value(const Argument& argument);
  Value(const std::vector<Argument>& arguments);
  Value(const TensorView& view);
  Value(const Contents& contents);
  Value(const Object* object);
  Value(const Held& object) : Value(object.get()) {}
  Value(const py::Ref& object);  // The caller holds the GIL.

  std::string json = "null";
};

// Something that others can happen inside: a step, a call or one run of a callback's body.
class Scope {
 public:
  Scope() = default;
  Scope(const Scope&) = delete;
  ~Scope() {
    if (is_open_) close();
  }

  static Scope step(int index);
  static Scope body(int callback, const py::Ref& argument);
  // The name of each method is that of the code which stands for it in tensorsan/export.
  template <typename... Arguments>
  static Scope call(std::string_view runtime, std::string_view method, const Arguments&... given) {
    if (!detail::is_recording) return {};
    return call_with(runtime, method, {Value(given)...});
  }
  static Scope call_with(std::string_view runtime, std::string_view method,
                         const std::vector<Value>& arguments);

  // Notes the call's result, and passes it on.
  template <typename Result>
  Result gives(Result result) {
    if (is_open_) result_ = Value(result).json;
    return result;
  }

 private:
  Scope(std::string_view event, const std::string& fields);
  void close();

  bool is_open_ = false;
  int exceptions_ = 0;
  std::string result_;
};

inline bool is_recording() { return detail::is_recording; }

// An act of the native runtime or of the executor itself.
template <typename... Arguments>
Scope native(std::string_view method, const Arguments&... arguments) {
  return Scope::call("native", method, arguments...);
}

// The running step's result; and that it was let go again, and became no handle.
void note_result(const Object& result, const Runtime* runtime, Sort sort);
void note_result_dropped();
// What the model expects of `subject`, or else of the running step's result or operand.
void note_expected(const Contents& contents, const Object* subject = nullptr);
void note_expected(const TensorView& elements);
// The program's failure. `victim` is the live handle that was harmed, if any. Recording stops.
void note_violation(const Violation& violation, int step, int victim = kNoHandle);

}  // namespace tensorsan::transcript
