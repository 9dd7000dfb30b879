#include "worker/protocols/protocol.hpp"

#include "core/support/format.hpp"

namespace tensorsan {

py::Ref Protocol::produce(const NativeTensor&) const {
  throw Refusal{"BufferError", text("the native runtime does not export through {}", name())};
}

std::span<const Protocol* const> all_protocols() {
  static const Protocol* const protocols[] = {&dlpack_protocol(), &buffer_protocol()};
  return protocols;
}

const Protocol* find_protocol(std::string_view offer) {
  for (const Protocol* protocol : all_protocols()) {
    if (protocol->name() == offer) return protocol;
  }
  return nullptr;
}

size_t unreleased_exports() {
  size_t count = 0;
  for (const Protocol* protocol : all_protocols()) count += protocol->unreleased();
  return count;
}

}  // namespace tensorsan
