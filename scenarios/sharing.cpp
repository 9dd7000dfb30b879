#include "scenarios/generators.hpp"

namespace tensorsan::generators {
namespace {

void share_by(Draft& draft, const DraftHandle& source, Via via, const RuntimeInfo& target) {
  draft.add(Op::share, {source}, target).set(via);
  draft.draw_arguments();
}

std::optional<DraftHandle> pick_offering(Draft& draft, std::string_view offer) {
  return draft.pick(Sort::tensor, [&](const DraftHandle& handle) {
    return handle.runtime->offers.contains(offer);
  });
}

void import_somewhere(Draft& draft, const DraftHandle& capsule) {
  if (const RuntimeInfo* target = draft.pick_runtime_that_can("from_dlpack")) {
    draft.add(Op::import_capsule, {capsule}, *target);
  }
}

}  // namespace

void share(Draft& draft) {
  const auto source = draft.pick(Sort::tensor);
  if (!source) return;
  std::vector<std::pair<const Route*, const RuntimeInfo*>> ways;
  ways.reserve(all_routes().size() * draft.runtimes().size());
  for (const Route& route : all_routes()) {
    if (!source->runtime->offers.contains(route.offer)) continue;
    for (const RuntimeInfo* target : draft.runtimes()) {
      if (target->can(route.entry)) ways.emplace_back(&route, target);
    }
  }
  if (ways.empty()) return;
  const auto [route, target] = draft.random.pick(ways);
  share_by(draft, *source, route->via, *target);
}

// Capsules end up consumed once, twice or never.
void capsule(Draft& draft) {
  if (const auto held = draft.pick(Sort::capsule); held && draft.random.one_in(3)) {
    return import_somewhere(draft, *held);
  }
  const auto source = pick_offering(draft, "dlpack");
  if (!source) return;
  draft.add_random(Op::export_capsule, {*source});
  if (draft.random.one_in(2)) import_somewhere(draft, DraftHandle(draft.made()));
}

void crafted_share(Draft& draft) {
  const auto source = draft.pick_tensor_that_can("craft");
  const RuntimeInfo* target = draft.pick_runtime_that_can("from_dlpack");
  if (!source || target == nullptr) return;
  draft.add_random(Op::craft, {*source});
  const DraftHandle crafted = draft.made();
  share_by(draft, crafted, Via::dlpack, *target);
  // Dropped at once: a tensor that nobody can read would waste the steps that pick it.
  draft.add(Op::drop, {crafted});
}

// Counts wrap and lists of exports break only once there are more than a program usually holds.
void export_many_times(Draft& draft) {
  Random& random = draft.random;
  const auto source = draft.pick(Sort::tensor, [](const DraftHandle& handle) {
    return handle.runtime->offers.contains("dlpack") && !handle.runtime->library.empty();
  });
  if (!source) return;
  const int64_t most = random.one_in(10) ? 400 : random.pick({6, 12, 24, 80});
  const bool as_capsules = random.one_in(2);
  std::vector<DraftHandle> holders = {*source};
  for (int64_t left = random.between(most / 2, most); left > 0; --left) {
    if (as_capsules) {
      draft.add(Op::export_capsule, {*source}).set("version", random.one_in(4));
    } else if (const RuntimeInfo* target = draft.pick_runtime_that_can("from_dlpack")) {
      draft.add(Op::share, {*source}, *target);
    } else {
      return;
    }
    holders.push_back(draft.made());
  }
  while (!holders.empty()) {
    std::swap(holders[random.below(holders.size())], holders.back());
    draft.add(Op::drop, {holders.back()});
    holders.pop_back();
  }
}

void fail_allocations_of_one_exchange(Draft& draft) {
  std::vector<Step*> exchanges;
  for (Step& step : draft.program.steps) {
    const bool by_dlpack = step.is(Op::share) && step.get<Via>() == Via::dlpack;
    if (by_dlpack || step.is(Op::export_capsule)) exchanges.push_back(&step);
  }
  if (!exchanges.empty()) draft.random.pick(exchanges)->fail_allocation = kEveryAllocation;
}

}  // namespace tensorsan::generators
