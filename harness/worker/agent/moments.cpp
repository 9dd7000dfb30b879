#include "worker/agent/moments.hpp"

#include "core/support/format.hpp"
#include "worker/agent/agent.hpp"
#include "worker/agent/julia/julia.hpp"
#include "worker/memory/backtrace.hpp"

namespace tensorsan::hunt {

const std::string& Lines::innermost() const {
  static const auto& unknown = *new std::string("an unknown line");
  return empty() ? unknown : lines.front()->frame.source;
}

std::vector<Frame> Lines::frames() const {
  std::vector<Frame> all;
  for (const Line* line : lines) {
    if (line != nullptr) all.push_back(line->frame);
  }
  return all;
}

Lines current_lines() {
  ScriptStack stack;
  interpreter().read_stack(stack);
  return interpreter().name_lines(stack);
}

Moment Moment::now(size_t native_frames) {
  ScriptStack stack;
  // This may be inside malloc or free.
  (native_frames == kDeepest ? interpreter().read_stack : interpreter().read_stack_in_free)(stack);
  Moment moment = {interpreter().name_lines(stack)};
  if (native_frames == 0) return moment;
  std::array<uintptr_t, kDeepest> addresses;
  moment.native.assign(addresses.begin(),
                       addresses.begin() + unwind(std::span(addresses).first(native_frames)));
  julia::add_top_level_line(moment);
  return moment;
}

Moment Moment::in_script() { return julia::is_running() ? now() : Moment{current_lines()}; }

Place Moment::as_place(std::string what) const {
  Place place = {std::move(what), -1, lines.frames()};
  if (julia_file != nullptr)
    place.stack.push_back({"", 0, julia::kTopLevel, text("{}:{}", julia_file, julia_line)});
  for (const uintptr_t address : native) place.stack.push_back(frame_at(address));
  return place;
}

}  // namespace tensorsan::hunt
