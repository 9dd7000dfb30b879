#pragma once

#include <memory>
#include <span>

#include "core/messages/violation.hpp"
#include "worker/memory/forgery.hpp"
#include "worker/protocols/dlpack/consumer.hpp"

// Our own exports: struct, shape and strides each in guarded memory, and every deleter call
// counted.
namespace tensorsan {

struct ExportOptions {
  bool versioned = true;
  bool copied = false;
  std::span<const std::string_view> quirks = {};
};

// `owner` is kept until the deleter runs.
ManagedTensor export_view(const TensorView& view, std::shared_ptr<const void> owner,
                          const ExportOptions& options);

// A Python object whose __dlpack__ gives the descriptor. Each export keeps the forgery alive.
py::Ref exporter_of(const std::shared_ptr<const Forgery>& forgery);

// A capsule that calls the deleter if it dies unused.
py::Ref make_capsule(ManagedTensor managed, bool foreign_name = false);

// The device that a "foreign-device" export claims: one that no tested library is likely to have.
inline constexpr DLDeviceType kForeignDevice = kDLHexagon;

namespace ledger {

// A deleter call that should not have happened, once.
std::optional<Violation> take_misuse();
// On this thread.
bool last_export_was_versioned();
// Exports whose deleter has yet to run.
size_t outstanding();
// Frees one export that had no deleter, which nobody could give back. False if there is none.
bool release_deleterless();

}  // namespace ledger
}  // namespace tensorsan
