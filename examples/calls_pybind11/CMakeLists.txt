# Elsewhere, use pybind11_add_module.
Python_add_library(smoothing MODULE WITH_SOABI smoothing.cpp)
target_link_libraries(smoothing PRIVATE tensorsan_warnings)
