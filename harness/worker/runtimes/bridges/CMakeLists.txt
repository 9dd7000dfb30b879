tensorsan_run_time_files(. bridges *.cpp)

# The bridges are compiled at run time, for the tested environment. This target is never built; it
# gives the linter their flags.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tensorsan_bridges OBJECT EXCLUDE_FROM_ALL ${sources})
target_compile_definitions(tensorsan_bridges PRIVATE TENSORSAN_SCALAR=float)
target_link_libraries(tensorsan_bridges PRIVATE tensorsan_warnings Python::Module)
target_include_directories(tensorsan_bridges PRIVATE "${PROJECT_SOURCE_DIR}/harness/core/gemm")
target_include_directories(tensorsan_bridges SYSTEM PRIVATE "${Python_SITEARCH}/torch/include")
