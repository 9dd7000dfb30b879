# Correct libraries, to copy from and to show that tensorsan raises no false alarm.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test-libraries")
add_compile_options(-g)

add_subdirectory(calls_pybind11)
add_subdirectory(calls_torch_op)
add_subdirectory(cpp_library)
add_subdirectory(nanobind)
add_subdirectory(pybind11)
