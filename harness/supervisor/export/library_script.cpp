// Writes the steps on a C library as a C++ program.
#include <algorithm>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/export/scripts.hpp"

namespace tensorsan::exporting {
namespace {

constexpr int kIndent = 2;

bool is_c_library(const Story& story, const std::string& runtime) {
  const auto& runtimes = story.environment.runtimes;
  const auto info = std::ranges::find(runtimes, runtime, &RuntimeInfo::name);
  return info != runtimes.end() && info->can("plugin");
}

std::string c_type(const DType& dtype) {
  if (dtype.name == "float32" || dtype.name == "float64")
    return dtype.size == 4 ? "float" : "double";
  if (dtype.name == "bool") return "bool";
  if (dtype.encoding == Encoding::signed_int || dtype.encoding == Encoding::unsigned_int) {
    return text("{}_t", dtype.name);
  }
  throw Unsupported{text("C++ has no plain type for {}", dtype.name)};
}

std::string vector_of(const DType& dtype, const std::vector<Number>& values) {
  Lines numbers;
  for (const Number value : values) numbers.push_back(text("{}", value.real()));
  return text("std::vector<{}>{{{}}}", c_type(dtype), join(numbers, ", "));
}

std::string layout_of(DLPackType type, const Shape& shape, const Shape& strides) {
  return text("{{{}, {}, {}}}, {{{}}}, {{{}}}", type.code, type.bits, type.lanes, listed(shape),
              listed(strides));
}

// Statements on the export `m`.
std::string_view edit_for(std::string_view quirk) {
  static const std::map<std::string_view, std::string_view> edits = {
      {"byte-offset",
       "m.dl_tensor.data = (char*)m.dl_tensor.data - 256, m.dl_tensor.byte_offset = 256;"},
      {"null-strides", "m.dl_tensor.strides = nullptr, m.version.minor = 0;"},
      {"null-shape", "m.dl_tensor.shape = m.dl_tensor.strides = nullptr;"},
      {"null-data", "m.dl_tensor.data = nullptr;"},
      {"null-deleter", "m.deleter = nullptr;"},
      {"null-context", "m.manager_ctx = nullptr;"},
      {"newer-minor", "m.version.minor += 50;"},
      {"unknown-flags", "m.flags |= 1ULL << 40;"},
      {"copied", "m.flags |= DLPACK_FLAG_BITMASK_IS_COPIED;"},
      {"odd-unit-strides",
       "for (int i = 0; i < m.dl_tensor.ndim; ++i) if (m.dl_tensor.shape[i] < 2) "
       "m.dl_tensor.strides[i] = 1000;"},
      {"newer-major", "m.version = {2, 0}, m.dl_tensor.shape = m.dl_tensor.strides = (int64_t*)8;"},
      {"foreign-device",
       "m.dl_tensor.device.device_type = kDLVulkan, m.dl_tensor.data = (void*)4096;"},
      {"unknown-dtype", "m.dl_tensor.dtype.code = 200;"},
      {"bad-width", "m.dl_tensor.dtype.code = 17;"},
      {"vector-lanes",
       "m.dl_tensor.ndim = m.dl_tensor.shape[0] = 1, m.dl_tensor.dtype.lanes = 2;"}};
  if (edits.contains(quirk)) return edits.at(quirk);
  throw Unsupported{text("the quirk {} has no spelling in C++", quirk)};
}

Lines with_edits(const std::string& array, const Lines& edits) {
  if (edits.empty()) return {};
  Lines lines = {array + ".edit = [](Managed& m) {"};
  append(lines, indented(edits, kIndent));
  lines.emplace_back("};");
  return lines;
}

// Sets `source`.
Lines forgery(const Scene& scene) {
  const RawDescriptor forged(scene.step);
  Lines lines = {text("source = with_layout(guarded({}, {}, {}), {}, {});", scene.footprint.size,
                      scene.step.number("offset"), scene.step.word("guard") == "before",
                      layout_of(forged.type, forged.shape, forged.strides), scene.footprint.first)};
  for (const auto& [offset, value] : scene.marks) {
    lines.push_back(
        text("*({}*)(source.first + {}) = {};", c_type(*forged.dtype()), offset, value.real()));
  }
  const std::pair<bool, std::string> unusual[] = {
      {forged.ndim < 0, text("m.dl_tensor.ndim = {};", forged.ndim)},
      {forged.byte_offset != 0,
       text("m.dl_tensor.data = (char*)m.dl_tensor.data - (m.dl_tensor.byte_offset = {}U);",
            uint64_t(forged.byte_offset))},
      {forged.device != 1 || forged.device_id != 0,
       text("m.dl_tensor.device = {{DLDeviceType({}), {}}};", forged.device, forged.device_id)},
      {forged.major != 1 || forged.minor != 3,
       text("m.version = {{{}, {}}};", forged.major, forged.minor)},
      {forged.flags != 0, text("m.flags = {}U;", forged.flags)},
      {forged.null_data, "m.dl_tensor.data = nullptr;"},
      {forged.null_shape, "m.dl_tensor.shape = nullptr;"},
      {forged.null_strides, "m.dl_tensor.strides = nullptr;"},
      {forged.null_deleter, "m.deleter = nullptr;"},
      {forged.null_context, "m.manager_ctx = nullptr;"}};
  Lines edits;
  for (const auto& [applies, edit] : unusual) {
    if (applies) edits.push_back(edit);
  }
  append(lines, with_edits("source", edits));
  return lines;
}

class LibraryWriter {
 public:
  LibraryWriter(const Story& story, bool careful) : story_(story), is_careful_(careful) {}

  Script write() const {
    const Failure& failure = story_.finding.failure;
    Lines code = {"void steps() {"};
    append(code, indented(steps(), kIndent));
    append(code, {"}", "", "int main() {"});
    append(code, indented(main(), kIndent));
    code.emplace_back("}");
    const bool is_race = failure.kind == Kind::data_race;
    Script script = {Language::cpp,
                     heading(story_.finding, "//") + Helpers("library.hpp").before_cpp(code),
                     {"It needs `dlpack/dlpack.h` on the include path."},
                     {is_race ? "-fsanitize=thread" : "-fsanitize=address", "-pthread", "-ldl"},
                     {is_race ? "TSAN_OPTIONS=halt_on_error=1:abort_on_error=1"
                              : "ASAN_OPTIONS=abort_on_error=1:detect_leaks=0"}};
    if (story_.finding.program.is_threaded()) script.remarks.push_back(race_remark());
    return script;
  }

 private:
  bool is_theirs(const Value& value) const {
    if (value.sort == Sort::capsule || value.runtime == "native") return false;
    if (is_c_library(story_, value.runtime)) return true;
    throw Unsupported{text("it mixes a C library with {}", value.runtime)};
  }
  std::string capsule_of(const Value& value) const {
    return text("{}({}{})", is_theirs(value) ? "library.to_dlpack" : "lend", value.name(),
                is_theirs(value) ? ".get()" : "");
  }
  std::string array_of(const Value& value) const {
    return is_theirs(value) ? "borrow(" + capsule_of(value) + ")" : value.name();
  }
  std::string values_of(const Value& value) const {
    if (!value.view) throw Unsupported{"its values are known only as it runs"};
    return text("values<{}>({})", c_type(*value.view->dtype), array_of(value));
  }
  std::string read_out(const Value& value) const {
    if (!is_theirs(value) || !value.view) return values_of(value);
    return text("read_out<{}>({}, {})", c_type(*value.view->dtype), value.name(),
                value.view->count());
  }

  Lines main() const {
    Lines lines;
    for (const std::string& runtime : story_.finding.program.runtimes()) {
      if (!is_c_library(story_, runtime)) continue;
      if (!lines.empty()) throw Unsupported{"it uses two C libraries"};
      lines.push_back(text("load({});", literal(story_.environment.loaded.at(runtime))));
    }
    const Failure& failure = story_.finding.failure;
    if (failure.kind == Kind::deadlock) lines.emplace_back("alarm(10);");
    if (failure.signature.check == "heap-grows") {
      lines.emplace_back(R"(expect<size_t>("bytes leaked each time", leaked_by_each(steps), 0);)");
    } else if (story_.finding.program.is_threaded()) {
      const bool hangs = failure.kind == Kind::deadlock;
      lines.push_back(
          text("for (int i = 0; i < {}; ++i) {}steps();", kRaces, hangs ? "alarm(10), " : ""));
    } else {
      lines.emplace_back("steps();");
    }
    if (failure.signature.check == "deleter-never-called") {
      lines.emplace_back(R"(expect<int>("exports that were never deleted", live_exports, 0);)");
    }
    return lines;
  }

  Lines steps() const {
    if (story_.finding.program.fails_allocations())
      throw Unsupported{"it needs an allocation to fail"};
    Lines lines;
    if (story_.find("forge") != nullptr) lines.emplace_back("Array source;");
    for (const Scene& scene : story_.scenes) {
      if (scene.step.result == kNoHandle || scene.is_refused) continue;
      lines.push_back(
          text("{} {};", is_theirs(scene.result) ? "Tensor" : "Array", scene.result.name()));
    }
    const bool races = story_.finding.program.is_threaded();
    const size_t start = races ? story_.start_of_race() : story_.scenes.size();
    std::map<Thread, Lines> threads;
    for (size_t at = 0; at < story_.scenes.size(); ++at) {
      const Scene& scene = story_.scenes[at];
      const bool is_checked = &scene == story_.climax() && !races;
      append(at < start ? lines : threads[scene.step.thread],
             is_checked ? checked(scene) : spelled(scene));
    }
    Lines bodies;
    for (const auto& [thread, body] : threads) bodies.push_back("[&] { " + join(body, " ") + " }");
    if (!bodies.empty()) lines.push_back("race({" + join(bodies, ",\n        ") + "});");
    const Value* victim = story_.victim();
    for (const int id : story_.survivors) {
      if (victim != nullptr && id == victim->id) lines.push_back(values_of(*victim) + ";");
      lines.push_back(text("t{} = {{}};", id));
    }
    return lines;
  }

  Lines spelled(const Scene& scene) const {
    const std::string_view name = scene.step.name();
    const std::string subject = scene.subject.name();
    if (name == "drop" || name == "cycle") return {subject + " = {};"};
    if (name == "collect") return {};
    if (name == "read") return {read_out(scene.subject) + ";"};
    Lines lines = name == "forge" ? forgery(scene) : Lines();
    const std::string made = expression(scene);
    const bool theirs = is_theirs(scene.result);
    if (scene.is_refused) {
      lines.push_back(
          theirs ? text("if (void* accepted = {}) library.release(accepted);", made)
                 : text("if (Managed* given = {}) borrow(given);", capsule_of(scene.subject)));
      return lines;
    }
    const std::string result = scene.result.name();
    lines.push_back(text("{} = {};", result, theirs ? "own(" + made + ")" : made));
    if (name == "forge") lines.emplace_back("source = {};");
    Lines edits;
    for (const std::string_view quirk : scene.result.quirks) edits.emplace_back(edit_for(quirk));
    append(lines, with_edits(result, edits));
    // The oracles see the library's tensors by exporting them, and the fault may lie in that.
    if (theirs && is_careful_) lines.push_back(array_of(scene.result) + ";");
    return lines;
  }

  std::string expression(const Scene& scene) const {
    const Step& step = scene.step;
    const std::string_view name = step.name();
    if (name == "create") return created(scene);
    if (name == "export") return array_of(scene.subject);
    if (name == "craft") return scene.subject.name();
    if (name == "share" || name == "import" || name == "forge") {
      const std::string capsule = name == "forge" ? "lend(source)" : capsule_of(scene.subject);
      if (!is_theirs(scene.result)) return "borrow(" + capsule + ")";
      const bool may_be_null = name != "forge" && is_theirs(scene.subject);
      return text("library.from_dlpack({})",
                  may_be_null ? "unless_refused(" + capsule + ")" : capsule);
    }
    if (!contains(words_of("slice index flip transpose broadcast readonly"), name)) {
      throw Unsupported{text("the step `{}` has no spelling in C++", name)};
    }
    Lines arguments = {scene.subject.name()};
    for (const Argument& argument : scene.arguments) {
      const auto* shape = std::get_if<Shape>(&argument);
      arguments.push_back(shape != nullptr ? "{" + listed(*shape) + "}"
                                           : std::to_string(std::get<int64_t>(argument)));
    }
    return text("{}({})", name, join(arguments, ", "));
  }

  std::string created(const Scene& scene) const {
    const Step& step = scene.step;
    const DType& dtype = step.dtype();
    const std::string array =
        text("with_layout(array_of({}, {}, {}), {})",
             vector_of(dtype, read_contents(*scene.result.view).values), step.number("offset"),
             step.word("guard") == "before",
             layout_of(*dtype.dlpack, step.shape, row_major_strides(step.shape)));
    if (is_theirs(scene.result)) return "copy_into_library(" + array + ")";
    return step.is_on("readonly") ? "readonly(" + array + ")" : array;
  }

  Lines checked(const Scene& scene) const {
    const Failure& failure = story_.finding.failure;
    const std::string& check = failure.signature.check;
    const Value& outcome = scene.step.result == kNoHandle ? scene.subject : scene.result;
    const Value* victim = story_.victim();
    Lines lines = spelled(scene);
    const auto expect = [&](std::string_view what, const std::string& seen, std::string_view due) {
      lines.push_back(text("expect({}, {}, {});", literal(what), seen, due));
    };
    if (victim != nullptr && victim->id != scene.step.result) {
      const bool in_data = check == "dangling-view" || check == "stray-write";
      const std::string seen = in_data ? values_of(*victim) : "layout(" + victim->name() + ")";
      lines.insert(lines.begin(), "const auto before = " + seen + ";");
      expect(in_data ? "the values" : "the export's shape and strides", seen, "before");
    } else if (check == "read-only-lost" || check == "writability-lost") {
      expect("the read-only flag", "int(" + array_of(outcome) + ".flags & 1)",
             check == "read-only-lost" ? "1" : "0");
    } else if (check == "accepted-unreadable" || check == "accepted-invalid") {
      expect("the tensor was refused", "false", "true");
    } else if (check == "wrong-shape") {
      const Shape shape = outcome.view ? outcome.view->shape : scene.step.shape;
      expect("the shape", array_of(outcome) + ".shape", "{" + listed(shape) + "}");
    } else if (scene.expected && !scene.is_refused && failure.kind != Kind::protocol &&
               failure.kind != Kind::crash && scene.step.operation->effect != Effect::ends) {
      expect("the values", scene.step.name() == "read" ? read_out(outcome) : values_of(outcome),
             vector_of(*scene.expected->dtype, scene.expected->values));
    }
    return lines;
  }

  const Story& story_;
  const bool is_careful_;
};

}  // namespace

bool uses_c_library(const Story& story) {
  return std::ranges::any_of(story.finding.program.runtimes(),
                             [&](const std::string& name) { return is_c_library(story, name); });
}

Script library_script(const Story& story, bool careful) {
  return LibraryWriter(story, careful).write();
}

}  // namespace tensorsan::exporting
