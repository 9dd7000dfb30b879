#pragma once

#include "worker/agent/agent.hpp"

// The lines at which memory is shared, and how much of what each has shared is still allocated.
namespace tensorsan::hunt {

struct Site {
  Moment moment;
  uint64_t exchanges = 0;
  size_t live_blocks = 0;
  size_t live_bytes = 0;
  size_t noted_blocks = 0;

  Place as_place(std::string what) const { return moment.as_place(std::move(what)); }
};

// Counts an exchange. A site lasts as long as the process.
Site* exchange_at(Moment moment = Moment::in_script());

namespace growth {

// `data`, if given, is the tensor that the block describes.
void on_share(Site* site, Span block, uintptr_t data = 0);
void on_free(uintptr_t block);

// Whether a site has so much left that `judge` will need to know what the script still refers to.
bool is_suspected();
void set_referenced(std::span<const uintptr_t> addresses);

// After the interpreter has ended, what is left and was not referenced has leaked.
void judge();

}  // namespace growth
}  // namespace tensorsan::hunt
