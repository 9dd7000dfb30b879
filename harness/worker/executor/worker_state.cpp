#include "worker/executor/worker_state.hpp"

#include <algorithm>

#include "core/support/format.hpp"

namespace tensorsan {

Runtime* WorkerState::find_runtime(std::string_view name) const {
  for (const auto& runtime : runtimes) {
    if (runtime->info.name == name) return runtime.get();
  }
  return nullptr;
}

Collector* WorkerState::collector() const {
  for (const auto& runtime : runtimes) {
    if (Collector* found = runtime->collector()) return found;
  }
  return nullptr;
}

WorkerState::Action& WorkerState::action_of(const Runtime& runtime, std::string_view action,
                                            std::string_view route) {
  const auto [entry, is_new] = actions_[&runtime][action].try_emplace(route);
  if (is_new) {
    const std::string name = route.empty() ? std::string(action) : text("{}.{}", action, route);
    if (!runtime.info.library.empty()) entry->second.site = runtime.info.library + ":" + name;
    entry->second.label = runtime.info.name + ":" + name;
    all_actions_.push_back(&entry->second);
  }
  return entry->second;
}

std::string_view WorkerState::site(const Runtime& runtime, std::string_view action,
                                   std::string_view route) {
  return action_of(runtime, action, route).site;
}

std::string_view WorkerState::trait(std::string_view prefix, std::string_view word) {
  return lasting(text("{}-{}", prefix, word));
}

std::string_view WorkerState::lasting(const std::string& word) {
  return *words_.insert(word).first;
}

Tally& WorkerState::tally(const Runtime& runtime, std::string_view action, std::string_view route) {
  return action_of(runtime, action, route).tally;
}

void WorkerState::note(std::string_view topic, const Runtime& runtime,
                       const std::string& sentence) {
  if (runtime.info.library.empty() || !noted_.emplace(topic, &runtime).second) return;
  outcome.notes[text("{}:{}", runtime.info.library, topic)] = sentence;
}

void WorkerState::watch_type_of(PyObject* object) {
  constexpr size_t kMostWatched = 64;
  py::Ref type = py::Ref::own(PyObject_Type(object));
  if (long_lived.size() < kMostWatched &&
      std::ranges::find(long_lived, type.get(), &py::Ref::get) == long_lived.end()) {
    long_lived.push_back(std::move(type));
  }
}

void WorkerState::report() {
  for (Action* action : all_actions_) {
    if (action->tally.worked + action->tally.refused == 0) continue;
    outcome.tallies[action->label] = std::exchange(action->tally, {});
  }
  for (const auto& [key, tally] : std::exchange(products, {})) {
    outcome.tallies[text("{}:{}", key.first, key.second)] = tally;
  }
  supervisor.send(encode(std::exchange(outcome, {})));
}

}  // namespace tensorsan
