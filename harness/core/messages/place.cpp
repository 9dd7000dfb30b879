#include <algorithm>
#include <utility>

#include "core/messages/failure.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

// Reports, journals and logs store a role as these words, so they can never change.
constexpr std::array<std::string_view, 5> kRoleWords = {"", "made", "freed", "used",
                                                        "still held by "};

}  // namespace

Place::Place(Role its_role, int at, std::vector<Frame> frames)
    : what(kRoleWords[int(its_role)]), step(at), stack(std::move(frames)), role(its_role) {}

Place::Place(std::string words, int at, std::vector<Frame> frames)
    : what(std::move(words)), step(at), stack(std::move(frames)) {
  if (const auto* found = std::ranges::find(kRoleWords, what); found != kRoleWords.end()) {
    role = Role(found - kRoleWords.begin());
  }
  const std::string_view held_by = kRoleWords[int(Role::holder)];
  if (!what.starts_with(held_by)) return;
  role = Role::holder;
  const std::string_view name = std::string_view(what).substr(held_by.size());
  if (name.starts_with('t')) holder = parse_number<int>(name.substr(1)).value_or(-1);
}

Place Place::held_by(int handle) {
  Place place(Role::holder);
  place.what += text("t{}", handle);
  place.holder = handle;
  return place;
}

}  // namespace tensorsan
