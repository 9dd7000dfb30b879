#include "supervisor/export/python_phrases.hpp"

#include <cmath>
#include <span>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/export/source.hpp"

namespace tensorsan::exporting {
namespace {

struct Phrase {
  std::string_view dialects;  // Empty for every dialect; the first row that fits counts.
  std::string_view key;
  std::string_view pattern;
};

// $x is the operand, $r the result, $f the callback and $m the module. A step's parameters go by
// their own names. A pattern that mentions $r is whole statements; any other is an expression.
constexpr Phrase kPhrases[] = {
    {"adapter", "create", "$m.create($dtype, $shape, bytes.fromhex($bytes))"},
    {"adapter", "share.dlpack", "$m.from_dlpack($x, $tristate)"},
    {"adapter", "share.buffer", "$m.from_buffer($x)"},
    {"adapter", "share.frombuffer", "$m.from_bytes($x, $dtype, $offset)"},
    {"adapter", "share.ndarray", "$m.from_ndarray($x)"},
    {"adapter", "share.tensor", "$m.from_tensor($x)"},
    {"adapter", "read.list", "$m.read($x)"},
    {"adapter", "read.text", "$m.show($x)"},
    {"adapter", "write.all", "$m.write($x, 0, $value)"},
    {"adapter", "write.last", "$m.write($x, 1, $value)"},
    {"adapter", "convert", "$m.convert($x, $dtype)"},
    {"adapter", "compute", R"($m.compute($x, "$kernel"))"},
    {"adapter", "resize", "$m.resize($x, $count, 0)"},
    {"adapter", "other", "$m.$operation($x$arguments)"},

    {"numpy", "create", "np.array($values, $dtype)$reshaped"},
    {"torch", "create", "torch.tensor($values, dtype=$dtype)$reshaped"},
    {"jax", "create", "jax.device_put(np.array($values, $dtype)$reshaped).block_until_ready()"},
    {"pyarrow", "create", "pa.array($values, $dtype)"},
    {"module", "create", "$m.reshape($m.asarray($values, dtype=$dtype), $shape)"},
    {"bytes", "create", "bytes($values)"},
    {"bytearray", "create", "bytearray($values)"},
    {"array", "create", "array.array($dtype, $values)"},
    {"mmap", "create",
     "$r = mmap.mmap(-1, $size, flags=mmap.MAP_PRIVATE)\n$r.write(bytes($values))"},
    {"numpy", "create.blank", "np.ones($shape, $dtype)"},
    {"torch", "create.blank", "torch.empty($shape, dtype=$dtype)"},
    {"torch", "create.quantized", "torch.quantize_per_tensor(torch.zeros($shape), 1.0, 0, $dtype)"},

    {"jax", "share.dlpack", "jnp.from_dlpack($x$copied).block_until_ready()"},
    {"", "share.dlpack", "$m.from_dlpack($x$copied)"},
    {"torch", "share.blob", "torch.from_dlpack($x)"},
    {"numpy", "share.buffer", "np.asarray(memoryview($x))"},
    {"memoryview", "share.buffer", "memoryview($x)"},
    {"numpy torch", "share.frombuffer",
     "$m.frombuffer($x, dtype=$dtype, count=$size, offset=$offset)"},
    {"pyarrow", "share.frombuffer",
     "pa.Array.from_buffers($dtype, $size, [None, pa.py_buffer($x).slice($offset)])"},
    {"numpy", "share.ndarray", "$x.view()"},
    {"torch", "share.ndarray", "torch.from_numpy($x)"},
    {"pyarrow", "share.ndarray", "pa.array($x)"},
    {"numpy", "share.tensor", "$x.numpy()"},
    {"torch", "share.tensor", "$x"},

    {"", "slice", "$x[$subscript]"},
    {"", "index", "$x[$subscript, ...]"},
    {"torch", "flip", "$x.flip($axis)"},
    {"memoryview", "flip", "$x[::-1]"},
    {"", "flip", "$m.flip($x, axis=$axis)"},
    {"numpy torch", "transpose", "$x.swapaxes($axis, $with)"},
    {"", "transpose", "$m.permute_dims($x, $axes)"},
    {"", "broadcast", "$m.broadcast_to($x, $shape)"},
    {"", "reshape", "$m.reshape($x, $shape)"},
    {"memoryview", "reinterpret", R"($x.cast("B").cast($dtype))"},
    {"", "reinterpret", "$x.view($dtype)"},
    {"numpy", "conjugate", "np.asarray($x.conj())"},
    {"torch", "conjugate", "$x.conj()"},
    {"torch", "negate", "$x._neg_view()"},
    {"", "imag", "$x.imag"},
    {"memoryview", "readonly", "$x.toreadonly()"},
    {"numpy", "readonly", "read_only($x)"},
    {"numpy", "craft", "$x"},

    {"numpy", "copy", "$x.copy()"},
    {"torch", "copy", "$x.clone()"},
    {"module", "copy", "$m.asarray($x, copy=True)"},
    {"numpy", "convert", "$x.astype($dtype)"},
    {"torch", "convert", "$x.to($dtype, copy=True)"},
    {"module", "convert", "$m.astype($x, $dtype)"},
    {"numpy", "compute.sum", "np.asarray($x.sum())"},
    {"numpy", "compute.double", "np.asarray($x + $x)"},
    {"", "compute.sum", "$m.sum($x)"},
    {"", "compute.double", "$x + $x"},
    {"numpy torch jax memoryview", "read.list", "$x.tolist()"},
    {"torch", "read.widened", "$x.to(torch.complex128, copy=True).tolist()"},
    {"pyarrow", "read.list", "$x.to_pylist()"},
    {"", "read.list", "elements($x)"},
    {"", "read.text", "repr($x)"},
    {"torch", "write.all", "$x.fill_($value)"},
    {"numpy module", "write.all", "$x[...] = $value"},
    {"", "write.all", "for i in range(len($x)):\n    $x[i] = $value"},
    {"", "write.last", "$x[$last] = $value"},

    {"torch", "resize", "$x.resize_($count)"},
    {"numpy", "resize", "$x.resize($count)"},
    {"mmap", "resize", "$x.resize(max($count, 1))"},
    {"bytearray", "resize", "$x[$count:] = bytes(max($count - len($x), 0))"},
    {"array", "resize", "$x[$count:] = array.array($x.typecode, [0]) * ($count - len($x))"},
    {"torch", "replace", "$x.set_($x.clone())"},
    {"torch", "move", "$x.share_memory_()"},
    {"torch", "relayout", "$x.unsqueeze_(0)"},
    {"numpy", "relayout", "$x.resize((1, *$x.shape))"},
    {"mmap", "close", "$x.close()"},
    {"memoryview", "close", "$x.release()"},

    {"", "drop.raising", "box = [$x]\n$release\ndrop_while_raising(box)"},
    {"", "drop.thread", "box = [$x]\n$release\nrace(box.clear)"},
    {"", "drop", "$release"},
    {"", "cycle", "leave_in_cycle($x)\n$release"},
    {"", "collect.yes", "gc.collect($generation)\ngc.get_referents(*gc.get_objects())"},
    {"", "collect", "gc.collect($generation)"},
    {"", "tag", "$x.label = \"kept\"\nweak = weakref.ref($x)"},
    {"", "keep.grad libtorch", "$r = torch.zeros_like($x, requires_grad=True)\n$r.grad = $x"},
    {"", "keep.view", "$x.view_as($x)"},
    {"", "keep.saved", "(torch.zeros_like($x, requires_grad=True) * $x).grad_fn"},
    {"", "keep.pybind11", "hidden_owner($x)"},
    {"", "keep.finalizer", "$r = []\nResurrector($x, $r)"},
    {"", "recall.grad libtorch", "$x.grad"},
    {"", "recall.view", "$x._base"},
    {"", "recall.saved", "$x._saved_other"},
    {"", "recall", "$x[0]"},
    {"", "finalize", "weakref.finalize($x, $f).atexit = False"},
    {"", "raise", "raise ArithmeticError"},
    {"", "fork", "continue_in_child()"},

    {"", "parameter", "$x.detach().requires_grad_()"},
    {"", "forward.square", "$x * $x"},
    {"", "forward.exp", "$x.exp()"},
    {"", "forward.scale", "$x * 3"},
    {"", "function", R"(Double.apply($x, $f, "$during"))"},
    {"", "backward.yes", "on_device_thread(lambda: $x.sum().backward(retain_graph=$retains))"},
    {"", "backward", "$x.sum().backward(retain_graph=$retains)"},
    {"", "gradient", "$x.grad"},
    {"", "vjp", "torch.func.vjp(lambda x: (x * x).sum(), $x)[1](torch.tensor(1.0))[0]"},
    {"", "hook.tensor", "$x.register_hook($f)"},
    {"", "hook.node", "$x.grad_fn.register_hook($f)"},
    {"", "hook", "first_saved($x).register_hooks($hooks)"},
    {"", "scope", "$r = torch.autograd.graph.saved_tensors_hooks($hooks)\n$r.__enter__()"},
    {"", "unhook.scope", "$x.__exit__(None, None, None)"},
    {"", "unhook", "$x and $x.remove()"},
    {"", "inspect", "read_saved($x)"},
    {"", "argument", "(given[0] if len(given) == 1 else given[1][0]).detach()"},
};

// A row's key may list several words after the dot.
bool fits(const Phrase& phrase, std::string_view dialect, std::string_view key) {
  if (!phrase.dialects.empty() && !contains(words_of(phrase.dialects), dialect)) return false;
  const auto offered = split(phrase.key, ". ");
  const auto wanted = split(key, ".");
  return offered[0] == wanted[0] &&
         (offered.size() == 1 ? wanted.size() == 1
                              : contains(std::span(offered).subspan(1), wanted.back()));
}

std::string python_number(const DType& dtype, Number value) {
  if (dtype.encoding == Encoding::boolean) return value == 0.0 ? "False" : "True";
  if (dtype.encoding != Encoding::complex) return text("{}", value.real());
  return text("{} {} {}j", value.real(), value.imag() < 0 ? '-' : '+', std::abs(value.imag()));
}

std::string nested(const DType& dtype, std::span<const int64_t> shape, const Number*& next) {
  if (shape.empty()) return python_number(dtype, *next++);
  Lines items;
  for (int64_t i = 0; i < shape[0]; ++i) items.push_back(nested(dtype, shape.subspan(1), next));
  return "[" + join(items, ", ") + "]";
}

}  // namespace

std::optional<std::string_view> find_phrase(std::string_view dialect, std::string_view key) {
  for (const Phrase& phrase : kPhrases) {
    if (fits(phrase, dialect, key)) return phrase.pattern;
  }
  return std::nullopt;
}

std::string python_dtype(std::string_view dialect, std::string_view module, const DType& dtype) {
  static const std::map<std::string_view, std::string_view> in_numpy = {
      {"bool", "np.bool_"},          {"object", "object"},
      {"swapped_int32", R"(">i4")"}, {"swapped_float64", R"(">f8")"},
      {"datetime64", R"("M8[s]")"},  {"timedelta64", R"("m8[s]")"},
      {"bytes4", R"("S4")"},         {"text1", R"("U1")"},
      {"record", R"("i4,i4")"}};
  if (dialect == "adapter") return literal(dtype.name);
  if (dialect == "array" || dialect == "memoryview") return literal(dtype.buffer_format);
  if (dialect == "pyarrow") return text("pa.{}{}()", dtype.name, dtype.name == "bool" ? "_" : "");
  if (dialect == "numpy" && in_numpy.contains(dtype.name))
    return text("{}", in_numpy.at(dtype.name));
  return text("{}.{}", module, dtype.name);
}

std::string python_tuple(const Shape& shape) {
  return text("({}{})", listed(shape), shape.size() == 1 ? "," : "");
}

std::string python_values(const Contents& contents) {
  const Number* next = contents.values.data();
  return nested(*contents.dtype, contents.shape, next);
}

}  // namespace tensorsan::exporting
