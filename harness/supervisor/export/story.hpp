#pragma once

#include <map>
#include <memory>
#include <set>

#include "core/messages/messages.hpp"
#include "core/program/descriptor.hpp"
#include "core/values/values.hpp"
#include "core/values/view_rules.hpp"
#include "supervisor/findings/finding.hpp"

namespace tensorsan::exporting {

// No script can be written. `reason` is a clause for the report.
struct Unsupported {
  std::string reason;
};

// What a handle names at one moment.
struct Value {
  int id = kNoHandle;
  Sort sort = Sort::none;
  std::string runtime = {};             // For a capsule or a keeper, that of the tensor in it.
  std::optional<TensorView> view = {};  // On the story's own memory.
  bool has_known_values = false;
  std::vector<std::string_view> quirks = {};
  std::string_view made_as = {};  // A keeper's `by`, or "hook" or "scope".

  std::string name() const { return "t" + std::to_string(id); }
  bool is_native() const { return sort == Sort::tensor && runtime == "native"; }
};

// One step, with what a script must know to spell and check it.
struct Scene {
  Step step;
  int index;
  bool is_refused;
  Value subject = {};  // Its first operand, beforehand.
  Value result = {};
  std::vector<Argument> arguments = {};   // Of a view, reduced to fit the tensor.
  std::optional<Contents> expected = {};  // Of the result, or else of the subject afterwards.
  // Of a `forge`: its memory, and the elements that are not zero, by their distance in bytes from
  // the first. The last element is the last of them.
  Footprint footprint = {};
  std::vector<std::pair<int64_t, Number>> marks = {};
};

// The steps that a library refuses, and those that the worker leaves out.
struct Setbacks {
  std::set<int> refused;
  std::set<int> skipped;
};

// A finding's steps up to its failure, played on a model. Scripts make up their own values.
class Story {
 public:
  // Throws Unsupported.
  Story(const Finding& told, const Hello& world, const Setbacks& setbacks);

  // The scene of the failure; null if it came after the last step.
  const Scene* climax() const;
  // The handle whose memory was found freed or changed, if the failure names one.
  const Value* victim() const;
  const Scene* find(std::string_view operation) const;
  // From this scene on, each thread has handles of its own, so they can all start at once.
  size_t start_of_race() const;

  const Finding& finding;
  const Hello& environment;
  std::vector<Scene> scenes;
  std::map<int, Value> values;
  std::set<int> survivors;  // The handles that no step drops.

 private:
  bool play(Scene& scene);
  bool derive(Scene& scene);
  void forge(Scene& scene);
  void change(Scene& scene);
  TensorView store(const Contents& contents);

  std::vector<std::unique_ptr<char[]>> memory_;
};

// Whether NumPy and Python's own numbers can hold the type.
inline bool is_plain(const DType& dtype) {
  return dtype.is_number() && !dtype.buffer_format.empty();
}

// A script's values count up to this, and start again.
inline constexpr int kValuePeriod = 100;

}  // namespace tensorsan::exporting
