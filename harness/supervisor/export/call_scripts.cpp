// Scripts for programs of calls. Their statements come from core/calls/python_code.hpp.
#include <algorithm>
#include <set>
#include <utility>

#include "core/calls/changes.hpp"
#include "core/calls/input_values.hpp"
#include "core/calls/python_code.hpp"
#include "core/calls/steps.hpp"
#include "core/calls/variation.hpp"
#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/export/scripts.hpp"

namespace tensorsan::exporting {
namespace {

using namespace calls;

constexpr int kPythonIndent = 4;

Lines block(const std::string& head, const Lines& body) {
  Lines lines = {head};
  append(lines, indented(body, kPythonIndent));
  return lines;
}

class CallScript {
 public:
  // With `guards_heap`, the script compiles an allocator that guards what the callee allocates.
  CallScript(const Finding& finding, const Recording& recording, bool guards_heap)
      : failure_(finding.failure),
        program_(finding.program),
        recording_(recording),
        guards_heap_(guards_heap) {
    const Lines body = main();
    Lines code = definitions_;
    append(code, block("try:", body));
    append(code, block("except Exception as error:",
                       {R"(print("A call was refused, which is safe:", repr(error)))"}));
    script = {Language::python, heading(finding, "#") + preamble(joined(code)) + joined(code)};
    if (guards_heap)
      script.remarks.emplace_back(
          "The script compiles a small allocator with `cc`, which puts guard pages around the "
          "library's own memory.");
  }

  Script script;

 private:
  Lines main() {
    if (program_.is_threaded()) {
      define("first", only_on(Thread::main));
      define("second", only_on(Thread::python1));
      const std::string check =
          failure_.output.empty() ? "None" : text("expect_same(seen, alone, {})", epsilon());
      return guarded({text("on_two_threads(first, second, lambda seen, alone: {})", check)},
                     fill());
    }
    if (failure_.signature.check == kOverwrittenCheck) return guarded(overwriting_calls(), fill());
    define("calls", program_);
    if (failure_.signature.is_drift()) return {"expect_no_leak(calls)"};
    if (failure_.output.empty()) return guarded({"calls()"}, fill());
    const bool is_uninitialised = failure_.signature.check == kUninitialisedCheck;
    if (!is_uninitialised) define("plain_calls", reference_of(program_, recording_));
    Lines lines =
        guarded({is_uninitialised ? "expected = calls()" : "expected = plain_calls()"}, 0);
    append(lines, guarded({"seen = calls()"}, fill()));
    lines.push_back(text("expect_same(seen, expected, {})", epsilon()));
    return lines;
  }

  // The failing step is the one that looks at an earlier call's result again.
  Lines overwriting_calls() const {
    const PythonCode code(program_, recording_, Audience::interpreter);
    const Step* call = maker_of(program_, program_.steps[failure_.step].operands[0]);
    const int called_at = int(call - program_.steps.data());
    const std::string now = text("snapshot({})", code.expression_for(failure_.output, called_at));
    Lines lines;
    bool has_snapshot = false;
    for (const auto& [statement, index] : code.statements) {
      if (index > called_at && !std::exchange(has_snapshot, true))
        lines.push_back("before = " + now);
      lines.push_back(index == failure_.step ? text("expect_same({}, before, 0)", now) : statement);
    }
    return lines;
  }

  const Step& first_call() const { return *std::ranges::find_if(program_.steps, is_call); }
  int fill() const { return kFills[first_call().arguments[call::kFill]]; }

  double epsilon() const {
    double coarsest = 0;
    for (const Step& step : program_.steps) {
      const DType* dtype =
          is_input(step) ? dtype_of(step, recording_.arrays[slot_of(step)]) : nullptr;
      if (dtype != nullptr && is_floating(*dtype))
        coarsest = std::max(coarsest, epsilon_of(*dtype));
    }
    return coarsest;
  }

  Lines guarded(const Lines& lines, int fill) const {
    if (!guards_heap_) return lines;
    return block(
        text("with guarded_malloc('{}', fill=0x{:02X}):", first_call().word("guard"), fill), lines);
  }

  // One thread's calls, with their inputs.
  Program only_on(Thread thread) const {
    Program part = program_;
    std::erase_if(part.steps,
                  [&](const Step& step) { return is_call(step) && step.thread != thread; });
    const Program calls = part;
    std::erase_if(part.steps, [&](const Step& step) {
      return is_input(step) && std::ranges::none_of(calls.steps, [&](const Step& call) {
               return contains(call.operands, step.result);
             });
    });
    return part;
  }

  // A function that runs the steps, and returns the output that was wrong if one was.
  void define(const std::string& name, const Program& steps) {
    const PythonCode code(steps, recording_, Audience::interpreter);
    const Step* failing = failure_.output.empty() ? nullptr : &program_.steps[failure_.step];
    Lines body;
    for (size_t at = 0; at < code.statements.size(); ++at) {
      const auto& [statement, index] = code.statements[at];
      body.push_back(statement);
      const Step& step = steps.steps[index];
      const bool ends_step =
          at + 1 == code.statements.size() || code.statements[at + 1].step != index;
      if (failing == nullptr || !ends_step || !is_call(step)) continue;
      if (program_.is_threaded() ? call_index_of(step) == call_index_of(*failing)
                                 : step.result == failing->result) {
        body.push_back(text("return snapshot({})", code.expression_for(failure_.output, index)));
        break;
      }
    }
    if (failing == nullptr) add_final_checks(steps, code, body);
    append(definitions_, block(text("def {}():", name), body.empty() ? Lines{"pass"} : body));
    append(definitions_, {"", ""});
  }

  // What the worker checks of every call, without a step of its own.
  void add_final_checks(const Program& steps, const PythonCode& code, Lines& body) const {
    if (size_t(failure_.step) >= steps.steps.size() || !is_call(steps.steps[failure_.step]) ||
        program_.is_threaded())
      return;
    const Step& call = steps.steps[failure_.step];
    if (failure_.kind == Kind::use_after_free || failure_.kind == Kind::out_of_bounds) {
      body.push_back(text("touch({})", code.variable(call.result)));
    }
    if (failure_.kind != Kind::refcount || failure_.signature.is_drift()) return;
    Lines arguments;
    for (const int operand : call.operands) arguments.push_back(code.variable(operand));
    const std::string counts = text("sum(map(sys.getrefcount, ({},)))", join(arguments, ", "));
    body.insert(body.end() - 1,
                {text("spare = [{}] * 16", join(arguments, ", ")), "before = " + counts});
    append(body,
           {"del " + code.variable(call.result), text("if {} < before:", counts),
            R"(    print("An argument has lost a reference.", flush=True))", "    os._exit(10)"});
  }

  // The imports and the helpers that `code` uses.
  std::string preamble(const std::string& code) const {
    const auto uses = [&](std::string_view word) { return code.find(word) != std::string::npos; };
    std::set<std::string> imports = {"import os", "import sys", "import tempfile"};
    for (const char* module : {"array", "base64", "gc", "numpy", "pickle", "torch"}) {
      if (uses(text(" {}.", module)) || uses(text("({}.", module)))
        imports.insert(text("import {}", module));
    }
    std::string helpers;
    for (const auto& [file, use] : {std::pair("guarded_malloc", "guarded_malloc("),
                                    {"placed", "placed("},
                                    {"touch", "touch("},
                                    {"compare", "expect_same("},
                                    {"leak", "expect_no_leak("},
                                    {"threads", "on_two_threads("}}) {
      if (!uses(use)) continue;
      Lines body;
      for (std::string& line : lines_of(
               read_file(library_folder() / text("export/calls/{}.py", file), kMaxProgramBytes))) {
        if (line.starts_with("import ") || line.starts_with("from ")) {
          imports.insert(std::move(line));
        } else if (!line.empty() || !body.empty()) {
          body.push_back(std::move(line));
        }
      }
      helpers += text("\n\n{}\n", trim(joined(body)));
    }
    Lines last = {"", ""};
    for (const std::string& folder : recording_.paths)
      last.push_back(text("sys.path.insert(0, os.path.abspath({}))", literal(folder)));
    for (const std::string& module : recording_.imports) last.push_back("import " + module);
    append(last, {"", "# Recorded calls may write files.",
                  "_folder = tempfile.TemporaryDirectory()", "os.chdir(_folder.name)", "", ""});
    return join(imports, "\n") + "\n" + helpers + joined(last);
  }

  const Failure& failure_;
  const Program& program_;
  const Recording& recording_;
  const bool guards_heap_;
  Lines definitions_;
};

}  // namespace

std::vector<Script> call_scripts(const Finding& finding) {
  const Recording recording = recording_of(finding.program);
  std::vector<Script> scripts;
  // Without the allocator, fresh memory holds whatever it happens to, and an overrun of the
  // callee's own block shows only by luck.
  const Failure& failure = finding.failure;
  const bool overruns_own_block = failure.kind == Kind::out_of_bounds &&
                                  std::ranges::any_of(failure.places, [&](const Place& place) {
                                    return place.role == Role::made &&
                                           size_t(place.step) < finding.program.steps.size() &&
                                           is_call(finding.program.steps[place.step]);
                                  });
  if (failure.signature.check != kUninitialisedCheck && !overruns_own_block)
    scripts.push_back(CallScript(finding, recording, false).script);
  if (!failure.signature.is_drift()) scripts.push_back(CallScript(finding, recording, true).script);
  return scripts;
}

}  // namespace tensorsan::exporting
