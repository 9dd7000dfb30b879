// Hooks built-in functions by changing their method tables.
#include <algorithm>

#include "core/support/strings.hpp"
#include "worker/agent/cpython/cpython.hpp"

namespace tensorsan::hunt::cpython {
namespace {

using Arguments = std::array<PyObject*, 2>;  // The first positional ones, or null.
struct Call {
  Arguments arguments;
  PyObject* result;
};

// A StorageImpl, which every view of a tensor shares. Its count follows its table of functions.
constexpr views::Holder kStorage = {"a PyTorch tensor", [](uintptr_t storage) {
                                      return *reinterpret_cast<const uint32_t*>(storage + 8) != 0;
                                    }};
constexpr views::Route kFromNumpy = {"by a conversion to PyTorch", true, "via-ndarray"};
constexpr views::Route kFromBuffer = {"by torch.frombuffer", true, nullptr,
                                      "torch:import.frombuffer"};
constexpr views::Route kFromPointer = {"by torch.frombuffer", false};

// The addresses of a tensor's StorageImpl and of its data.
std::pair<uintptr_t, uintptr_t> storage_of(const py::Ref& tensor) {
  const py::Ref core = loaded_module("torch._C");
  // These bypass any __torch_function__ mode, and make no storage object.
  if (core.has("_data_address")) {
    return {core.attribute("_storage_address")(tensor).integer(),
            core.attribute("_data_address")(tensor).integer()};
  }
  const py::Ref storage =
      tensor.attribute(tensor.has("untyped_storage") ? "untyped_storage" : "storage")();
  return {storage.attribute("_cdata").integer(), storage.attribute("data_ptr")().integer()};
}

void watch_tensor(const Call& call, const views::Route& route) {
  if (std::string_view(Py_TYPE(call.result)->tp_name) != "Tensor") return;
  const auto [storage, data] = storage_of(py::Ref::borrow(call.result));
  const auto block = blocks::around(storage);
  if (!block || data == 0) return;
  const std::span words(reinterpret_cast<uintptr_t*>(storage),
                        (block->end - storage) / sizeof data);
  const auto slot = std::ranges::find(words, data);
  if (slot != words.end()) views::watch(storage, {&kStorage, &*slot, &route, exchange_at()});
}

void after_frombuffer(const Call& call) {
  watch_tensor(call, keeps_its_buffer(call.arguments[0]) ? kFromBuffer : kFromPointer);
}

void after_conversion(const Call& call) {
  const std::string_view source = Py_TYPE(call.arguments[0])->tp_name;
  if (source == "PyCapsule") return watch_tensor(call, views::kDLPack);
  if (source == "numpy.ndarray") return watch_tensor(call, kFromNumpy);
  after_frombuffer(call);
}

void after_loading(const Call&) { hook_new_functions(); }

enum class Role {
  exchange,    // Has a safe point on each side.
  conversion,  // The same, if it is given something that can be shared.
  other
};

struct Hook {
  const char* module;
  std::string_view path;
  Role role;
  void (*after)(const Call&) = nullptr;
};

constexpr const char* kNumpy = "numpy._core._multiarray_umath";

constexpr Hook kHooks[] = {
    {"_imp", "create_dynamic", Role::other, after_loading},
    {"_imp", "exec_dynamic", Role::other, after_loading},
    {"_ctypes", "dlopen", Role::other, after_loading},
    {kNumpy, "from_dlpack", Role::exchange},
    {kNumpy, "frombuffer", Role::exchange},
    {"torch._C", "TensorBase.numpy", Role::exchange},
    {"torch._C", "_TensorBase.numpy", Role::exchange},
    {"torch._C", "_from_dlpack", Role::exchange,
     [](const Call& call) { watch_tensor(call, views::kDLPack); }},
    {"torch._C", "_VariableFunctions.from_numpy", Role::exchange,
     [](const Call& call) { watch_tensor(call, kFromNumpy); }},
    {"torch._C", "_VariableFunctions.frombuffer", Role::exchange, after_frombuffer},
    {"torch._C", "_VariableFunctions.as_tensor", Role::conversion, after_conversion},
    {"torch._C", "_VariableFunctions.asarray", Role::conversion, after_conversion},
    {"torch._C", "_autograd._push_saved_tensors_default_hooks", Role::exchange,
     [](const Call& call) { on_hooks_pushed(call.arguments); }},
    {"torch._C", "_autograd._pop_saved_tensors_default_hooks", Role::exchange,
     [](const Call&) { on_hooks_popped(); }},
};
constexpr size_t kHookCount = std::size(kHooks);

// Every calling convention of a built-in function fits in four registers.
using Function = PyObject* (*)(PyObject*, PyObject*, uintptr_t, uintptr_t);
struct Original {
  Function function = nullptr;
  int flags = 0;
  bool is_settled = false;
};
std::array<Original, kHookCount> originals;

Arguments arguments_of(int flags, PyObject* second, uintptr_t third) {
  Arguments arguments{};
  for (size_t i = 0; i < arguments.size(); ++i) {
    if ((flags & METH_FASTCALL) != 0 && i < third) {
      arguments[i] = reinterpret_cast<PyObject**>(second)[i];
    } else if ((flags & METH_VARARGS) != 0 && Py_ssize_t(i) < PyTuple_Size(second)) {
      arguments[i] = PyTuple_GetItem(second, Py_ssize_t(i));
    } else if ((flags & METH_O) != 0 && i == 0) {
      arguments[i] = second;
    }
  }
  return arguments;
}

PyObject* call_hooked(size_t index, PyObject* self, PyObject* second, uintptr_t third,
                      uintptr_t fourth) {
  const Hook& hook = kHooks[index];
  const Original& original = originals[index];
  const Arguments arguments = arguments_of(original.flags, second, third);
  PyObject* first = arguments[0];
  const bool shares_nothing =
      hook.role == Role::conversion &&
      (first == nullptr || (PyObject_CheckBuffer(first) == 0 && !PyCapsule_CheckExact(first)));
  if (shares_nothing || is_exiting()) return original.function(self, second, third, fourth);
  const int is_exchange = hook.role == Role::other ? 0 : 1;
  if (is_exchange != 0) reach_safe_point();
  exchange_depth += is_exchange;
  PyObject* result = original.function(self, second, third, fourth);
  settle_newest_array();
  exchange_depth -= is_exchange;
  if (result == nullptr) return nullptr;
  if (hook.after != nullptr) quietly([&] { hook.after({arguments, result}); });
  if (is_exchange != 0) reach_safe_point();
  return result;
}

template <size_t... kIndices>
constexpr std::array<Function, kHookCount> stand_ins(std::index_sequence<kIndices...>) {
  return {[](PyObject* self, PyObject* second, uintptr_t third, uintptr_t fourth) {
    return call_hooked(kIndices, self, second, third, fourth);
  }...};
}
constexpr auto kStandIns = stand_ins(std::make_index_sequence<kHookCount>());

// NumPy 1 and 2 each keep the other's name for this module, as a Python file that may warn.
py::Ref extension(const char* name) {
  py::Ref module = loaded_module(name);
  if (module && PyModule_GetDef(module.get()) != nullptr) return module;
  return std::string_view(name) == kNumpy ? extension("numpy.core._multiarray_umath") : py::Ref();
}

void install(size_t index) {
  py::Ref object = extension(kHooks[index].module);
  if (!object) return;
  for (const std::string_view name : split(kHooks[index].path, ".")) {
    if (!object.has(name)) return;
    object = object.attribute(name);
  }
  originals[index].is_settled = true;
  PyMethodDef* method = nullptr;
  if (PyCFunction_Check(object.get())) {
    method = reinterpret_cast<PyCFunctionObject*>(object.get())->m_ml;
  } else if (Py_TYPE(object.get()) == &PyMethodDescr_Type) {
    method = reinterpret_cast<PyMethodDescrObject*>(object.get())->d_method;
  }
  if (method == nullptr) return;
  const auto function = reinterpret_cast<Function>(reinterpret_cast<void (*)()>(method->ml_meth));
  if (contains(kStandIns, function)) return;  // It has two names.
  originals[index] = {function, method->ml_flags, true};
  method->ml_meth = reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(kStandIns[index]));
}

}  // namespace

py::Ref loaded_module(const char* name) {
  PyObject* module = PyDict_GetItemString(PyImport_GetModuleDict(), name);
  return module != nullptr && PyModule_Check(module) ? py::Ref::borrow(module) : py::Ref();
}

void hook_new_functions() {
  redirect_new_libraries();
  for (size_t index = 0; index < kHookCount; ++index) {
    if (!originals[index].is_settled) install(index);
  }
  if (const py::Ref core = extension(kNumpy)) watch_arrays_of(core);
}

}  // namespace tensorsan::hunt::cpython
