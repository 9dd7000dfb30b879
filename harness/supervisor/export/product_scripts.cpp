// Writes a `multiply` step as a script in the language of its back end.
#include <unistd.h>

#include "core/gemm/kernel_families.hpp"
#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/export/scripts.hpp"
#include "supervisor/listing/product_code.hpp"
#include "supervisor/listing/rendering.hpp"

namespace tensorsan::exporting {
namespace {

using gemm::Plan;

constexpr int kCppIndent = 2;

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

using Products = std::vector<std::pair<int, ProductCode>>;

Lines script_of(const Products& products, bool protects_factors) {
  Lines lines = products[0].second.opening();
  for (const auto& [index, product] : products)
    append(lines, product.script_body(protects_factors));
  return lines;
}

Lines cpp_statements(const Products& products, bool checks) {
  Lines lines;
  for (const auto& [index, product] : products) {
    const int calls = product.plan().calls;
    const bool is_block = calls > 1 || products.size() > 1;
    if (is_block)
      lines.push_back(calls > 1 ? text("for (int call = 0; call < {}; ++call) {{", calls) : "{");
    append(lines,
           indented(product.cpp_body(checks, product.cpp_call(checks)), is_block ? kCppIndent : 0));
    if (is_block) lines.emplace_back("}");
  }
  return lines;
}

Script cpp_product(const Finding& finding, const Products& products, const ProductCall& call,
                   bool checks, const Lines& setup) {
  Lines code;
  std::string includes;
  for (const std::string& line : call.declarations) {
    if (line.starts_with("#include")) includes += line + "\n";
  }
  append(code, products[0].second.opening());
  for (const std::string& line : call.declarations) {
    if (!line.starts_with("#include")) code.push_back(line);
  }
  append(code, {"", "int main() {"});
  append(code, indented(setup, kCppIndent));
  append(code, indented(cpp_statements(products, checks), kCppIndent));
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
  const Products products = products_up_to(finding.program, finding.failure, setup, environment);
  const auto& [index, product] = products.back();
  const std::string& backend = finding.program.steps[index].runtime;

  std::vector<Script> drafts;
  const bool writes_input = finding.failure.signature.check == "writes-input";
  if (product.language() == Language::python) {
    const std::string code = with_python_helpers(server, joined(script_of(products, writes_input)));
    drafts.push_back({Language::python, heading(finding, "#") + code});
  } else if (product.language() == Language::julia) {
    std::string code = heading(finding, "#");
    for (const char* helpers : {"julia/kernel_support.jl", "export/product.jl"})
      code += read_file(library_folder() / helpers, 1 << 20) + "\n";
    drafts.push_back({Language::julia, code + joined(script_of(products, writes_input))});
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
      drafts.push_back(cpp_product(finding, products, call, checks, choice));
    }
  }
  Lines variables = variables_for(product.plan(), setup.kernels);
  if (product.language() == Language::julia)
    variables = {text("JULIA_NUM_THREADS={}", product.plan().product.threads)};
  if (backend == "eigen") variables.emplace_back("ASAN_OPTIONS=abort_on_error=1:detect_leaks=0");
  for (Script& draft : drafts) {
    draft.variables = variables;
    if (!environment.kernels.empty())
      draft.remarks.push_back(
          text("The library called the family of CPU kernels in use `{}`.", environment.kernels));
  }
  return drafts;
}

}  // namespace tensorsan::exporting
