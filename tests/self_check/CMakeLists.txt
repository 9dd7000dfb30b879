# ci/self-check builds these with a sanitizer. An ordinary build only gives the linter their flags.

# The program again, without the worker's libraries: those must not be instrumented.
get_target_property(cli_sources tensorsan SOURCES)
add_executable(tensorsan_supervisor_alone EXCLUDE_FROM_ALL ${cli_sources})
target_link_libraries(tensorsan_supervisor_alone PRIVATE tensorsan_supervisor)
target_compile_options(tensorsan_supervisor_alone PRIVATE -O0)
set_target_properties(tensorsan_supervisor_alone PROPERTIES OUTPUT_NAME tensorsan
  EXPORT_COMPILE_COMMANDS OFF RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/checked/bin")

add_executable(tensorsan_fuzz_parsers EXCLUDE_FROM_ALL fuzz_parsers.cpp)
target_link_libraries(tensorsan_fuzz_parsers PRIVATE tensorsan_supervisor)
target_link_options(tensorsan_fuzz_parsers PRIVATE -fsanitize=fuzzer)
target_compile_definitions(tensorsan_fuzz_parsers PRIVATE
  TENSORSAN_SAMPLES="${PROJECT_SOURCE_DIR}/tests/formats")
set_target_properties(tensorsan_fuzz_parsers PROPERTIES OUTPUT_NAME fuzz-parsers
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/checked/bin")
