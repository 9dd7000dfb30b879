// Catches a lost reference while the object that lost it can still be named.
#include <algorithm>
#include <bit>
#include <deque>

#include "core/support/format.hpp"
#include "worker/agent/cpython/cpython.hpp"
#include "worker/agent/frees.hpp"

namespace tensorsan::hunt::cpython {

thread_local int callback_depth = 0;

namespace {

constexpr size_t kHooksKept = 16;

// Not owned, and looked at only once a live object is seen to refer to it.
struct Hook {
  PyObject* object;
  Site* site;
  int64_t referrers = 0;
  PyObject* referrer = nullptr;
};

struct Walk {
  PyObject* referrer = nullptr;
  PyObject* freed = nullptr;
};

// The GIL guards these.
auto& hooks = *new std::deque<Hook>;
auto& last_pop = *new Lines;
auto& pop_in_callback = *new std::optional<Lines>;
uint64_t pops_since_then = 0;

int visit(PyObject* object, void* opaque) {
  Walk& walk = *static_cast<Walk*>(opaque);
  if (object == nullptr) return 0;
  if (blocks::is_freed(uintptr_t(object))) {
    walk.freed = object;
    return 1;
  }
  for (Hook& hook : hooks) {
    if (hook.object != object) continue;
    ++hook.referrers;
    hook.referrer = walk.referrer;
  }
  return 0;
}

// Only the referrers are read, so unlike the collector this survives what it looks for.
Walk walk_heap() {
  for (Hook& hook : hooks) hook.referrers = 0;
  const py::Ref objects = loaded_module("gc").attribute("get_objects")();
  Walk walk;
  for (Py_ssize_t i = 0; i < PyList_Size(objects.get()) && walk.freed == nullptr; ++i) {
    walk.referrer = PyList_GetItem(objects.get(), i);
    const PyTypeObject* type = Py_TYPE(walk.referrer);
    // Their stacks hold borrowed references too.
    const bool has_frame = type == &PyGen_Type || type == &PyCoro_Type ||
                           type == &PyAsyncGen_Type || std::string_view(type->tp_name) == "frame";
    if (!has_frame && type->tp_traverse != nullptr) type->tp_traverse(walk.referrer, visit, &walk);
  }
  return walk;
}

Place holder(PyObject* referrer) {
  return {text("still held by an object of type {}", Py_TYPE(referrer)->tp_name)};
}

void report_for(const Hook& hook, PyObject* referrer) {
  Failure failure = {Kind::refcount,
                     {"hook-refcount", {"torch:scope"}, {}},
                     "a saved-tensor hook has lost a reference, so it is freed while in use",
                     -1,
                     {hook.site->as_place("shared with autograd")}};
  if (pop_in_callback) {
    failure.signature.sites.insert({"torch:backward", "torch:unhook"});
    failure.places.push_back({"released from inside a callback", -1, pop_in_callback->frames()});
  }
  if (!last_pop.empty()) failure.places.push_back({"released", -1, last_pop.frames()});
  failure.places.push_back(holder(referrer));
  report(failure);
}

}  // namespace

void audit_references() {
  if (hooks.empty()) return;
  const Walk walk = walk_heap();
  for (const Hook& hook : hooks) {
    if (hook.object == walk.freed) return report_for(hook, walk.referrer);
    if (hook.referrers > 0 && hook.referrers > py::reference_count(hook.object))
      return report_for(hook, hook.referrer);
  }
  if (walk.freed == nullptr) return;
  report({Kind::refcount,
          {"object-freed", {}, {}},
          "a Python object was freed while another still refers to it",
          -1,
          {frees::moment_of(uintptr_t(walk.freed)).as_place("freed"), holder(walk.referrer)}});
}

void on_hooks_pushed(std::span<PyObject* const> pushed) {
  Site* site = exchange_at();
  for (PyObject* object : pushed) {
    if (object == nullptr) continue;
    std::erase_if(hooks, [&](const Hook& hook) { return hook.object == object; });
    if (hooks.size() == kHooksKept) hooks.pop_front();
    hooks.push_back({object, site});
  }
}

// A walk takes as long as a full collection. So it follows the pops that come after a pop inside a
// callback, where autograd works on a copy of the thread's state, and ever more rarely.
void on_hooks_popped() {
  if (callback_depth > 0) {
    pop_in_callback = current_lines();
    return;
  }
  last_pop = current_lines();
  if (pop_in_callback && std::has_single_bit(++pops_since_then)) audit_references();
}

}  // namespace tensorsan::hunt::cpython
