# All dependencies are used as headers, so the worker loads nothing into the tested process.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Threads REQUIRED)

# They are looked for beside that Python too: in its conda prefix, or inside wheels.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import sys; print(sys.prefix, end='')"
  OUTPUT_VARIABLE python_prefix)
set(header_hints
  "${python_prefix}/include"
  "${Python_SITEARCH}/cmeel.prefix/include"
  "${Python_SITEARCH}/nlohmann_json/include"
  "${Python_SITEARCH}/tvm_ffi/include"
  "${Python_SITEARCH}/pybind11/include")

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

# The compiler's own sanitizer runtime, which the supervisor preloads. Empty if there is none.
function(tensorsan_find_runtime variable short_name)
  set(names "lib${short_name}.so")
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    list(PREPEND names "libclang_rt.${short_name}.so"
      "libclang_rt.${short_name}-${CMAKE_SYSTEM_PROCESSOR}.so")
  endif()
  foreach(name IN LISTS names)
    execute_process(COMMAND "${CMAKE_CXX_COMPILER}" "-print-file-name=${name}"
      OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(IS_ABSOLUTE "${path}" AND EXISTS "${path}")
      file(REAL_PATH "${path}" path)
      set(${variable} "${path}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

tensorsan_find_runtime(TENSORSAN_ASAN_RUNTIME asan)
tensorsan_find_runtime(TENSORSAN_TSAN_RUNTIME tsan)
