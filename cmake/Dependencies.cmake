# All dependencies are used as headers, so the worker loads nothing into the tested process.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.Embed)
find_package(Threads REQUIRED)

# They are looked for beside that Python too: in its conda prefix, or inside wheels.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import sys; print(sys.prefix, *sys.path[1:], sep=';', end='')"
  OUTPUT_VARIABLE python_folders)
foreach(folder IN LISTS python_folders)
  foreach(package . cmeel.prefix nlohmann_json tvm_ffi pybind11)
    list(APPEND header_hints "${folder}/${package}/include")
  endforeach()
endforeach()

# Only the named folder is put on the include path: a conda prefix holds much else.
set(TENSORSAN_VENDOR_DIR "${TENSORSAN_LIB_DIR}/include")
file(MAKE_DIRECTORY "${TENSORSAN_VENDOR_DIR}")
function(tensorsan_find_headers folder header advice)
  find_path(${folder}_INCLUDE_DIR "${folder}/${header}" HINTS ${header_hints})
  if(NOT ${folder}_INCLUDE_DIR)
    message(FATAL_ERROR "${folder}/${header} is missing: install ${advice}")
  endif()
  file(COPY "${${folder}_INCLUDE_DIR}/${folder}" DESTINATION "${TENSORSAN_VENDOR_DIR}")
endfunction()

tensorsan_find_headers(fmt format.h "fmt (conda-forge), libfmt-dev (Debian) or cmeel-fmt (pip)")
tensorsan_find_headers(nlohmann json.hpp
  "nlohmann_json (conda-forge), nlohmann-json3-dev (Debian) or nlohmann-json (pip)")
tensorsan_find_headers(dlpack dlpack.h "dlpack 1.3 (conda-forge) or apache-tvm-ffi (pip)")
tensorsan_find_headers(pybind11 pybind11.h "pybind11 (conda-forge or pip)")

# Only the `eigen` GEMM back end needs this.
find_path(Eigen_INCLUDE_DIR Eigen/Core HINTS ${header_hints} PATH_SUFFIXES eigen3)
if(Eigen_INCLUDE_DIR)
  file(COPY "${Eigen_INCLUDE_DIR}/Eigen" DESTINATION "${TENSORSAN_VENDOR_DIR}")
endif()

# The first of the named files that the compiler has. Empty if there is none.
function(tensorsan_find_runtime variable)
  foreach(name IN LISTS ARGN)
    execute_process(COMMAND "${CMAKE_CXX_COMPILER}" "-print-file-name=${name}"
      OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(IS_ABSOLUTE "${path}" AND EXISTS "${path}")
      file(REAL_PATH "${path}" path)
      set(${variable} "${path}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

set(arch "${CMAKE_SYSTEM_PROCESSOR}")
tensorsan_find_runtime(TENSORSAN_ASAN_RUNTIME libclang_rt.asan.so libclang_rt.asan-${arch}.so libasan.so)
tensorsan_find_runtime(TENSORSAN_TSAN_RUNTIME libclang_rt.tsan.so libclang_rt.tsan-${arch}.so libtsan.so)
tensorsan_find_runtime(TENSORSAN_LIBFUZZER
  libclang_rt.fuzzer_no_main.a libclang_rt.fuzzer_no_main-${arch}.a)
