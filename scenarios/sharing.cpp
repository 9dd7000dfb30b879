#include "core/program/quirk.hpp"
#include "scenarios/moves.hpp"

namespace tensorsan::moves {
namespace {

void pick_dlpack_options(Random& random, Step& step, bool chooses_version) {
  if (random.one_in(4)) step.set("copy", random.between(1, 2));
  if (chooses_version && random.one_in(2)) step.set("version", random.pick({1, 1, 2, 3}));
}

void share_by(Draft& draft, const DraftHandle& source, const Route& route,
              const RuntimeInfo& target) {
  Random& random = draft.random;
  Step& step = draft.add("share", {source}).set("via", route.name);
  step.runtime = target.name;
  draft.made().runtime = &target;
  if (route.name == "dlpack") pick_dlpack_options(random, step, target.can("choose_version"));
  if (route.name == "buffer" && target.can("choose_request")) step.set("request", random.below(8));
  if (route.name == "frombuffer") {
    draft.made().dtype = &draft.pick_dtype(target);
    step.set("dtype", draft.made().dtype->name);
    if (random.one_in(2)) step.set("offset", random.between(1, 16));
  }
}

std::optional<DraftHandle> pick_offering(Draft& draft, std::string_view offer) {
  return draft.pick(Sort::tensor, [&](const DraftHandle& handle) {
    return handle.runtime->offers.contains(offer);
  });
}

void export_from(Draft& draft, const DraftHandle& source) {
  Step& step = draft.add("export", {source}).set("name_device", draft.random.one_in(4));
  pick_dlpack_options(draft.random, step, true);
}

void import_somewhere(Draft& draft, const DraftHandle& capsule) {
  if (const RuntimeInfo* target = draft.pick_runtime_that_can("from_dlpack")) {
    draft.add("import", {capsule}).runtime = target->name;
    draft.made().runtime = target;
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
  share_by(draft, *source, *route, *target);
}

// Capsules end up consumed once, twice or never.
void capsule(Draft& draft) {
  if (const auto held = draft.pick(Sort::capsule); held && draft.random.one_in(3)) {
    return import_somewhere(draft, *held);
  }
  const auto source = pick_offering(draft, "dlpack");
  if (!source) return;
  export_from(draft, *source);
  if (draft.random.one_in(2)) import_somewhere(draft, DraftHandle(draft.made()));
}

void crafted_share(Draft& draft) {
  const auto source = draft.pick_tensor_that_can("craft");
  const RuntimeInfo* target = draft.pick_runtime_that_can("from_dlpack");
  if (!source || target == nullptr) return;
  draft.add("craft", {*source}).set("quirk", draft.random.pick(all_quirks()).name);
  const DraftHandle crafted = draft.made();
  share_by(draft, crafted, all_routes().front(), *target);
  // Retired at once: a tensor that nobody can read would waste the steps that pick it.
  draft.add("drop", {crafted});
}

// Counts wrap and lists of exports break only once there are more than a program usually holds.
void gather_crowd(Draft& draft) {
  Random& random = draft.random;
  const auto source = draft.pick(Sort::tensor, [](const DraftHandle& handle) {
    return handle.runtime->offers.contains("dlpack") && !handle.runtime->library.empty();
  });
  if (!source) return;
  const int64_t most = random.one_in(10) ? 400 : random.pick({6, 12, 24, 80});
  const bool as_capsules = random.one_in(2);
  std::vector<DraftHandle> crowd = {*source};
  for (int64_t left = random.between(most / 2, most); left > 0; --left) {
    if (as_capsules) {
      draft.add("export", {*source}).set("version", random.one_in(4));
    } else if (const RuntimeInfo* target = draft.pick_runtime_that_can("from_dlpack")) {
      draft.add("share", {*source}).runtime = target->name;
    } else {
      return;
    }
    crowd.push_back(draft.made());
  }
  while (!crowd.empty()) {
    std::swap(crowd[random.below(crowd.size())], crowd.back());
    draft.add("drop", {crowd.back()});
    crowd.pop_back();
  }
}

void starve_one_exchange(Draft& draft) {
  std::vector<Step*> exchanges;
  for (Step& step : draft.program.steps) {
    const bool by_dlpack = step.name() == "share" && step.word("via") == "dlpack";
    if (by_dlpack || step.name() == "export") exchanges.push_back(&step);
  }
  if (!exchanges.empty()) draft.random.pick(exchanges)->fail_allocation = kEveryAllocation;
}

}  // namespace tensorsan::moves
