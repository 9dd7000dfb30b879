add_executable(gemm-rate gemm_rate.cpp)
target_link_libraries(gemm-rate PRIVATE tensorsan_runtimes)
set_target_properties(gemm-rate PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/benchmarks")
