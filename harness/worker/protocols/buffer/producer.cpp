#include "worker/protocols/buffer/producer.hpp"

#include <new>

#include "core/support/format.hpp"
#include "worker/protocols/buffer/consumer.hpp"
#include "worker/schedule/points.hpp"

namespace tensorsan {
namespace {

constexpr const char* kTensorCapsule = "tensorsan.tensor";
// How far before its row each pointer of an indirect buffer points.
constexpr int64_t kSuboffset = 16;

Py_ssize_t* place_numbers(OwnExport& lent, const Shape& numbers, const char* role) {
  return static_cast<Py_ssize_t*>(lent.place_read_only(bytes_of(numbers), role));
}

// As the Python Imaging Library stores an image: the first axis is a table of pointers.
void make_indirect(Py_buffer& buffer, TensorView& view, OwnExport& lent) {
  Shape rows(view.shape[0]);
  for (int64_t row = 0; row < view.shape[0]; ++row)
    rows[row] = int64_t(view.address + uint64_t(row) * view.strides[0] - kSuboffset);
  buffer.buf = place_numbers(lent, rows, "table of pointers of a buffer");
  view.strides[0] = sizeof(void*);
  Shape suboffsets(view.rank(), -1);
  suboffsets[0] = kSuboffset;
  buffer.suboffsets = place_numbers(lent, suboffsets, "suboffsets array of a buffer");
}

// For `copied`, the data too lasts only until the release.
NativeTensor data_for_one_export(const NativeTensor& tensor) {
  if (!tensor.has("copied")) return tensor;
  NativeTensor copy = NativeTensor::copy_of(tensor.view, tensor.view.shape);
  copy.view.read_only = tensor.view.read_only;
  return copy;
}

// Fills in all but `obj`.
void fill(Py_buffer& buffer, const NativeTensor& tensor, int flags) {
  const NativeTensor data = data_for_one_export(tensor);
  TensorView view = data.view;
  const bool is_indirect = tensor.has("suboffsets") && view.rank() > 0;
  if (asks_for(flags, PyBUF_WRITABLE) && view.read_only)
    throw Refusal{"BufferError", "it is read-only"};
  if (view.rank() > PyBUF_MAX_NDIM) throw Refusal{"BufferError", "no buffer has so many axes"};
  if (is_indirect && !asks_for(flags, PyBUF_INDIRECT))
    throw Refusal{"BufferError", "it needs suboffsets"};

  auto lent = std::make_unique<OwnExport>(std::make_shared<NativeTensor>(data));
  const bool has_data = view.count() > 0 || !tensor.has("null-data");
  buffer.buf = has_data ? reinterpret_cast<void*>(view.address) : nullptr;
  buffer.len = view.count() * view.dtype->size;
  buffer.itemsize = view.dtype->size;
  buffer.readonly = view.read_only ? 1 : 0;
  buffer.ndim = view.rank();
  if (is_indirect) make_indirect(buffer, view, *lent);
  if (view.rank() > 0) {
    buffer.shape = place_numbers(*lent, view.shape, "shape of a buffer");
    buffer.strides = place_numbers(*lent, view.strides, "strides array of a buffer");
  }
  const char order = order_demanded_by(flags);
  if (order != 0 && PyBuffer_IsContiguous(&buffer, order) == 0)
    throw Refusal{"BufferError", "it is not contiguous in that way"};
  // ctypes leaves the strides out whatever the request, and consumers are told what that means.
  const bool omits_strides = tensor.has("null-strides") && !is_indirect && view.is_compact();
  if (omits_strides || !asks_for(flags, PyBUF_STRIDES)) buffer.strides = nullptr;
  if (!asks_for(flags, PyBUF_ND)) {
    buffer.shape = nullptr;
    buffer.ndim = 1;  // As memoryview has it.
  }
  if (asks_for(flags, PyBUF_FORMAT))
    buffer.format = lent->place_text(buffer_format_of(tensor), "format of a buffer");
  buffer.internal = buffer_ledger().add(std::move(lent));
}

int get_buffer(PyObject* exporter, Py_buffer* buffer, int flags) {
  const points::Suspended ours;
  *buffer = {};
  try {
    const py::Ref capsule = py::Ref::borrow(exporter).attribute("_tensor");
    fill(*buffer, *static_cast<NativeTensor*>(PyCapsule_GetPointer(capsule.get(), kTensorCapsule)),
         flags);
    buffer->obj = py::Ref::borrow(exporter).release();
    return 0;
  } catch (const Refusal& refusal) {
    PyErr_SetString(PyExc_BufferError, refusal.message.c_str());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  }
  return -1;
}

void release_buffer(PyObject* exporter, Py_buffer* buffer) {
  points::reach(points::Kind::deleter);
  if (buffer_ledger().release(buffer->internal)) return;
  // PyBuffer_Release is about to drop a reference that the consumer does not have.
  Py_IncRef(exporter);
  buffer_ledger().note_misuse(
      Violation{Kind::double_free, "deleter-twice",
                "a buffer was released twice, or with its `internal` field changed"}
          .shown_by(
              "expect('buffers that were released twice', BufferExporter.extra_releases, 0)"));
}

// The slots need a type from C. Its subclass gives each exporter attributes.
const py::Ref& exporter_type() {
  static const py::Ref& type = *new py::Ref([] {
    static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                                  {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
                                  {}};
    static PyType_Spec spec = {"tensorsan.Buffer", 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                               slots};
    return py::support("buffer_exporter_type")(py::Ref::own(PyType_FromSpec(&spec)));
  }());
  return type;
}

}  // namespace

std::string buffer_format_of(const NativeTensor& tensor) {
  const DType& dtype = *tensor.view.dtype;
  std::string_view code = dtype.buffer_format;
  if (code.empty() || dtype.encoding == Encoding::pointer)
    throw Refusal{"BufferError", "the buffer protocol has no such type"};
  if (!dtype.dlpack) return std::string(code);
  const std::string_view prefix = tensor.has("swapped-bytes")          ? ">"
                                  : tensor.has("little-endian-format") ? "<"
                                  : tensor.has("standard-format")      ? "="
                                  : tensor.has("native-format")        ? "@"
                                                                       : "";
  // A long has 4 bytes after a prefix that asks for standard sizes.
  const size_t long_size = prefix.empty() || prefix == "@" ? sizeof(long) : 4;
  if (tensor.has("long-format") && size_t(dtype.size) == long_size) {
    if (dtype.encoding == Encoding::signed_int) code = "l";
    if (dtype.encoding == Encoding::unsigned_int) code = "L";
  }
  return text("{}{}", prefix, code);
}

py::Ref buffer_exporter_of(const NativeTensor& tensor) {
  const points::Suspended ours;
  buffer_format_of(tensor);
  auto held = std::make_unique<NativeTensor>(with_layout_quirks(tensor));
  const py::Ref capsule =
      py::Ref::own(PyCapsule_New(held.release(), kTensorCapsule, [](PyObject* dying) {
        delete static_cast<NativeTensor*>(PyCapsule_GetPointer(dying, kTensorCapsule));
      }));
  return exporter_type()(capsule);
}

ExportLedger& buffer_ledger() {
  // Never destroyed: consumers may release from their exit handlers.
  static ExportLedger& ledger = *new ExportLedger;
  return ledger;
}

}  // namespace tensorsan
