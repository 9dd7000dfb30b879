# Elsewhere, use pybind11_add_module and put dlpack/dlpack.h on the include path.
Python_add_library(example_pybind11 MODULE WITH_SOABI example.cpp)
target_link_libraries(example_pybind11 PRIVATE tensorsan_warnings)
