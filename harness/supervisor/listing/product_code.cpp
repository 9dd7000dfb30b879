#include "supervisor/listing/product_code.hpp"

#include <map>

#include "core/gemm/conventions.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan::exporting {
namespace {

using gemm::kA;
using gemm::kB;
using gemm::kC;
using gemm::Plan;
using gemm::Role;

std::string memory_for(const Plan& plan, Role role) {
  const int64_t gap = plan.offsets[role];
  return text("guarded<T>({}{})", plan.matrix(role).span,
              gap == 0 && !plan.guards_before ? "" : text(", {}, {}", gap, plan.guards_before));
}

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

std::string python_scalar(const int (&parts)[2]) {
  return parts[1] == 0 ? std::to_string(parts[0]) : text("({} + {}j)", parts[0], parts[1]);
}

std::string python_tuple(const Shape& shape) {
  return text("({}{})", listed(shape), shape.size() == 1 ? "," : "");
}

Plan plan_of(const Step& step, const std::optional<BlasFile>& blas) {
  if (!step.is(Op::multiply) || (!blas && !contains(kTensorBackends, step.runtime))) {
    throw Unsupported{text("products of the back end {} cannot be exported", step.runtime)};
  }
  const auto plan =
      gemm::plan_for(step, blas ? blas->conventions() : gemm::conventions_of(step.runtime));
  if (!plan) throw Unsupported{"its operands are too large"};
  return *plan;
}

}  // namespace

ProductCode::ProductCode(const Step& step, const Setup& setup, const Hello& environment)
    : backend_(step.runtime),
      kernels_(environment.kernels),
      blas_(backend_ == "blas" ? std::optional<BlasFile>(setup.blas) : std::nullopt),
      plan_(plan_of(step, blas_)) {}

Lines ProductCode::python_body() const {
  const Plan& plan = plan_;
  const bool in_torch = backend_ == "torch";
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
  return code;
}

ProductCall ProductCode::cpp_call(bool checks_result) const {
  const Pointers pointers =
      checks_result ? Pointers{"a.memory", "b.memory", "c.memory"} : Pointers{"a", "b", "c"};
  if (blas_) return blas_->call(plan_, pointers);
  return backend_ == "aten" ? aten_call(plan_, pointers) : eigen_call(plan_, pointers, kernels_);
}

Lines ProductCode::cpp_body(bool checks_result, const ProductCall& call) const {
  return (checks_result ? checked_body : bare_body)(plan_, call.statements);
}

std::string ProductCode::element_type() const {
  const DType& dtype = *plan_.dtype;
  const bool in_aten = backend_ == "aten";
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

Listing ProductCode::listing(int step) const {
  Lines lines = is_python() ? python_body() : cpp_body(false, cpp_call(false));
  std::erase_if(lines, [](const std::string& line) { return line.starts_with("expect"); });
  if (!is_python()) lines.insert(lines.begin(), text("using T = {};", element_type()));
  if (plan_.calls > 1) {
    lines.back() += text("  {} up to {} times", is_python() ? "#" : "//", plan_.calls);
  }
  Listing listing = {is_python() ? "python" : "cpp", {}};
  for (const std::string& line : lines) listing.lines.push_back({line, step});
  listing.lines.back().fails = true;
  return listing;
}

}  // namespace tensorsan::exporting
