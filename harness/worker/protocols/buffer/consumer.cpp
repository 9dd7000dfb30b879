#include "worker/protocols/buffer/consumer.hpp"

#include <algorithm>
#include "core/messages/violation.hpp"

#include "core/support/format.hpp"
#include "worker/transcript/transcript.hpp"

namespace tensorsan {
namespace {

struct Demand {
  int flags;
  char order = 0;  // The contiguity that it demands.
};

// In the order of BufferRequest.
constexpr Demand kDemands[] = {{PyBUF_FULL_RO},
                               {PyBUF_FULL},
                               {PyBUF_RECORDS_RO},
                               {PyBUF_ND | PyBUF_FORMAT, 'C'},
                               {PyBUF_SIMPLE, 'C'},
                               {PyBUF_C_CONTIGUOUS | PyBUF_FORMAT, 'C'},
                               {PyBUF_F_CONTIGUOUS | PyBUF_FORMAT, 'F'},
                               {PyBUF_ANY_CONTIGUOUS | PyBUF_FORMAT, 'A'}};
static_assert(std::size(kDemands) == kSpelling<BufferRequest>.words.size());

// Why no consumer could read the buffer, or null.
const char* flaw_in(const Py_buffer& buffer, int flags) {
  if (buffer.len < 0) return "a negative length";
  if (buffer.len > 0 && buffer.buf == nullptr) return "NULL data";
  if ((flags & PyBUF_ND) == 0) return nullptr;
  if (buffer.ndim < 0 || buffer.ndim > PyBUF_MAX_NDIM) return "an impossible ndim";
  if (buffer.ndim > 0 && buffer.shape == nullptr) return "a NULL shape";
  const auto is_negative = [](Py_ssize_t extent) { return extent < 0; };
  if (std::any_of(buffer.shape, buffer.shape + buffer.ndim, is_negative))
    return "a negative extent";
  return nullptr;
}

}  // namespace

TakenBuffer::TakenBuffer(const py::Ref& exporter, BufferRequest request) {
  const auto [flags, order] = kDemands[int(request)];
  const auto in_transcript =
      transcript::native("from_buffer", exporter, int64_t{flags}, int64_t{order});
  if (PyObject_GetBuffer(exporter.get(), &buffer_, flags) != 0) py::Ref::own(nullptr);
  if (const char* flaw = flaw_in(buffer_, flags)) {
    PyBuffer_Release(&buffer_);
    throw Violation{
        Kind::protocol, "bad-buffer",
        text("asked for a `{}` buffer, the exporter gave one with {}", word_of(request), flaw)};
  }
  if (((flags & PyBUF_WRITABLE) != 0 && buffer_.readonly != 0) ||
      (order != 0 && PyBuffer_IsContiguous(&buffer_, order) == 0)) {
    PyBuffer_Release(&buffer_);
    throw Violation{
        Kind::protocol, "buffer-request-ignored",
        text("asked for a `{}` buffer, the exporter gave another kind instead of raising",
             word_of(request))};
  }
  const bool plain = flags == PyBUF_SIMPLE;
  const DType* dtype = plain || buffer_.format == nullptr
                           ? find_dtype("uint8")
                           : find_buffer_dtype(buffer_.format, int(buffer_.itemsize));
  if (dtype == nullptr || buffer_.suboffsets != nullptr) return;
  const Shape shape =
      plain ? Shape{buffer_.len} : Shape(buffer_.shape, buffer_.shape + buffer_.ndim);
  view_ = TensorView::compact(uintptr_t(buffer_.buf), *dtype, shape);
  if (!plain && buffer_.strides != nullptr) {
    view_->strides.assign(buffer_.strides, buffer_.strides + buffer_.ndim);
  }
  view_->read_only = buffer_.readonly != 0;
}

TakenBuffer::~TakenBuffer() {
  if (!py::is_running()) return;
  const py::Gil gil;
  PyBuffer_Release(&buffer_);
}

}  // namespace tensorsan
