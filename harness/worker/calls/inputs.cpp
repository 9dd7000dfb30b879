#include "worker/calls/inputs.hpp"

#include <atomic>
#include <new>

#include "core/calls/input_layout.hpp"
#include "core/calls/steps.hpp"
#include "worker/calls/recordings.hpp"
#include "worker/memory/guarded_heap.hpp"

namespace tensorsan::calls {
namespace {

struct OwnedBlock {
  void* begin;
  int64_t size;
  bool is_read_only;
};

std::atomic<int64_t> live_blocks = 0;
// One build serves interpreters whose object headers differ, so the header's size is asked for.
int64_t header_size = 0;

OwnedBlock& block_in(PyObject* owner) {
  return *reinterpret_cast<OwnedBlock*>(reinterpret_cast<char*>(owner) + header_size);
}

int get_buffer(PyObject* owner, Py_buffer* view, int flags) {
  const OwnedBlock& block = block_in(owner);
  return PyBuffer_FillInfo(view, owner, block.begin, block.size, block.is_read_only ? 1 : 0, flags);
}

void release_block(PyObject* owner) {
  guarded_heap::release(block_in(owner).begin);
  --live_blocks;
}

// A Python type whose objects offer one block through the buffer protocol.
PyTypeObject* owner_type() {
  static PyObject* const type = [] {
    header_size = py::Ref::borrow(reinterpret_cast<PyObject*>(&PyBaseObject_Type))
                      .attribute("__basicsize__")
                      .integer();
    static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                                  {Py_tp_finalize, reinterpret_cast<void*>(release_block)},
                                  {0, nullptr}};
    static PyType_Spec spec = {"tensorsan.GuardedMemory", int(header_size + sizeof(OwnedBlock)), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return py::Ref::own(PyType_FromSpec(&spec)).release();
  }();
  return reinterpret_cast<PyTypeObject*>(type);
}

py::Ref allocate(int64_t size, Guard side, bool is_read_only) {
  void* begin = guarded_heap::allocate(size, side);
  if (begin == nullptr) throw std::bad_alloc();
  py::Ref owner = py::Ref::own(PyType_GenericAlloc(owner_type(), 0));
  block_in(owner.get()) = {begin, size, is_read_only};
  ++live_blocks;
  return owner;
}

}  // namespace

MadeInput make_input(const Step& input, const RecordedArray& array, uint64_t nudge_seed) {
  static PyObject* const make = python_helper("inputs", "make_input").release();
  InputValues values = values_of(input, array);
  if (nudge_seed != 0) nudge(values, nudge_seed + slot_of(input));
  const InputLayout layout = layout_of(input, array);
  const bool is_read_only = input::is_read_only(input) && array.container != Container::torch;
  const py::Ref owner = allocate(layout.size, Guard(input.arguments[input::kGuard]), is_read_only);
  auto* begin = static_cast<char*>(block_in(owner.get()).begin);
  lay_out(values, input.shape, layout, begin);
  if (is_read_only) guarded_heap::set_read_only(begin);
  const Layout kind = effective_layout(input, array);
  py::Ref made = py::Ref::borrow(make)(
      kContainerNames[int(array.container)], owner, values.dtype_name, input.shape, layout.strides,
      layout.offset, kLayoutNames[int(kind)], int64_t{array.requires_grad});
  // Only the array may have kept the block.
  const bool is_on_block = py::reference_count(owner.get()) > 1;
  return {std::move(made),
          is_on_block ? Span{uintptr_t(begin), uintptr_t(begin) + layout.size} : Span{}};
}

int64_t live_input_blocks() { return live_blocks; }

}  // namespace tensorsan::calls
