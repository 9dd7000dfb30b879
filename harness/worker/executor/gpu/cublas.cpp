#include "worker/executor/gpu/cublas.hpp"

#include <dlfcn.h>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "worker/executor/gpu/device.hpp"
#include "worker/runtimes/cuda/device_backend.hpp"
#include "worker/runtimes/cuda/device_exchange.hpp"
#include "worker/runtimes/cuda/gpu.hpp"

namespace tensorsan {
namespace {

void* module = nullptr;
DeviceBackend* backend = nullptr;

template <typename Function>
Function* entry(const char* name) {
  return reinterpret_cast<Function*>(dlsym(module, name));
}

}  // namespace

std::unique_ptr<gemm::Backend> make_cublas_backend() {
  const std::string path = device_support("FOLDER").string() + "/libtensorsan_cublas.so";
  module = dlopen(path.c_str(), RTLD_NOW);
  if (module == nullptr) throw InputError(text("cannot load cuBLAS: {}", dlerror()));
  auto made =
      std::make_unique<DeviceBackend>(entry<MultiplyFunction>("tensorsan_multiply"), drain_device);
  made->info.name = made->info.library = kCublas;
  made->info.abilities = {"gemm", "gemv", "syrk", "symm", "symv", "quick"};
  for (const char* name : {"float32", "float64", "complex64", "complex128"}) {
    made->info.dtypes.push_back(find_dtype(name));
  }
  const auto version = entry<int(int)>("tensorsan_cublas_version");
  made->version = text("{}.{}.{}", version(0), version(1), version(2));
  backend = made.get();
  return made;
}

void start_cublas() {
  if (backend == nullptr) return;
  if (const char* why = entry<const char*()>("tensorsan_start_cublas")()) {
    throw std::runtime_error(text("cublasCreate gave {}", why));
  }
  backend->start(*gpu().device);
}

}  // namespace tensorsan
