# Elsewhere, use torch.utils.cpp_extension or find_package(Torch).
execute_process(COMMAND "${Python_EXECUTABLE}" -c
  "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE torch_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
# A wheel has the headers in the package, and conda has them in its prefix.
find_path(torch_INCLUDE_DIR torch/csrc/stable/library.h NO_DEFAULT_PATH
  PATHS "${torch_folder}/include" "${torch_folder}/../../../../include")
if(NOT torch_folder OR NOT torch_INCLUDE_DIR)
  message(STATUS "PyTorch 2.10 or later is not installed: skipping rowops")
  return()
endif()

Python_add_library(rowops MODULE WITH_SOABI rowops.cpp)
target_include_directories(rowops SYSTEM PRIVATE "${torch_INCLUDE_DIR}")
target_link_libraries(rowops PRIVATE tensorsan_warnings "${torch_folder}/lib/libtorch_cpu.so")
