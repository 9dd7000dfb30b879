#pragma once

#include <string>
#include <string_view>

namespace tensorsan::gemm {

// A loaded BLAS: how it spells its symbols, and what it says of itself.
class BlasLibrary {
 public:
  // Throws InputError if the file cannot be loaded or has no routine that we know. `family` may be
  // empty, or another library's.
  BlasLibrary(const std::string& path, const std::string& family);

  // Such as "dgemm". Null if it has none.
  void* fortran(std::string_view routine) const;
  void* cblas(std::string_view routine) const;
  void use_threads(int count);

  std::string name;  // "openblas", "blis", "mkl", or else from the file's name.
  std::string version;
  std::string kernels;
  bool has_wide_integers = false;

 private:
  struct Spelling {
    std::string_view prefix, fortran_suffix, c_suffix;
  };
  void* find_any_routine();
  // A function that lies in the same file as the routines, not in one that they merely use.
  template <typename Function>
  Function* own(std::string_view symbol) const;
  void identify(const std::string& family);
  void select_blis_family(const std::string& family) const;

  void* handle_;
  void* base_ = nullptr;
  Spelling spelling_;
  void (*set_threads_)(int64_t) = nullptr;
  int threads_ = 1;
};

}  // namespace tensorsan::gemm
