// Writes a `multiply` step as a C++ program, or as Python for the back ends that live there.
#include <unistd.h>

#include "core/gemm/conventions.hpp"
#include "core/gemm/kernel_families.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/export/product_calls.hpp"
#include "supervisor/export/python_phrases.hpp"
#include "supervisor/export/scripts.hpp"

namespace tensorsan::exporting {
namespace {

using gemm::kA;
using gemm::kB;
using gemm::kC;
using gemm::Plan;
using gemm::Role;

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

std::string element_type(const DType& dtype, bool in_aten) {
  static const std::map<std::string_view, std::string_view> types = {
      {"float32", "float"},
      {"float64", "double"},
      {"complex64", "complex<float>"},
      {"complex128", "complex<double>"},
      {"float16", "Half"},
      {"bfloat16", "BFloat16"}};
  if (!types.contains(dtype.name)) return text("{}_t", dtype.name);
  const bool is_built_in = dtype.encoding == Encoding::real && dtype.size > 2;
  return text("{}{}", is_built_in ? "" : in_aten ? "c10::" : "std::", types.at(dtype.name));
}

std::string memory_for(const Plan& plan, Role role) {
  const int64_t gap = plan.offsets[role];
  return text("guarded<T>({}{})", plan.matrix(role).span,
              gap == 0 && !plan.guards_before ? "" : text(", {}, {}", gap, plan.guards_before));
}

// Enough to show an access past an operand.
Lines bare_body(const Plan& plan, const Lines& call) {
  Lines lines;
  for (const Role role : {kA, kB, kC}) {
    if (plan.has_memory(role))
      lines.push_back(text("T* {} = {};", "abc"[role], memory_for(plan, role)));
  }
  append(lines, call);
  return lines;
}

Lines checked_body(const Plan& plan, const Lines& call) {
  const Product& product = plan.product;
  Lines lines = {"// Memory, its size, the first element; batches, rows, columns; their strides."};
  for (const Role role : {kA, kB, kC}) {
    const Matrix& matrix = plan.matrix(role);
    const bool is_own = plan.has_memory(role);
    lines.push_back(
        text("const auto {} = Matrix<T>{{{}, {}}}{};", "abc"[role],
             is_own ? memory_for(plan, role) : "a.memory",
             listed({matrix.span, -matrix.lowest, product.batches, matrix.rows, matrix.columns,
                     matrix.batch_stride, matrix.row_stride, matrix.column_stride}),
             is_own ? ".filled()" : ""));
  }
  const Structure structure = plan.structure_of(kA);
  if (gemm::is_narrow(*plan.dtype)) lines.emplace_back("thin_out(a);");
  if (structure != Structure::general)
    lines.push_back(text("mirror(a, {});", structure == Structure::hermitian));
  const std::string a = text("a, {}", product.a.conjugated);
  const std::string b = text("b, {}", product.b.conjugated);
  lines.push_back(text("const auto expected = product({{{}.0, {}.0}}, {}, {}, {{{}.0, {}.0}}, c);",
                       product.alpha[0], product.alpha[1], product.a_on_right ? b : a,
                       product.a_on_right ? a : b, product.beta[0], product.beta[1]));
  if (structure != Structure::general)
    lines.push_back(text("keep_triangle(a, {});", product.upper));
  const bool is_triangle = plan.structure_of(kC) != Structure::general;
  if (is_triangle) lines.push_back(text("keep_triangle(c, {});", product.upper));
  if (product.beta[0] == 0) lines.emplace_back("spoil(c);  // With beta = 0, it must not be read.");
  if (plan.factors_are_unread)
    lines.emplace_back("spoil(a), spoil(b);  // Nor these, with alpha = 0.");
  lines.emplace_back("make_read_only(a), make_read_only(b);");
  append(lines, call);
  lines.push_back(text("check(c, expected{});", !is_triangle    ? ""
                                                : product.upper ? ", 0"
                                                                : ", -1e9, 0"));
  return lines;
}

Script cpp_product(const Finding& finding, const Plan& plan, const ProductCall& call, bool checks,
                   const Lines& setup) {
  Lines code;
  std::string includes;
  for (const std::string& line : call.declarations) {
    if (line.starts_with("#include")) includes += line + "\n";
  }
  code.push_back(
      text("using T = {};", element_type(*plan.dtype, includes.find("ATen") != includes.npos)));
  for (const std::string& line : call.declarations) {
    if (!line.starts_with("#include")) code.push_back(line);
  }
  Lines body = (checks ? checked_body : bare_body)(plan, call.statements);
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
          heading(finding, "//") + includes + Helpers("product.hpp").before_cpp(code),
          {},
          call.flags};
}

std::string python_scalar(const int (&parts)[2]) {
  return parts[1] == 0 ? std::to_string(parts[0]) : text("({} + {}j)", parts[0], parts[1]);
}

Script python_product(const Finding& finding, const Plan& plan, bool in_torch) {
  const Product& product = plan.product;
  const std::string_view routine = plan.routine->name;
  const bool is_brain = plan.dtype->encoding == Encoding::brain;
  Lines code;
  for (const Role role : {kA, kB, kC}) {
    const Outline outline = outline_of(plan, role);
    code.push_back(!plan.has_memory(role)
                       ? "b = a.swapaxes(-1, -2)"
                       : text("{} = operand(np.{}, {}, {}, {}, {})", "abc"[role],
                              is_brain ? "int16" : plan.dtype->name, python_tuple(outline.shape),
                              python_tuple(outline.strides), plan.offsets[role],
                              literal(plan.guards_before ? "before" : "after")));
  }
  if (gemm::is_narrow(*plan.dtype) && product.k > 15) {
    code.push_back(text("a[..., np.arange({0}) % {1} != 0] = 0  # So that every sum fits the type.",
                        product.k, product.k / 15 + 1));
  }
  const auto factor = [&](Role role) {
    return text("{}{}.astype(complex)", "abc"[role], plan.matrix(role).conjugated ? ".conj()" : "");
  };
  const std::string_view axes = plan.routine->form == Form::dot      ? "k,k->"
                                : plan.routine->form == Form::vector ? "ik,k->i"
                                                                     : "...ik,...kj->...ij";
  code.push_back(text("expected = np.einsum({}, {}, {})", literal(axes), factor(kA), factor(kB)));
  if (plan.routine->scales) {
    code.push_back(text("expected = {} * expected + {} * c", python_scalar(product.alpha),
                        python_scalar(product.beta)));
  }
  if (product.beta[0] == 0 && !is_brain && plan.dtype->encoding != Encoding::signed_int) {
    code.emplace_back("c[...] = np.nan  # It must not be read.");
  }
  Lines call = {routine == "mm" ? "c[...] = np.dot(a, b)" : "np.matmul(a, b, out=c)"};
  if (in_torch) {
    for (const Role role : {kA, kB, kC}) {
      code.push_back(!plan.has_memory(role)
                         ? "B = A.swapaxes(-1, -2)"
                         : text("{} = {}({}){}", "ABC"[role],
                                is_brain ? "as_bfloat16" : "torch.from_numpy", "abc"[role],
                                plan.matrix(role).conjugated ? ".conj()" : ""));
    }
    const std::string_view function = routine == "inner"  ? "dot"
                                      : routine == "gram" ? "matmul"
                                                          : routine;
    call = {plan.routine->scales ? text("torch.{}(C, A, B, beta={}, alpha={}, out=C)", function,
                                        python_scalar(product.beta), python_scalar(product.alpha))
                                 : text("torch.{}(A, B, out=C)", function)};
  }
  append(code, call);
  append(code, {text(R"(expect("wrong elements", int(({} != expected).sum()), 0))",
                     is_brain ? "C.float().numpy()" : "c"),
                R"(expect("bytes written between the elements", changed_between(c), 0))"});
  return {Language::python, heading(finding, "#") + Helpers("script.py").before_python(code)};
}

}  // namespace

std::vector<Script> product_scripts(const Finding& finding, const Hello& environment,
                                    const Setup& setup, const std::string& python) {
  const Step& step = finding.program.steps.at(std::max(finding.failure.step, 0));
  const std::string& backend = step.runtime;
  const bool is_blas = backend == "blas";
  if (step.name() != "multiply" || (!is_blas && !contains(kTensorBackends, backend))) {
    throw Unsupported{text("the back end {} has no spelling in a standalone script", backend)};
  }
  const auto blas = is_blas ? std::optional<BlasFile>(setup.blas) : std::nullopt;
  const auto plan =
      gemm::plan_for(step, blas ? blas->conventions() : gemm::conventions_of(backend));
  if (!plan) throw Unsupported{"its operands are too large"};

  std::vector<Script> drafts;
  if (backend == "numpy" || backend == "torch") {
    drafts.push_back(python_product(finding, *plan, backend == "torch"));
  } else {
    Lines choice;
    if (is_blas && environment.versions.contains("blis") && !setup.kernels.empty()) {
      choice = {text("use_blis_kernels({});", literal(setup.kernels))};
    }
    const Kind kind = finding.failure.kind;
    for (const bool checks : {false, true}) {
      if (!checks && kind != Kind::out_of_bounds && kind != Kind::crash) continue;
      const Pointers pointers =
          checks ? Pointers{"a.memory", "b.memory", "c.memory"} : Pointers{"a", "b", "c"};
      const ProductCall call = blas ? blas->call(*plan, pointers)
                               : backend == "aten"
                                   ? aten_call(*plan, pointers, python)
                                   : eigen_call(*plan, pointers, environment.kernels);
      drafts.push_back(cpp_product(finding, *plan, call, checks, choice));
    }
  }
  Lines variables = variables_for(*plan, setup.kernels);
  if (backend == "eigen") variables.emplace_back("ASAN_OPTIONS=abort_on_error=1:detect_leaks=0");
  for (Script& draft : drafts) {
    draft.variables = variables;
    if (!environment.kernels.empty())
      draft.remarks.push_back(text("The kernels in use were {}.", environment.kernels));
  }
  return drafts;
}

}  // namespace tensorsan::exporting
