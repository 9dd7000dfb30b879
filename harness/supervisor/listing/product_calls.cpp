#include "supervisor/listing/product_calls.hpp"

#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/processes/process.hpp"

namespace tensorsan::exporting {
namespace {

using gemm::kA;
using gemm::kB;
using gemm::kC;
using gemm::Plan;

std::string scalar(const int (&parts)[2]) {
  return parts[1] == 0 ? text("T({})", parts[0]) : text("T({}, {})", parts[0], parts[1]);
}

// A BLAS routine's declaration and its call, built side by side.
class BlasArguments {
 public:
  BlasArguments(const Plan& plan, const Pointers& pointers, bool in_cblas)
      : plan_(plan), pointers_(pointers), in_cblas_(in_cblas) {}

  void add(std::string parameter, std::string value) {
    parameters.push_back(std::move(parameter));
    values.push_back(std::move(value));
  }

  void add_named(std::string_view name) {
    const Product& product = plan_.product;
    const Matrix& a = product.a;
    const std::map<std::string_view, int64_t> sizes = {
        {"m", product.m},
        {"n", product.n},
        {"k", product.k},
        {"rows", a.transposed ? a.columns : a.rows},
        {"columns", a.transposed ? a.rows : a.columns}};
    if (sizes.contains(name)) {
      add_integer(name, sizes.at(name));
    } else if (name == "side") {
      add_option(name, "LR", kLeft, product.a_on_right ? 1 : 0);
    } else if (name == "uplo") {
      add_option(name, "UL", kUpper, product.upper ? 0 : 1);
    } else if (name.starts_with("trans")) {
      const Matrix& matrix = name == "transa" ? a : product.b;
      add_option(name, "NTC", kNoTrans, matrix.conjugated ? 2 : matrix.transposed ? 1 : 0);
    } else if (name == "alpha" || name == "beta") {
      const bool by_value = in_cblas_ && plan_.dtype->encoding != Encoding::complex;
      add(text("{} {}", by_value ? "T" : "const T&", name),
          scalar(name == "alpha" ? product.alpha : product.beta));
    } else {
      const auto role = gemm::Role(name[0] - 'a');
      add(text("T* {}", name), pointers_[role]);
      add_integer(text("{}{}", plan_.matrix(role).is_vector ? "inc" : "ld", name),
                  plan_.matrix(role).leading);
    }
  }

  Lines parameters;
  Lines values;

 private:
  enum Cblas { kNoTrans = 111, kUpper = 121, kLeft = 141 };

  void add_integer(std::string_view name, int64_t value) {
    add(text("{} {}", in_cblas_ ? "long" : "const long&", name), std::to_string(value));
  }
  void add_option(std::string_view name, std::string_view letters, Cblas first, int choice) {
    add(text("{} {}", in_cblas_ ? "int" : "const char*", name),
        in_cblas_ ? std::to_string(first + choice) : literal(letters.substr(choice, 1)));
  }

  const Plan& plan_;
  const Pointers& pointers_;
  const bool in_cblas_;
};

std::string_view blas_parameters(std::string_view routine) {
  static const std::map<std::string_view, std::string_view> lists = {
      {"gemm", "transa transb m n k alpha a b beta c"},
      {"gemv", "transa rows columns alpha a b beta c"},
      {"dot", "k a b"},
      {"syrk", "uplo transa m k alpha a beta c"},
      {"symm", "side uplo m n alpha a b beta c"},
      {"hemm", "side uplo m n alpha a b beta c"},
      {"symv", "uplo m alpha a b beta c"},
      {"hemv", "uplo m alpha a b beta c"}};
  if (lists.contains(routine)) return lists.at(routine);
  throw Unsupported{text("the routine {} cannot be exported as C++", routine)};
}

std::string eigen_map(const Matrix& matrix, const std::string& pointer) {
  if (matrix.is_vector) {
    return text("Eigen::Map<Eigen::VectorX<T>, 0, Eigen::InnerStride<>>({}, {}, {})", pointer,
                matrix.rows * matrix.columns, matrix.leading);
  }
  return text(
      "Eigen::Map<Eigen::Matrix<T, -1, -1, Eigen::{}Major>, 0, Eigen::OuterStride<>>({}, {}, {}, "
      "{})",
      matrix.transposed ? "Row" : "Col", pointer, matrix.rows, matrix.columns, matrix.leading);
}

}  // namespace

BlasFile::BlasFile(const std::string& path)
    : path_(std::filesystem::absolute(path)), bytes_(read_file_or_nothing(path)) {}

std::string BlasFile::symbol_for(const std::string& routine, bool in_cblas) const {
  const Lines suffixes = in_cblas ? Lines{"", "64_", "_64"} : Lines{"_", "_64_", "_64", ""};
  for (const char* prefix : {"scipy_", ""}) {
    for (const std::string& suffix : suffixes) {
      std::string symbol = text("{}{}{}{}", prefix, in_cblas ? "cblas_" : "", routine, suffix);
      if (bytes_.find(symbol + '\0') != std::string::npos) return symbol;
    }
  }
  return {};
}

gemm::Conventions BlasFile::conventions() const {
  gemm::Conventions conventions;
  conventions.row_major = bytes_.find("cblas_") != std::string::npos;
  conventions.skips_factors_if_alpha_is_zero = conventions.aligns_complex_as_real = true;
  if (symbol_for("dgemm", false).find("64") == std::string::npos) {
    conventions.longest_stride = INT32_MAX;
  }
  return conventions;
}

ProductCall BlasFile::call(const Plan& plan, const Pointers& pointers) const {
  const Product& product = plan.product;
  const bool is_dot = plan.routine->form == Form::dot;
  const bool is_complex_dot = is_dot && plan.dtype->encoding == Encoding::complex;
  const std::string name = plan.name + (!is_complex_dot ? "" : product.a.conjugated ? "c" : "u");
  const std::string fortran = symbol_for(name, false);
  const std::string cblas = symbol_for(is_complex_dot ? name + "_sub" : name, true);
  // Fortran compilers disagree on how a function gives back its result.
  const bool in_cblas = !cblas.empty() && (product.prefers_cblas || fortran.empty() || is_dot);
  const std::string symbol = in_cblas ? cblas : fortran;
  if (symbol.empty()) throw Unsupported{text("{} does not itself define {}", path_.string(), name)};

  BlasArguments arguments(plan, pointers, in_cblas);
  if (in_cblas && !is_dot) arguments.add("int order", product.row_major ? "101" : "102");
  for (const std::string_view each : words_of(blas_parameters(plan.routine->name))) {
    arguments.add_named(each);
  }
  if (in_cblas && is_complex_dot) arguments.add("T* result", pointers[kC]);
  const bool returns = is_dot && !(in_cblas && is_complex_dot);
  return {{"// On a little-endian machine, `long` suits a BLAS with 32-bit integers too.",
           text(R"(extern "C" {} {}({});)", returns ? "T" : "void", symbol,
                join(arguments.parameters, ", "))},
          {text("{}{}({});", returns ? "*" + pointers[kC] + " = " : "", symbol,
                join(arguments.values, ", "))},
          {path_, "-Wl,-rpath," + path_.parent_path().string(), "-Wl,--allow-shlib-undefined"}};
}

ProductCall eigen_call(const Plan& plan, const Pointers& pointers, const std::string& family) {
  const Product& product = plan.product;
  const Routine& routine = *plan.routine;
  ProductCall call = {{"#include <Eigen/Core>"}, {}, {"-fsanitize=address"}};
  if (family == "avx2" || family == "avx512") {
    call.flags.push_back(text("-march=x86-64-v{}", family == "avx2" ? 3 : 4));
  }
  for (const gemm::Role role : {kA, kB, kC}) {
    if (!plan.has_memory(role)) continue;
    call.statements.push_back(
        text("auto {} = {};", "ABC"[role], eigen_map(plan.matrix(role), pointers[role])));
  }
  const std::string_view triangle = product.upper ? "Eigen::Upper" : "Eigen::Lower";
  const bool is_syrk = routine.form == Form::own_square;
  const std::string_view pattern = routine.form == Form::dot ? "C[0] = A.cwiseProduct(B).sum();"
                                   : is_syrk                 ? "$C += $alpha * A * A.transpose();"
                                   : routine.structure == Structure::general
                                       ? "C.noalias() += $alpha * A * B;"
                                   : product.a_on_right ? "C.noalias() += ($alpha * B) * $A;"
                                                        : "C.noalias() += $A * ($alpha * B);";
  const std::string result = is_syrk ? text("C.triangularView<{}>()", triangle) : "C";
  call.statements.push_back(product.beta[0] == 0 ? result + ".setZero();"
                                                 : text("{} *= {};", result, scalar(product.beta)));
  call.statements.push_back(filled(pattern, {{"alpha", scalar(product.alpha)},
                                             {"A", text("A.selfadjointView<{}>()", triangle)},
                                             {"C", result}}));
  return call;
}

Outline outline_of(const Plan& plan, gemm::Role role) {
  const Product& product = plan.product;
  const Matrix& matrix = plan.matrix(role);
  const std::string_view routine = plan.routine->name;
  if (role == kC && plan.routine->form == Form::dot) return {};
  if (matrix.is_vector) return {{matrix.rows * matrix.columns}, {matrix.leading}};
  const bool is_batched = routine == "bmm" || routine == "baddbmm" || product.batches != 1;
  const bool is_broadcast = routine == "matmul" && role != kC && matrix.batches == 1 &&
                            product.a.batches != product.b.batches;
  if (!is_batched || is_broadcast) {
    return {{matrix.rows, matrix.columns}, {matrix.row_stride, matrix.column_stride}};
  }
  return {{product.batches, matrix.rows, matrix.columns},
          {matrix.batch_stride, matrix.row_stride, matrix.column_stride}};
}

Lines aten_flags(const std::string& python) {
  const std::string found = output_of({python, "-c",
                                       "import sys, torch; print(torch.__path__[0], sys.prefix, "
                                       "int(torch.compiled_with_cxx11_abi()), sep='\\n', end='')"});
  const Lines said = lines_of(found);
  if (said.size() < 3) throw Unsupported{"PyTorch's headers were not found"};
  const std::string& home = said[said.size() - 3];
  const std::string& prefix = said[said.size() - 2];
  return {"-D_GLIBCXX_USE_CXX11_ABI=" + said.back(),
          "-I" + home + "/include",
          "-I" + prefix + "/include",
          "-L" + home + "/lib",
          text("-Wl,-rpath,{}/lib:{}/lib", home, prefix),
          "-Wl,--allow-shlib-undefined",
          "-ltorch_cpu",
          "-lc10"};
}

ProductCall aten_call(const Plan& plan, const Pointers& pointers) {
  const std::string_view routine = plan.routine->name;
  const std::string_view function = routine == "inner"  ? "dot"
                                    : routine == "gram" ? "matmul"
                                                        : routine;
  ProductCall call = {{"#include <ATen/core/Tensor.h>", "#include <ATen/ops/from_blob.h>",
                       text("#include <ATen/ops/{}.h>", function)},
                      {"const auto type = c10::CppTypeToScalarType<T>::value;"},
                      {}};
  for (const gemm::Role role : {kA, kB, kC}) {
    const Outline outline = outline_of(plan, role);
    call.statements.push_back(
        text("auto {} = at::from_blob({}, at::IntArrayRef{{{}}}, at::IntArrayRef{{{}}}, type){};",
             "ABC"[role], pointers[plan.has_memory(role) ? role : kA], listed(outline.shape),
             listed(outline.strides), plan.matrix(role).conjugated ? ".conj()" : ""));
  }
  const Product& product = plan.product;
  call.statements.push_back(plan.routine->scales ? text("at::{}_out(C, C, A, B, {}, {});", function,
                                                        scalar(product.beta), scalar(product.alpha))
                                                 : text("at::{}_out(C, A, B);", function));
  return call;
}

}  // namespace tensorsan::exporting
