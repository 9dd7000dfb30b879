set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test-libraries")

function(planted_blas target)
  add_library(${target} MODULE sgemm.cpp)
  target_link_libraries(${target} PRIVATE tensorsan_warnings)
  target_compile_definitions(${target} PRIVATE PLANTED_TABLE="../planted_blas/faults.def")
  target_compile_options(${target} PRIVATE -g1 ${ARGN})
endfunction()

planted_blas(planted_blas)
# The faulty twin in repro/.
planted_blas(planted_blas_long_k -DPLANTED_ALWAYS=long_k_full_tile)
if(TENSORSAN_LIBFUZZER)
  planted_blas(planted_blas_covered -fsanitize-coverage=inline-8bit-counters,pc-table)
endif()
