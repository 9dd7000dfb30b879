#include "worker/protocols/protocol.hpp"

#include "worker/protocols/buffer/consumer.hpp"

namespace tensorsan {
namespace {

// Python's buffer protocol (PEP 3118).
class Buffer : public Protocol {
 public:
  Via via() const override { return Via::buffer; }

  NativeTensor consume(const py::Ref& producer, const Step& step) const override {
    const auto storage = std::make_shared<StorageOf<TakenBuffer>>(std::in_place, producer,
                                                                  step.get<BufferRequest>());
    const auto& view = storage->owner.view();
    if (!view) throw Refusal{"BufferError", "unknown format, or suboffsets"};
    return {storage, *view};
  }

  std::optional<TensorView> locate(Object& tensor) const override {
    return TakenBuffer(tensor.exporter("buffer"), BufferRequest::full).view();
  }
};

}  // namespace

const Protocol& buffer_protocol() {
  // Never destroyed: steps also run from exit handlers.
  static const Protocol& protocol = *new Buffer;
  return protocol;
}

}  // namespace tensorsan
