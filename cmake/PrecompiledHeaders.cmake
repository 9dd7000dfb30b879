# Parsing headers takes a large part of the build. Only clang builds use these, so GCC builds and the linter
# still notice a missing include; ci/tidy.py lists the standard ones too.
if(CMAKE_DISABLE_PRECOMPILE_HEADERS OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  return()
endif()

# The first target makes the header, and the others, which must have the same flags, use it too.
function(tensorsan_precompile maker)
  target_precompile_headers(${maker} PRIVATE <algorithm> <array> <atomic> <chrono> <complex>
    <filesystem> <functional> <map> <memory> <mutex> <optional> <set> <span> <string> <vector>)
  foreach(target IN LISTS ARGN)
    if(TARGET ${target})
      target_compile_options(${target} PRIVATE -fPIC)
      target_precompile_headers(${target} REUSE_FROM ${maker})
    endif()
  endforeach()
endfunction()

tensorsan_precompile(tensorsan_core tensorsan_scenarios tensorsan_memory tensorsan_runtimes
  tensorsan_worker)
tensorsan_precompile(tensorsan_hunt tensorsan_hunt_cpython)
tensorsan_precompile(tensorsan_supervisor tensorsan tensorsan_unit_tests)
