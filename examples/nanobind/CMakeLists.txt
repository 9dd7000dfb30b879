execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
# 2.10 is the first release that exports versioned tensors.
find_package(nanobind 2.10 CONFIG QUIET PATHS "${nanobind_hint}" NO_DEFAULT_PATH)
if(NOT nanobind_FOUND)
  message(STATUS "nanobind 2.10 or later is not installed: skipping example_nanobind")
  return()
endif()

# NOSTRIP keeps names in stack traces. NB_SUPPRESS_WARNINGS makes its headers system headers.
nanobind_add_module(example_nanobind NOSTRIP NB_SUPPRESS_WARNINGS example.cpp)
target_link_libraries(example_nanobind PRIVATE tensorsan_warnings)
# Keeps linters away from nanobind's own sources.
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
