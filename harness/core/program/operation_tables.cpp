#include "core/program/operation_tables.hpp"

#include "core/program/dtype.hpp"
#include "core/program/program.hpp"
#include "core/program/quirk.hpp"

namespace tensorsan {
namespace {

using enum Sort;
using enum Effect;

template <typename Table>
Parameter names_in(std::string_view parameter, const Table& table) {
  std::vector<std::string_view> names;
  for (const auto& row : table) names.push_back(row.name);
  return word_parameter(parameter, names);
}

Parameter dtype() { return names_in("dtype", all_dtypes()); }
Parameter axis(std::string_view name, int fallback = 0) {
  return number_parameter(name, 0, kMaxRank - 1, fallback);
}
Parameter copy() { return word_parameter("copy", {"default", "yes", "no"}); }
Parameter version() { return word_parameter("version", {"current", "legacy", "1.0", "future"}); }
Parameter offset() { return number_parameter("offset", 0, 63, 0); }

}  // namespace

// clang-format off
std::vector<Operation> tensor_operations() {
  return {
    {"create", "Make a tensor of known values.", tensor, {},
     {dtype(), number_parameter("fill", 0, 255, 0), offset(),
      word_parameter("guard", {"after", "before"}), switch_parameter("readonly")},
     uses, true, true},
    {"slice", "View every `step`th element of an axis, at most `limit` of them.", tensor, {tensor},
     {axis("axis"), number_parameter("start", 0, kMaxElements, 0),
      number_parameter("step", 1, 8, 1), number_parameter("limit", 0, kMaxElements, kMaxElements)}},
    {"index", "View one position of an axis.", tensor, {tensor},
     {axis("axis"), number_parameter("at", 0, kMaxElements, 0)}},
    {"flip", "Reverse an axis.", tensor, {tensor}, {axis("axis")}},
    {"transpose", "Swap two axes.", tensor, {tensor}, {axis("axis"), axis("with", 1)}},
    {"broadcast", "Add a leading axis of stride 0.", tensor, {tensor},
     {number_parameter("count", 0, 16, 2)}},
    {"reshape", "Make it `rows` rows if that divides it, or else flat.", tensor, {tensor},
     {number_parameter("rows", 0, 16, 0)}},
    {"reinterpret", "View the same bytes as another type.", tensor, {tensor}, {dtype()}},
    {"conjugate", "Conjugate, lazily where the runtime can.", tensor, {tensor}},
    {"negate", "Negate, lazily where the runtime can.", tensor, {tensor}},
    {"imag", "View the imaginary parts.", tensor, {tensor}},
    {"readonly", "Make a read-only view.", tensor, {tensor}},
    {"craft", "Make a native tensor export an unusual descriptor.", tensor, {tensor},
     {names_in("quirk", all_quirks())}},
    {"share", "Pass a tensor to another runtime.", tensor, {tensor},
     {names_in("via", all_routes()), copy(), version(),
      word_parameter("request", {"full", "writable", "strided", "nd", "simple", "c", "fortran",
                                 "contiguous"}),
      dtype(), offset()},
     uses, true},
    {"export", "Ask for a raw DLPack capsule.", capsule, {tensor},
     {copy(), version(), switch_parameter("name_device")}},
    {"import", "Consume a capsule, which may be used already.", tensor, {capsule}, {}, changes, true},
    {"copy", "Copy with the runtime's own kernel.", tensor, {tensor}},
    {"convert", "Convert to another type.", tensor, {tensor}, {dtype()}},
    {"compute", "Sum the elements, or add the tensor to itself.", tensor, {tensor},
     {word_parameter("kernel", {"sum", "double"})}},
    {"read", "Read the values through the runtime, or print them.", none, {tensor},
     {word_parameter("as", {"list", "text"})}},
    {"write", "Write all elements, or the last, through the runtime.", none, {tensor},
     {word_parameter("to", {"all", "last"}), number_parameter("value", 0, 100, 7)}, changes},
    {"resize", "Resize in place to `count` elements.", none, {tensor},
     {number_parameter("count", 0, kMaxElements, 64)}, changes},
    {"replace", "Give it new storage in place.", none, {tensor}, {}, changes},
    {"move", "Move its storage, keeping the values.", none, {tensor}, {}, changes},
    {"relayout", "Add a leading axis of size 1 in place.", none, {tensor}, {}, changes},
    {"close", "Close or release it; the object stays.", none, {tensor}, {}, changes},
    {"probe", "Check one DLPack rule that needs calls of its own.", none, {tensor},
     {number_parameter("rule", 1, 82, 1)}, runs_alone, true},
  };
}

std::vector<Operation> lifetime_operations() {
  return {
    {"drop", "Let go of a handle.", none, {any},
     {word_parameter("how", {"plain", "nogil", "thread", "raising"})}, ends},
    {"cycle", "Leave a handle's object in an unreachable reference cycle.", none, {any}, {}, ends},
    {"collect", "Run the collector.", none, {},
     {number_parameter("generation", 0, 2, 2), switch_parameter("churn"),
      switch_parameter("walk")}},
    {"gc", "Run a runtime's own collector, as Julia has one.", none, {},
     {switch_parameter("full"), switch_parameter("churn"), switch_parameter("nogil")}, uses, true},
    {"flood", "Hand a runtime large tensors and drop each, with no collection.", none, {}, {},
     runs_alone, true},
    {"tag", "Set an attribute and a weak reference that must survive.", none, {tensor}, {}, changes},
    {"keep", "Give the object a second owner that the collector may not see.", token, {tensor},
     {word_parameter("by", {"grad", "view", "saved", "libtorch", "pybind11", "finalizer"})}},
    {"recall", "Take the object back from its keeper.", tensor, {token}},
    {"callback", "Make a callable; steps marked `in=` are its body.", callback},
    {"finalize", "Run a callback when the object dies.", none, {tensor, callback}, {}, changes},
    {"raise", "In a callback's body: raise an exception."},
    {"fork", "Fork; the child checks and drops every handle.", none, {}, {}, runs_alone},
    {"exit", "End the interpreter; native handles are dropped afterwards.", none, {},
     {switch_parameter("threads")}, runs_alone},
  };
}

std::vector<Operation> autograd_operations() {
  return {
    {"parameter", "Make a leaf that needs a gradient, on the same memory.", tensor, {tensor}},
    {"forward", "Apply a differentiable function.", tensor, {tensor},
     {word_parameter("function", {"square", "exp", "scale"})}},
    {"function", "Apply a custom Function that runs a callback.", tensor, {tensor, callback},
     {word_parameter("during", {"backward", "forward"})}},
    {"backward", "Run backward, on autograd's own thread if `device=yes`.", none, {tensor},
     {switch_parameter("retain"), switch_parameter("device")}, changes},
    {"gradient", "Take a leaf's gradient.", tensor, {tensor}},
    {"vjp", "Take the gradient of the sum of squares with torch.func.vjp.", tensor, {tensor}},
    {"hook", "Put a callback on a tensor, its node or what the node saved.", token,
     {tensor, callback}, {word_parameter("kind", {"tensor", "node", "pack", "unpack"})}, changes},
    {"scope", "Enter saved_tensors_hooks with a callback as one hook.", token, {callback},
     {word_parameter("kind", {"pack", "unpack"})}},
    {"unhook", "Remove a hook, or leave the innermost scope.", none, {token}, {}, changes},
    {"inspect", "Read everything that a tensor's node saved.", none, {tensor}},
    {"argument", "In a callback's body: the tensor that it was called with.", tensor},
  };
}
// clang-format on

}  // namespace tensorsan
