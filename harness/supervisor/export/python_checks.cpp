#include "supervisor/export/python_checks.hpp"

#include <algorithm>
#include <cmath>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/export/python_phrases.hpp"

namespace tensorsan::exporting {
namespace {

std::string expect(const std::string& what, const std::string& actual, std::string_view expected) {
  return text("expect({}, {}, {})", literal(what), actual, expected);
}

// Each public method writes the check for one family of oracles.
class CheckWriter {
 public:
  CheckWriter(const Story& story, const PythonSpeller& speller) : story_(story), spell_(speller) {}

  void values() {
    if (!scene().marks.empty() && !scene().result.view) return last_value();
    if (scene().step.shape.size() > size_t{kMaxRank}) return shape();
    if (!can_state_values()) throw Unsupported{"its values cannot be written as Python numbers"};
    const std::string name = outcome().name();
    const std::string expected = python_values(*scene().expected);
    if (scene().step.name() == "read") {
      const std::string read = spell_.statements(scene(), false).back();
      check.after.push_back(expect("the values read from " + name, read, expected));
    } else {
      // Nothing follows, so a capsule may be used up, which takes fewer helpers than reading it.
      const bool uses_up = outcome().sort == Sort::capsule && !spell_.is_careful;
      const std::string seen =
          uses_up ? text("np.from_dlpack(Lender({})).tolist()", name) : spell_.elements(outcome());
      check.after.push_back(expect("the values of " + name, seen, expected));
    }
  }

  void shape() {
    if (scene().step.name() == "forge") {
      const std::string seen = spell_.dialect(outcome()) == "module"
                                   ? "tuple(layout(" + spell_.descriptor(outcome()) + ")[1])"
                                   : shape_of(outcome());
      check.after = {expect("the shape", seen, python_tuple(scene().step.shape))};
      return;
    }
    if (!outcome().view || scene().step.operation->effect == Effect::changes) return values();
    check.after = {expect("the shape of " + outcome().name(), shape_of(outcome()),
                          python_tuple(outcome().view->shape))};
  }

  void type() {
    if (!outcome().view) throw Unsupported{"its type is known only as it runs"};
    const bool in_torch = outcome().sort == Sort::tensor && spell_.dialect(outcome()) == "torch";
    const DType& dtype = *outcome().view->dtype;
    if (!in_torch && !is_plain(dtype)) throw Unsupported{"NumPy cannot express its type"};
    check.after = {
        expect("the type of " + outcome().name(), spell_.as_array(outcome()) + ".dtype",
               python_dtype(in_torch ? "torch" : "numpy", in_torch ? "torch" : "np", dtype))};
  }

  void memory_kept() {
    check.poisons = true;
    const Value* victim = story_.victim();
    if (const Scene* forge = story_.find("forge"))
      check.notes[forge->index] = {"memory = source = None"};
    const auto is_cached = [&](const Scene& each) {
      return each.step.name() == "create" && spell_.dialect(each.result) == "numpy";
    };
    if (std::ranges::any_of(story_.scenes, is_cached)) check.after = {"reuse_freed_memory()"};
    if (victim == nullptr || is_new(*victim)) return values();
    unchanged("the values of " + victim->name(), spell_.elements(*victim));
  }

  void descriptor_kept() {
    check.poisons = story_.finding.failure.signature.check != "descriptor-changed";
    const Value* victim = story_.victim();
    if (victim == nullptr || is_new(*victim)) return values();
    unchanged("the export's data, shape and strides", "layout(" + spell_.descriptor(*victim) + ")");
  }

  void refusal_is_clean() {
    unchanged("the shape after the refusal", shape_of(scene().subject));
    const std::string where = spell_.address(scene().subject);
    check.before.push_back("address = " + where);
    check.after.push_back(expect("the address after the refusal", where, "address"));
  }

  void aliasing() {
    const Step& step = scene().step;
    const bool copies = step.operation->find("copy") >= 0 && step.word("copy") == "yes";
    check.after = {expect("the memory is shared", shares(), copies ? "False" : "True")};
  }

  void copied_flag() {
    check.after = {"copied = " + shares(" != "),
                   expect("the is-copied flag",
                          text("bool({}.flags & 2)", spell_.descriptor(outcome())), "copied")};
  }

  void read_only_kept() {
    if (scene().step.name() == "write") return must_refuse();
    const std::string writable = spell_.is_writable(outcome());
    // Copying is correct too. A view may start elsewhere, and so cannot be compared.
    const std::string is_exposed = writable.empty()             ? shares()
                                   : !scene().arguments.empty() ? writable
                                                                : writable + " and " + shares();
    check.after = {expect("the read-only memory can be written", is_exposed, "False")};
  }

  void writability_kept() {
    check.after = {expect("the result is writable", spell_.is_writable(outcome()), "True")};
  }

  void must_refuse() {
    check.after = {expect("the last step", R"("succeeded")", R"("an exception")")};
  }

  void must_work() { check.exceptions = "Exception"; }
  void error_protocol() { check.exceptions = "SystemError"; }

  void renamed() {
    check.after = {expect("the capsule is marked as used",
                          text(R"(name_of({}).startswith(b"used_"))", scene().subject.name()),
                          "True")};
  }

  void well_formed() { check.after = {"check_descriptor(" + spell_.descriptor(outcome()) + ")"}; }

  void capsule_named() {
    const bool exports = scene().step.operation->find("version") >= 0;
    if (!exports || outcome().sort != Sort::capsule) return crash();
    const bool legacy = scene().step.word("version") == "legacy";
    check.after = {expect("the capsule has a proper name",
                          text(R"(name_of({}) in (b"dltensor",{}))", outcome().name(),
                               legacy ? "" : R"( b"dltensor_versioned")"),
                          "True")};
  }

  void state_kept() {
    const Scene* tag = story_.find("tag");
    const std::string name = (scene().step.name() == "recall" ? outcome() : tag->subject).name();
    check.after = {
        expect("the attribute", text(R"(getattr({}, "label", None))", name), R"("kept")")};
    if (scene().step.name() == "recall") return;
    check.after.push_back(expect("the weak reference is alive", "weak() is " + name, "True"));
  }

  // An export of NumPy's holds its array until the deleter runs.
  void deleters_called() {
    check.setup = {"lent = []"};
    for (const Scene& each : story_.scenes) {
      if (each.step.name() == "forge" && !each.step.is_on("null_deleter") &&
          !each.step.is_on("null_context")) {
        check.notes[each.index] = {"lent.append(weakref.ref(memory))"};
      }
      if (!each.result.is_native() || each.is_refused || each.step.name() == "forge") continue;
      const auto& quirks = each.result.quirks;
      if (contains(quirks, "null-deleter") || contains(quirks, "null-context") ||
          contains(quirks, "foreign-name")) {
        throw Unsupported{"NumPy cannot release the export that the steps craft"};
      }
      if (each.step.name() == "craft") continue;
      check.notes[each.index] = {
          text("lent.append(weakref.ref({}))", spell_.as_array(each.result))};
    }
    check.ending = {expect("arrays that an export still holds",
                           "sum(alive() is not None for alive in lent)", "0")};
  }

  void heap_steady() { check.measure = "heap_bytes"; }

  void references_steady() {
    check.setup = {"long_lived = set()"};
    for (const Scene& each : story_.scenes) {
      if (each.is_refused || each.result.sort != Sort::tensor || each.step.runtime.empty() ||
          each.result.is_native()) {
        continue;
      }
      const bool has_module = spell_.dialect(each.result) == "module";
      check.notes[each.index] = {text("long_lived.update([type({}){}])", each.result.name(),
                                      has_module ? ", " + each.result.runtime : "")};
    }
    check.measure = "lambda: references(long_lived)";
  }

  void hooks_balanced() {
    if (story_.find("scope") != nullptr) check.ending = {"leave_all_scopes()"};
    check.ending.push_back(
        expect("references that the hooks gained or lost", "hook_reference_changes()", "[]"));
  }

  // The step checks itself.
  void exception_kept() {}

  void hang() { check.setup = {"signal.alarm(10)  # Ends the script if it hangs."}; }

  void crash() {
    const Kind kind = story_.finding.failure.kind;
    check.poisons = kind != Kind::crash || spell_.is_careful;
    if (story_.climax() == nullptr || story_.finding.program.is_threaded()) return;
    // Ours ends such a struct at a guard page. NumPy's is whole, so reading on shows as acceptance.
    const bool is_forged = scene().step.name() == "forge";
    if (is_forged ? RawDescriptor(scene().step).has_newer_major()
                  : contains(scene().subject.quirks, "newer-major")) {
      return must_refuse();
    }
    if ((kind != Kind::crash && can_state_values()) ||
        (is_forged && !scene().marks.empty() && !scene().result.view))
      values();
  }

  Check check;

 private:
  const Scene& scene() const {
    if (story_.climax() != nullptr) return *story_.climax();
    throw Unsupported{"it does not fail at a step that a script can check"};
  }
  const Value& outcome() const {
    return scene().step.result == kNoHandle ? scene().subject : scene().result;
  }
  bool is_new(const Value& value) const {
    return story_.climax() != nullptr && story_.climax()->step.result == value.id;
  }
  bool can_state_values() const {
    const auto& expected = scene().expected;
    const auto is_exact = [](Number value) { return std::abs(value) < 1e15; };
    return expected && outcome().quirks.empty() &&
           (expected->dtype == nullptr || is_plain(*expected->dtype)) &&
           scene().step.operation->effect != Effect::ends &&
           std::ranges::all_of(expected->values, is_exact);
  }
  void last_value() {
    const std::string last = listed(Shape(scene().step.shape.size(), -1));
    const Contents expected = {
        RawDescriptor(scene().step).dtype(), {}, {scene().marks.back().second}};
    check.after = {expect("the last element",
                          text("{}[{}].item()", spell_.as_array(outcome()), last),
                          python_values(expected))};
  }
  std::string shape_of(const Value& value) const {
    return "tuple(" + spell_.as_array(value) + ".shape)";
  }
  std::string shares(const std::string& relation = " == ") const {
    const bool is_forged = scene().step.name() == "forge";
    return spell_.address(outcome()) + relation +
           (is_forged ? "source.first" : spell_.address(scene().subject));
  }
  void unchanged(const std::string& what, const std::string& expression) {
    check.before = {"before = " + expression};
    check.after.push_back(expect(what, expression, "before"));
  }

  const Story& story_;
  const PythonSpeller& spell_;
};

struct Row {
  std::string_view checks;
  void (CheckWriter::*write)();
};
constexpr Row kRows[] = {
    {"wrong-values past-buffer", &CheckWriter::values},
    {"wrong-shape", &CheckWriter::shape},
    {"wrong-dtype", &CheckWriter::type},
    {"dangling-view stray-write object-freed", &CheckWriter::memory_kept},
    {"descriptor-changed descriptor-freed struct-freed", &CheckWriter::descriptor_kept},
    {"refused-but-changed", &CheckWriter::refusal_is_clean},
    {"copy-ignored lost-aliasing", &CheckWriter::aliasing},
    {"copied-flag", &CheckWriter::copied_flag},
    {"read-only-lost", &CheckWriter::read_only_kept},
    {"writability-lost", &CheckWriter::writability_kept},
    {"consumed-twice accepted-unreadable accepted-invalid", &CheckWriter::must_refuse},
    {"refused-plain", &CheckWriter::must_work},
    {"broken-exception", &CheckWriter::error_protocol},
    {"not-renamed", &CheckWriter::renamed},
    {"bad-descriptor", &CheckWriter::well_formed},
    {"bad-capsule", &CheckWriter::capsule_named},
    {"state-lost", &CheckWriter::state_kept},
    {"deleter-never-called", &CheckWriter::deleters_called},
    {"heap-grows", &CheckWriter::heap_steady},
    {"references-drift", &CheckWriter::references_steady},
    {"hook-refcount", &CheckWriter::hooks_balanced},
    {"exception-lost", &CheckWriter::exception_kept},
    {"deleter-misused", &CheckWriter::crash}};

}  // namespace

Check check_for(const Story& story, const PythonSpeller& speller) {
  const Failure& failure = story.finding.failure;
  const std::string& name = failure.signature.check;
  const Row* row = std::ranges::find_if(
      kRows, [&](const Row& each) { return contains(words_of(each.checks), name); });
  CheckWriter writer(story, speller);
  if (story.climax() != nullptr && story.climax()->step.name() == "probe") {
    writer.check.poisons = failure.kind != Kind::protocol || speller.is_careful;
  } else if (row != std::end(kRows)) {
    (writer.*row->write)();
  } else if (failure.kind == Kind::deadlock) {
    writer.hang();
  } else if (failure.kind == Kind::protocol || failure.kind == Kind::wrong_value) {
    throw Unsupported{text("the check {} has no counterpart in a standalone script", name)};
  } else {
    writer.crash();
  }
  return writer.check;
}

}  // namespace tensorsan::exporting
