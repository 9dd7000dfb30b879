#include "supervisor/export/python_speller.hpp"

#include <algorithm>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/export/python_phrases.hpp"
#include "supervisor/processes/installation.hpp"

namespace tensorsan::exporting {
namespace {

std::string_view release_for(const Story& story, bool careful) {
  if (story.find("exit") != nullptr) return "call_deleter_after_python_ends";
  for (const Scene& scene : story.scenes) {
    if (scene.step.name() != "drop" || !scene.subject.is_native()) continue;
    if (scene.step.word("how") == "thread") return "call_deleter_on_c_thread";
    if (scene.step.word("how") == "nogil" || scene.step.thread != Thread::main) {
      return "call_deleter_without_gil";
    }
  }
  const std::string& check = story.finding.failure.signature.check;
  return careful || check.find("descriptor") != check.npos || check == "struct-freed"
             ? "call_deleter"
             : "";
}

bool has_foreign_type(const Value& value) {
  return value.is_native() && value.view && value.view->dtype->dlpack &&
         !is_plain(*value.view->dtype);
}

bool is_edited(const Value& value) {
  return value.is_native() && (!value.quirks.empty() || has_foreign_type(value));
}

std::string bare(const Value& value) { return value.name() + (is_edited(value) ? ".source" : ""); }

}  // namespace

PythonSpeller::PythonSpeller(const Story& story, bool careful)
    : is_careful(careful), story_(story), release_(release_for(story, careful)) {}

std::string PythonSpeller::dialect(const Value& value) const {
  const std::string& runtime = value.runtime;
  const auto spec = story_.environment.loaded.find(runtime);
  const bool is_named = spec != story_.environment.loaded.end();
  if (is_named && spec->second.ends_with(".py")) return "adapter";
  if (runtime == "native" || runtime == "pybind11" || runtime.empty()) return "numpy";
  if (runtime == "libtorch") return "torch";
  if (runtime == "jax.numpy") return "jax";
  if (find_phrase(runtime, "create") || runtime == "memoryview") return runtime;
  if (is_named && spec->second == runtime && runtime != "julia") return "module";
  throw Unsupported{text("the runtime {} has no spelling in a standalone script", runtime)};
}

std::string PythonSpeller::module(const Value& value) const {
  const std::string spoken = dialect(value);
  if (spoken == "adapter") return "adapter_" + join(split(value.runtime, "."), "_");
  if (spoken == "module") return value.runtime;
  return spoken == "numpy" ? "np" : spoken == "jax" ? "jnp" : spoken;
}

std::string PythonSpeller::face(const Value& value, std::string_view offer) const {
  const auto& runtimes = story_.environment.runtimes;
  const auto info = std::ranges::find(runtimes, value.runtime, &RuntimeInfo::name);
  if (dialect(value) != "adapter" || !info->can("expose")) return value.name();
  return text("{}.expose({}, {})", module(value), value.name(), literal(offer));
}

std::string PythonSpeller::as_array(const Value& value) const {
  if (value.sort == Sort::capsule) return text("np.asarray(Reader({}))", value.name());
  const std::string spoken = dialect(value);
  if (spoken == "numpy" || spoken == "torch") return bare(value);
  if (contains(kBuiltInRuntimes, spoken)) return text("np.asarray(memoryview({}))", value.name());
  if (!is_careful) return text("np.from_dlpack({})", face(value));
  return text("consume({}.__dlpack__(max_version=(1, 3)), call_deleter)", face(value));
}

std::string PythonSpeller::elements(const Value& value) const {
  return as_array(value) + ".tolist()";
}

std::string PythonSpeller::address(const Value& value) const {
  const bool in_torch = value.sort == Sort::tensor && dialect(value) == "torch";
  return as_array(value) + (in_torch ? ".data_ptr()" : ".ctypes.data");
}

// Empty for PyTorch, whose tensors always are.
std::string PythonSpeller::is_writable(const Value& value) const {
  const bool in_torch = value.sort == Sort::tensor && dialect(value) == "torch";
  return in_torch ? "" : as_array(value) + ".flags.writeable";
}

std::string PythonSpeller::descriptor(const Value& value) const {
  if (value.sort == Sort::capsule) return text("managed_in({})", value.name());
  if (value.is_native()) return bare(value) + ".base.managed";
  return text("managed_in(capsule := {}.__dlpack__(max_version=(1, 3)))", face(value));
}

std::string PythonSpeller::imported(const Value& into, const std::string& source,
                                    const Step& step) const {
  return filled(*find_phrase(dialect(into), "share.dlpack"), {{"m", module(into)},
                                                              {"x", source},
                                                              {"copied", copy_keyword(step)},
                                                              {"tristate", tristate(step)}});
}

std::string PythonSpeller::type_of(const Value& value) const {
  const DType& dtype = *value.view->dtype;
  if (has_foreign_type(value)) return text("np.uint{}", 8 * dtype.size);
  return python_dtype(dialect(value), module(value), dtype);
}

Names PythonSpeller::names_for(const Scene& scene, const Value& actor) const {
  const Step& step = scene.step;
  Names names = {{"x", bare(scene.subject)},   {"r", scene.result.name()},
                 {"m", module(actor)},         {"operation", std::string(step.name())},
                 {"tristate", tristate(step)}, {"arguments", ""}};
  for (const Parameter& parameter : step.operation->parameters) {
    names[parameter.name] = parameter.words.empty() ? std::to_string(step.number(parameter.name))
                                                    : std::string(step.word(parameter.name));
  }
  names["copied"] = copy_keyword(step);
  names["retains"] = names["retain"] == "yes" ? "True" : "False";
  if (step.name() == "share") {
    names["x"] = face(scene.subject, all_routes()[step.number("via")].offer);
  } else if (step.name() == "write" && scene.subject.view) {
    const TensorView& view = *scene.subject.view;
    names["value"] = text("{}", small_value(*view.dtype, step.number("value")).real());
    names["last"] = view.rank() == 0 ? "()" : listed(Shape(view.rank(), -1));
  }
  if (scene.result.view) {
    names["dtype"] = type_of(scene.result);
    add_tensor_names(scene, names);
  }
  if (contains(step.operation->operands, Sort::callback)) {
    add_callback_names(step, story_.finding.failure.signature.check == "hook-refcount", names);
  }
  return names;
}

// The operation, and the word that chooses among its phrases.
std::string PythonSpeller::key_for(const Scene& scene, const Value& actor) const {
  const Step& step = scene.step;
  const std::string name(step.name());
  const std::string spoken = dialect(actor);
  if (actor.runtime == "libtorch" && name == "read") return "read.widened";
  Lines keys;
  if (name == "create" && spoken != "adapter") {
    if (step.dtype().name.starts_with('q')) return "create.quantized";
    if (!step.dtype().is_number() || has_foreign_type(actor)) return "create.blank";
  }
  for (const char* chooser :
       {"via", "as", "to", "kernel", "how", "walk", "by", "function", "device", "kind"}) {
    const int at = step.operation->find(chooser);
    if (at >= 0 && !step.operation->parameters[at].words.empty()) {
      keys.push_back(text("{}.{}", name, step.word(chooser)));
    }
  }
  // How the native runtime lets go is the consumer's business.
  if (name == "drop" && actor.is_native() && step.word("how") != "raising") keys.clear();
  if (!scene.subject.made_as.empty()) keys.push_back(text("{}.{}", name, scene.subject.made_as));
  keys.push_back(name);
  const bool is_method = !scene.arguments.empty() || step.operation->parameters.empty();
  if (spoken == "adapter" && is_method && step.name() != "cycle" && step.name() != "tag") {
    return "other";
  }
  for (const std::string& key : keys) {
    if (find_phrase(spoken, key)) return key;
  }
  throw Unsupported{text("the step `{}` has no spelling in a standalone script", name)};
}

std::string PythonSpeller::exported(const Value& source, const Step& step) const {
  static const std::map<std::string_view, std::string_view> versions = {
      {"current", "1, 3"}, {"1.0", "1, 0"}, {"future", "2, 0"}};
  Lines keywords;
  if (const auto version = versions.find(step.word("version")); version != versions.end()) {
    keywords.push_back(text("max_version=({})", version->second));
  }
  if (step.name() == "export" && step.is_on("name_device"))
    keywords.emplace_back("dl_device=(1, 0)");
  if (tristate(step) != "None") keywords.push_back("copy=" + tristate(step));
  return text("{}.__dlpack__({})", face(source), join(keywords, ", "));
}

std::string PythonSpeller::consumed(const std::string& capsule) const {
  if (release_.empty()) return text("np.from_dlpack(Lender({}))", capsule);
  return text("consume({}, {})", capsule, release_);
}

// The steps that deal in capsules.
std::optional<std::string> PythonSpeller::exchange(const Scene& scene) const {
  const Step& step = scene.step;
  const Value& source = scene.subject;
  if (step.name() == "export") return exported(source, step);
  if (step.name() == "forge") {
    const bool is_raw = scene.result.is_native() && !release_.empty();
    return is_raw ? consumed("source.__dlpack__(max_version=(1, 3))")
                  : imported(scene.result, "source", step);
  }
  if (step.name() == "import") {
    if (scene.result.is_native()) return consumed(source.name());
    const bool takes_capsules = dialect(scene.result) == "torch";
    return imported(scene.result, takes_capsules ? source.name() : "Lender(" + source.name() + ")",
                    step);
  }
  if (step.name() != "share" || step.word("via") != "dlpack" || !scene.result.is_native()) {
    return std::nullopt;
  }
  if (release_.empty() && step.word("version") == "current") return std::nullopt;
  return consumed(exported(source, step));
}

std::string PythonSpeller::as_native(const Scene& scene, std::string array) const {
  const Step& step = scene.step;
  if (step.name() == "create") {
    if (is_careful || step.number("offset") != 0) {
      array =
          text("guarded({}, {}, {})", array, step.number("offset"), literal(step.word("guard")));
    }
    if (step.is_on("readonly")) array = "read_only(" + array + ")";
  }
  if (!is_edited(scene.result)) return array;
  std::string producer = "Edited";
  if (const auto type = scene.result.view->dtype->dlpack; has_foreign_type(scene.result)) {
    array += text(", as_type({}, {}, {})", type->code, type->bits, type->lanes);
  }
  // A quirk is a function that edits an export, or a class of producer.
  for (const std::string_view quirk : scene.result.quirks) {
    const std::string function = join(split(quirk, "-"), "_");
    std::string type;
    for (const std::string_view word : split(quirk, "-")) {
      type += text("{}{}", char(std::toupper(word[0])), word.substr(1));
    }
    if (helpers_.defines(function)) {
      array += ", " + function;
    } else if (helpers_.defines(type)) {
      producer = type;
    } else {
      throw Unsupported{text("the quirk {} has no spelling in a standalone script", quirk)};
    }
  }
  return text("{}({})", producer, array);
}

Lines PythonSpeller::statements(const Scene& scene, bool in_function) const {
  const Step& step = scene.step;
  if (step.name() == "probe") return probe(scene);
  const Value& actor = step.runtime.empty() ? scene.subject : scene.result;
  const std::string subject = scene.subject.name();
  std::optional<std::string> code = exchange(scene);
  bool is_expression = step.result != kNoHandle;
  if (!code) {
    const std::string_view pattern = *find_phrase(dialect(actor), key_for(scene, actor));
    Names names = names_for(scene, actor);
    names["release"] = in_function ? subject + " = None" : "del " + subject;
    is_expression = is_expression && pattern.find("$r ") == pattern.npos;
    code = filled(pattern, names);
  }
  Lines lines = step.name() == "forge" ? forgery(scene) : Lines();
  if (step.fail_allocation != 0 && is_expression) {
    const bool only_exports = step.name() == "share" && scene.result.is_native();
    lines.push_back(
        text("starve(lambda: {})", only_exports ? exported(scene.subject, step) : *code));
  }
  if (scene.result.is_native()) code = as_native(scene, *code);
  if (is_expression) code = scene.result.name() + " = " + *code;
  append(lines, lines_of(*code));
  // The oracles see such a tensor by exporting it, and the fault may lie in that.
  const bool is_opaque = contains(words_of("module adapter jax pyarrow"), dialect(actor));
  if (is_careful && is_opaque && scene.result.sort == Sort::tensor) {
    append(lines, {"with contextlib.suppress(Exception):", "    " + as_array(scene.result)});
  }
  return lines;
}

}  // namespace tensorsan::exporting
