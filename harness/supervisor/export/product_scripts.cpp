// Writes a `multiply` step as a C++ program, or as Python for the back ends that live there.
#include <unistd.h>

#include "core/gemm/kernel_families.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/export/scripts.hpp"
#include "supervisor/listing/product_code.hpp"
#include "supervisor/listing/rendering.hpp"

namespace tensorsan::exporting {
namespace {

using gemm::Plan;

constexpr int kIndent = 2;

Lines environment_now() {
  Lines variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  return variables;
}

// The variables that choose a kernel family are those that choosing it sets.
Lines variables_for(const Plan& plan, const std::string& family) {
  const Lines before = environment_now();
  if (!family.empty()) gemm::select_family(family);
  Lines variables = environment_now();
  std::erase_if(variables, [&](const std::string& each) { return contains(before, each); });
  variables.push_back(text("OMP_NUM_THREADS={}", plan.product.threads));
  return variables;
}

Script cpp_product(const Finding& finding, const ProductCode& product, const ProductCall& call,
                   bool checks, const Lines& setup) {
  const Plan& plan = product.plan();
  Lines code;
  std::string includes;
  for (const std::string& line : call.declarations) {
    if (line.starts_with("#include")) includes += line + "\n";
  }
  code.push_back(text("using T = {};", product.element_type()));
  for (const std::string& line : call.declarations) {
    if (!line.starts_with("#include")) code.push_back(line);
  }
  Lines body = product.cpp_body(checks, call);
  if (plan.calls > 1) {
    body = indented(body, kIndent);
    body.insert(body.begin(), text("for (int call = 0; call < {}; ++call) {{", plan.calls));
    body.emplace_back("}");
  }
  append(code, {"", "int main() {"});
  append(code, indented(setup, kIndent));
  append(code, indented(body, kIndent));
  code.emplace_back("}");
  return {Language::cpp,
          heading(finding, "//") + includes + Helpers("product.hpp").before(code),
          {},
          call.flags};
}

}  // namespace

std::vector<Script> product_scripts(ForkServer& server, const Finding& finding,
                                    const std::string& python) {
  const Setup& setup = server.setup;
  const Hello& environment = server.hello;
  const Step& step = finding.program.steps.at(std::max(finding.failure.step, 0));
  const std::string& backend = step.runtime;
  const ProductCode product(step, setup, environment);

  std::vector<Script> drafts;
  if (product.is_python()) {
    const std::string code = with_python_helpers(server, joined(product.python_body()));
    drafts.push_back({Language::python, heading(finding, "#") + code});
  } else {
    Lines choice;
    if (backend == "blas" && environment.versions.contains("blis") && !setup.kernels.empty()) {
      choice = {text("use_blis_kernels({});", literal(setup.kernels))};
    }
    const Kind kind = finding.failure.kind;
    for (const bool checks : {false, true}) {
      if (!checks && kind != Kind::out_of_bounds && kind != Kind::crash) continue;
      ProductCall call = product.cpp_call(checks);
      if (backend == "aten") call.flags = aten_flags(python);
      drafts.push_back(cpp_product(finding, product, call, checks, choice));
    }
  }
  Lines variables = variables_for(product.plan(), setup.kernels);
  if (backend == "eigen") variables.emplace_back("ASAN_OPTIONS=abort_on_error=1:detect_leaks=0");
  for (Script& draft : drafts) {
    draft.variables = variables;
    if (!environment.kernels.empty())
      draft.remarks.push_back(text("The kernels in use were {}.", environment.kernels));
  }
  return drafts;
}

}  // namespace tensorsan::exporting
