#include "worker/gemm/tensor_backend.hpp"

#include <dlfcn.h>

#include <map>

#include "core/gemm/conventions.hpp"
#include "core/gemm/kernel_families.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "worker/gemm/blas_library.hpp"
#include "worker/memory/sanitizer.hpp"

namespace tensorsan {
namespace {

class CompiledBackend : public gemm::Backend {
 public:
  void load(std::string_view dtype, const std::string& path) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* function = library == nullptr ? nullptr : dlsym(library, "tensorsan_multiply");
    if (function == nullptr) throw Refusal{"OSError", dlerror()};
    by_dtype_[dtype] = reinterpret_cast<MultiplyFunction*>(function);
  }

  std::string multiply(const Product& product) override {
    const char* refusal = by_dtype_.at(product.dtype)(&product);
    return refusal == nullptr ? "" : refusal;
  }

 private:
  std::map<std::string_view, MultiplyFunction*> by_dtype_;
};

class PythonBackend : public gemm::Backend {
 public:
  explicit PythonBackend(py::Ref function) : function_(std::move(function)) {}

  void find_blas(const std::string& path, const std::string& family) {
    try {
      blas_.emplace(path, family);
      kernel_owner = blas_->name;
      kernels = blas_->kernels;
    } catch (const InputError&) {
      blas_.reset();  // It was built without one.
    }
  }

  std::string multiply(const Product& product) override {
    if (blas_) blas_->use_threads(product.threads);
    const std::string_view routine = product.routine;
    const bool is_batched = routine == "bmm" || routine == "baddbmm" || product.batches != 1;
    // Where one factor is shared and the other is not, matmul is left to broadcast it.
    const bool broadcasts = routine == "matmul" && product.a.batches != product.b.batches;
    const auto factor = [&](const Matrix& matrix) {
      return operand(matrix, product, is_batched && !(broadcasts && matrix.batches == 1),
                     PyBUF_READ);
    };
    try {
      function_(routine, std::string_view(product.dtype), factor(product.a), factor(product.b),
                operand(product.c, product, is_batched, PyBUF_WRITE),
                Shape{product.alpha[0], product.alpha[1]}, Shape{product.beta[0], product.beta[1]},
                int64_t{product.threads});
    } catch (const Refusal& refusal) {
      return text("{}: {}", refusal.type, refusal.message);
    }
    return {};
  }

 private:
  static py::Ref operand(const Matrix& matrix, const Product& product, bool is_batched,
                         int access) {
    Shape shape = {matrix.rows, matrix.columns};
    Shape strides = {matrix.row_stride, matrix.column_stride};
    if (matrix.is_vector) {
      const bool is_scalar = &matrix == &product.c && product.a.is_vector;
      shape.assign(is_scalar ? 0 : 1, matrix.rows * matrix.columns);
      strides.assign(shape.size(), matrix.leading);
    } else if (is_batched) {
      shape.insert(shape.begin(), product.batches);
      strides.insert(strides.begin(), matrix.batch_stride);
    }
    const py::Ref memory =
        py::Ref::own(PyMemoryView_FromMemory(matrix.data + matrix.lowest * product.element_size,
                                             matrix.span * product.element_size, access));
    return py::Ref::own(Py_BuildValue("OLOOi", memory.get(), static_cast<long long>(-matrix.lowest),
                                      py::wrap(shape).get(), py::wrap(strides).get(),
                                      int(matrix.conjugated)));
  }

  py::Ref function_;
  std::optional<gemm::BlasLibrary> blas_;
};

std::string eigen_family(const std::string& wanted) {
  const auto families = gemm::runnable_families("eigen");
  if (contains(families, wanted)) return wanted;
  return families.empty() ? "" : families.front();
}

}  // namespace

std::unique_ptr<gemm::Backend> make_tensor_backend(const std::string& name, const py::Ref& bridges,
                                                   const std::string& family) {
  const py::Ref described =
      py::Ref::own(PyImport_ImportModule("tensorsan._products"))
          .attribute("describe")(name, bridges, kSanitizerNames[int(sanitizer::active())],
                                 eigen_family(family));
  const auto word = [&](const char* field) { return described.attribute(field).string(); };
  RuntimeInfo info = {name, word("library"), {}, {}, {}};
  for (const py::Ref& routine : described.attribute("routines").items())
    info.abilities.insert(routine.string());
  for (const py::Ref& dtype : described.attribute("dtypes").items())
    info.dtypes.push_back(find_dtype(dtype.string()));

  std::unique_ptr<gemm::Backend> backend;
  if (const auto paths = described.attribute("compiled").items(); !paths.empty()) {
    auto compiled = std::make_unique<CompiledBackend>();
    for (size_t i = 0; i < paths.size(); ++i)
      compiled->load(info.dtypes[i]->name, paths[i].string());
    backend = std::move(compiled);
  } else {
    auto scripted = std::make_unique<PythonBackend>(described.attribute("multiply"));
    if (!word("blas").empty()) scripted->find_blas(word("blas"), family);
    backend = std::move(scripted);
  }
  backend->info = std::move(info);
  backend->version = word("version");
  if (word("blas").empty()) {
    backend->kernel_owner = word("kernel_owner");
    backend->kernels = word("kernels");
  }
  backend->conventions = gemm::conventions_of(name);
  return backend;
}

}  // namespace tensorsan
