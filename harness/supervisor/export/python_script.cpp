#include <algorithm>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/export/python_checks.hpp"
#include "supervisor/export/scripts.hpp"

namespace tensorsan::exporting {
namespace {

constexpr int kIndent = 4;

Lines block(const std::string& head, const Lines& body) {
  Lines lines = {head};
  append(lines, indented(body.empty() ? Lines{"pass"} : body, kIndent));
  return lines;
}

class ScriptWriter {
 public:
  ScriptWriter(const Story& story, bool careful)
      : story_(story), spell_(story, careful), check_(check_for(story, spell_)) {}

  Script write() const {
    Lines code = spell_.libraries();
    if (!code.empty()) code.emplace_back();
    append(code, setup());
    append(code, main());
    Script script = {Language::python,
                     heading(story_.finding, "#") + Helpers("script.py").before_python(code),
                     spell_.remarks()};
    if (is_race()) script.remarks.push_back(race_remark());
    return script;
  }

 private:
  bool is_race() const { return story_.finding.program.is_threaded(); }
  bool repeats() const { return is_race() || !check_.measure.empty(); }

  Lines setup() const {
    Lines lines;
    const std::string pool = contains(story_.finding.program.runtimes(), "pyarrow")
                                 ? R"(, ARROW_DEFAULT_MEMORY_POOL="system")"
                                 : "";
    if (check_.poisons) {
      lines = {"# Python's debug allocator, and a glibc that overwrites whatever is freed.",
               R"(tunables = "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0")",
               text(R"(restart_with(PYTHONMALLOC="debug", GLIBC_TUNABLES=tunables{}))", pool)};
    } else if (check_.measure == "heap_bytes") {
      lines = {text(R"(restart_with(PYTHONMALLOC="malloc"{}))", pool)};
    }
    const auto collects = [](const Scene& scene) { return scene.step.collect_at > 0; };
    if (std::ranges::any_of(story_.scenes, collects)) {
      lines.emplace_back("gc.set_threshold(1, 1, 1)  # Collect as often as possible.");
    } else if (story_.find("collect") != nullptr) {
      lines.emplace_back("gc.disable()");
    }
    if (is_race()) lines.emplace_back("sys.setswitchinterval(1e-6)");
    append(lines, check_.setup);
    return lines;
  }

  Lines main() const {
    Lines lines;
    Lines guarded = steps();
    if (repeats()) {
      lines = {"", ""};
      append(lines, block("def steps():", guarded));
      append(lines, {"", ""});
      guarded = repetition();
    }
    append(guarded, check_.ending);
    append(lines, block("try:", guarded));
    append(lines, block("except (BufferError, RuntimeError, TypeError, ValueError) as error:",
                        {R"(print("A step was refused, which is safe:", error))"}));
    return lines;
  }

  Lines repetition() const {
    if (!check_.measure.empty()) {
      const bool in_bytes = check_.measure == "heap_bytes";
      // No heap block is smaller, so less than that is the allocator's own doing.
      const std::string drift =
          text("drift(steps, {}{})", check_.measure, in_bytes ? ", least=16" : "");
      return {"steps()", in_bytes
                             ? text(R"(expect("bytes leaked each time", max({}, 0), 0))", drift)
                             : text(R"(expect("references gained each time", {}, 0))", drift)};
    }
    Lines round = {"steps()"};
    if (story_.finding.failure.kind == Kind::deadlock) append(round, check_.setup);
    Lines lines = block(text("for _ in range({}):", kRaces), round);
    lines.emplace_back("gc.collect()");
    return lines;
  }

  Lines steps() const {
    const size_t start = is_race() ? story_.start_of_race() : story_.scenes.size();
    Lines lines;
    std::map<Thread, std::vector<const Scene*>> threads;
    for (size_t at = 0; at < story_.scenes.size(); ++at) {
      const Scene& scene = story_.scenes[at];
      if (scene.step.body_of != kNoHandle) continue;
      if (at < start) {
        append(lines, checked(scene, false));
      } else {
        threads[scene.step.thread].push_back(&scene);
      }
    }
    Lines racers;
    for (const auto& [thread, scenes] : threads) {
      racers.push_back(text("on_{}", kThreadNames[int(thread)]));
      append(lines, function(racers.back() + "()", scenes));
    }
    if (!racers.empty()) lines.push_back("race(" + join(racers, ", ") + ")");
    if (!repeats()) append(lines, teardown());
    return lines;
  }

  // In the worker's order, as far as the failure.
  Lines teardown() const {
    const Value* victim = story_.victim();
    const bool has_checked =
        story_.climax() != nullptr && (!check_.after.empty() || !check_.exceptions.empty());
    const bool exits = story_.find("exit") != nullptr;
    if (has_checked && check_.ending.empty()) return {};
    Lines names;
    for (const int id : story_.survivors) {
      if (victim != nullptr && id >= victim->id) break;
      const Value& value = story_.values.at(id);
      if (!exits || value.is_native()) names.push_back(value.name());
    }
    Lines lines = story_.climax() == nullptr ? check_.before : Lines();
    if (!names.empty()) lines.push_back("del " + join(names, ", "));
    if (story_.find("forge") != nullptr) lines.emplace_back("memory = source = None");
    if (story_.find("probe") != nullptr) lines.emplace_back("source = imported = capsule = None");
    if (!exits) lines.emplace_back("gc.collect()");
    if (story_.climax() == nullptr) append(lines, check_.after);
    return lines;
  }

  Lines function(const std::string& head, const std::vector<const Scene*>& scenes) const {
    Lines made;
    Lines assigned;
    Lines body;
    for (const Scene* scene : scenes) {
      if (scene->step.result != kNoHandle) made.push_back(scene->result.name());
      if (scene->step.operation->effect == Effect::ends) assigned.push_back(scene->subject.name());
      append(body, checked(*scene, true));
    }
    std::erase_if(assigned, [&](const std::string& name) { return contains(made, name); });
    append(assigned, made);
    if (!assigned.empty()) {
      body.insert(body.begin(), (repeats() ? "nonlocal " : "global ") + join(assigned, ", "));
    }
    Lines lines = {""};
    if (!made.empty()) lines.insert(lines.begin(), join(made, " = ") + " = None");
    if (spell_.is_careful && head.ends_with("given)")) lines.emplace_back("@first_three_calls");
    append(lines, block("def " + head + ":", body));
    lines.emplace_back();
    return lines;
  }

  Lines callback(const Scene& scene) const {
    std::vector<const Scene*> body;
    for (const Scene& each : story_.scenes) {
      if (each.step.body_of == scene.step.result) body.push_back(&each);
    }
    return function(scene.result.name() + "(*given)", body);
  }

  Lines checked(const Scene& scene, bool in_function) const {
    const std::string_view name = scene.step.name();
    if (name == "callback") return callback(scene);
    const bool is_climax = &scene == story_.climax();
    // The script ends by itself.
    Lines step = name == "exit" ? Lines() : spell_.statements(scene, in_function);
    const bool may_raise = in_function && spell_.is_careful && name != "raise";
    if (is_climax && !check_.exceptions.empty()) {
      step = block("try:", step);
      append(step, block(text("except {} as error:", check_.exceptions),
                         {R"(expect("the exception", repr(error), None))"}));
    } else if (scene.is_refused || may_raise) {
      step = block("with contextlib.suppress(Exception):", step);
    }
    Lines lines = is_climax ? check_.before : Lines();
    append(lines, step);
    if (check_.notes.contains(scene.index)) append(lines, check_.notes.at(scene.index));
    if (is_climax) append(lines, check_.after);
    return lines;
  }

  const Story& story_;
  const PythonSpeller spell_;
  const Check check_;
};

}  // namespace

Script python_script(const Story& story, bool careful) {
  return ScriptWriter(story, careful).write();
}

}  // namespace tensorsan::exporting
