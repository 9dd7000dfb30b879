#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/values/tensor_view.hpp"

namespace tensorsan {

enum class Condition { live, freed, out_of_bounds };

// A stretch of memory that should stay allocated. Asking never reads it.
class Region {
 public:
  explicit Region(const Span& span);
  Condition condition() const;
  const Span& span() const { return span_; }

 private:
  enum class Home { guarded, guarded_heap, heap, mapping };

  Span span_;
  Span block_;
  Home home_ = Home::mapping;
  int watch_ = -1;
};

// A copy of the bytes that a live tensor spans, or of its elements alone if they lie far apart.
// Only a step that writes may change them.
class Shadow {
 public:
  explicit Shadow(const TensorView& view);

  const TensorView& view() const { return view_; }
  Condition condition() const { return region_.condition(); }

  // These three read the memory, so they need it live.
  std::optional<uintptr_t> first_change() const;
  void accept_write(const std::vector<uintptr_t>& elements, int size);
  void accept_everything();

 private:
  TensorView view_;
  Region region_;
  std::vector<uintptr_t> scattered_;  // The elements, if they lie far apart.
  std::string bytes_;
};

}  // namespace tensorsan
