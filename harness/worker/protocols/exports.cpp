#include "worker/protocols/exports.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "core/support/format.hpp"
#include "worker/cpython/python.hpp"
#include "worker/transcript/assertions.hpp"

namespace tensorsan {
namespace {

constexpr int64_t kArbitraryStride = 4000;

void require_live(Condition condition, uintptr_t address, std::string_view name) {
  if (condition == Condition::live) return;
  const bool freed = condition == Condition::freed;
  throw Violation{freed ? Kind::use_after_free : Kind::out_of_bounds, "descriptor-freed",
                  freed ? text("the {} was freed, though its consumer had not released it", name)
                        : text("the {} is shorter than the consumer must read", name),
                  address}
      .shown_by(assertion::kExportIntact);
}

}  // namespace

void* OwnExport::place(std::string_view bytes, const char* role) {
  char* placed = blocks_.emplace_back(bytes.size(), role).as<char>();
  std::ranges::copy(bytes, placed);
  return placed;
}

void* OwnExport::place_read_only(std::string_view bytes, const char* role) {
  void* placed = place(bytes, role);
  blocks_.back().make_read_only();
  return placed;
}

char* OwnExport::place_text(const std::string& text, const char* role) {
  return static_cast<char*>(place_read_only({text.c_str(), text.size() + 1}, role));
}

void* ExportLedger::add(std::unique_ptr<OwnExport> lent) {
  const std::scoped_lock locked(lock_);
  live_[++last_ticket_] = std::move(lent);
  return reinterpret_cast<void*>(last_ticket_);
}

bool ExportLedger::release(const void* ticket) {
  std::unique_ptr<OwnExport> released;  // Outlives the lock, since its tensor may call a library.
  const std::scoped_lock locked(lock_);
  if (auto entry = live_.extract(uintptr_t(ticket))) released = std::move(entry.mapped());
  return released != nullptr;
}

const OwnExport* ExportLedger::find(const void* ticket) const {
  const std::scoped_lock locked(lock_);
  const auto found = live_.find(uintptr_t(ticket));
  return found == live_.end() ? nullptr : found->second.get();
}

size_t ExportLedger::outstanding() const {
  const std::scoped_lock locked(lock_);
  return live_.size();
}

void ExportLedger::note_misuse(Violation violation) {
  const std::scoped_lock locked(lock_);
  if (!misuse_) misuse_ = std::move(violation);
}

std::optional<Violation> ExportLedger::take_misuse() {
  const std::scoped_lock locked(lock_);
  return std::exchange(misuse_, std::nullopt);
}

void WatchedParts::watch(const void* part, size_t size, std::string_view name) {
  static const DType& byte = *find_dtype("uint8");
  if (part == nullptr || size == 0) return;
  const Shadow& bytes =
      parts_.emplace_back(name, TensorView::compact(uintptr_t(part), byte, {int64_t(size)})).second;
  require_live(bytes.condition(), uintptr_t(part), name);
}

void WatchedParts::verify() const {
  for (const auto& [name, bytes] : parts_) {
    require_live(bytes.condition(), bytes.view().address, name);
    if (const auto address = bytes.first_change()) {
      throw Violation{Kind::protocol, "descriptor-changed",
                      text("the {} changed while a consumer held it", name), *address}
          .shown_by(assertion::kExportIntact);
    }
  }
}

void require_readable(const Span& span, std::string_view name) {
  require_live(Region(span).condition(), span.begin, name);
}

NativeTensor with_layout_quirks(const NativeTensor& tensor) {
  const DType& dtype = *tensor.view.dtype;
  const bool swaps = tensor.has("swapped-bytes");
  // Our formats give a byte order only for the types that DLPack has.
  if (swaps && (dtype.size == 1 || dtype.encoding == Encoding::complex || !dtype.dlpack))
    throw Refusal{"BufferError", "its bytes are not swapped"};
  NativeTensor changed = swaps ? NativeTensor::copy_of(tensor.view, tensor.view.shape) : tensor;
  TensorView& view = changed.view;
  changed.quirks = tensor.quirks;
  view.read_only = tensor.view.read_only;
  for (int64_t i = 0; swaps && i < view.count(); ++i) {
    char* element = reinterpret_cast<char*>(view.address) + i * dtype.size;
    std::reverse(element, element + dtype.size);
  }
  for (int axis = 0; tensor.has("odd-unit-strides") && axis < view.rank(); ++axis) {
    if (view.shape[axis] == 1 || view.count() == 0) view.strides[axis] = kArbitraryStride;
  }
  return changed;
}

std::optional<TensorView> locate_by_two(const std::function<NativeTensor()>& take) {
  try {
    const NativeTensor first = take();
    const NativeTensor second = take();
    if (first.view.count() == 0 || first.view == second.view) return first.view;
    return std::nullopt;
  } catch (const Refusal&) {
    return std::nullopt;
  } catch (const Violation&) {
    return std::nullopt;
  }
}

}  // namespace tensorsan
