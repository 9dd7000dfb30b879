# The planted libraries again, compiled with ASan, for the peers that users would rebuild for. The
# preloaded runtime supplies its symbols.
foreach(original IN ITEMS planted planted_blas planted_calls)
  get_target_property(sources ${original} SOURCES)
  get_target_property(folder ${original} SOURCE_DIR)
  list(TRANSFORM sources PREPEND "${folder}/")
  add_library(${original}_asan MODULE ${sources})
  foreach(property IN ITEMS COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_LIBRARIES
      PREFIX SUFFIX)
    get_target_property(value ${original} ${property})
    if(NOT value MATCHES NOTFOUND)
      set_target_properties(${original}_asan PROPERTIES ${property} "${value}")
    endif()
  endforeach()
  target_compile_options(${original}_asan PRIVATE -fsanitize=address)
  set_target_properties(${original}_asan PROPERTIES OUTPUT_NAME ${original} EXPORT_COMPILE_COMMANDS OFF
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test-libraries/asan")
endforeach()

add_executable(gemm-rate gemm_rate.cpp)
target_link_libraries(gemm-rate PRIVATE tensorsan_runtimes)
set_target_properties(gemm-rate PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/benchmarks")
