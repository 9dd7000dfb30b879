#pragma once

#include <optional>

#include "worker/cpython/python.hpp"

namespace tensorsan {

// A buffer taken through the buffer protocol. It may be destroyed without the GIL.
class TakenBuffer {
 public:
  // `request` is a word of the `share` step. Throws a Violation if the exporter ignores it.
  TakenBuffer(const py::Ref& exporter, std::string_view request);
  TakenBuffer(const TakenBuffer&) = delete;
  ~TakenBuffer();

  // Nothing for a format that we do not know. A request for plain bytes gives uint8.
  const std::optional<TensorView>& view() const { return view_; }

 private:
  Py_buffer buffer_{};
  std::optional<TensorView> view_;
};

}  // namespace tensorsan
