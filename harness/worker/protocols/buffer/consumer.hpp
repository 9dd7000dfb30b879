#pragma once

#include <optional>

#include "worker/cpython/python.hpp"

namespace tensorsan {

// A buffer taken through the buffer protocol. It may be destroyed without the GIL.
class TakenBuffer {
 public:
  // Throws a Violation if the exporter grants the request without meeting it.
  TakenBuffer(const py::Ref& exporter, BufferRequest request);
  TakenBuffer(const TakenBuffer&) = delete;
  ~TakenBuffer();

  // Nothing for a format that we do not know. A request for plain bytes gives uint8.
  const std::optional<TensorView>& view() const { return view_; }

 private:
  Py_buffer buffer_{};
  std::optional<TensorView> view_;
};

}  // namespace tensorsan
