# The targets themselves are part of the worker. This builds what joins them to libFuzzer.
file(GLOB_RECURSE seeds CONFIGURE_DEPENDS corpus/*.tsn)
add_custom_command(OUTPUT seeds.stamp DEPENDS ${seeds} VERBATIM
  COMMAND "${CMAKE_COMMAND}" -E rm -rf "${TENSORSAN_LIB_DIR}/corpus"
  COMMAND "${CMAKE_COMMAND}" -E copy_directory "${CMAKE_CURRENT_SOURCE_DIR}/corpus"
    "${TENSORSAN_LIB_DIR}/corpus"
  COMMAND "${CMAKE_COMMAND}" -E touch seeds.stamp)
add_custom_target(tensorsan_seeds DEPENDS seeds.stamp)
add_dependencies(tensorsan tensorsan_seeds)

if(NOT TENSORSAN_LIBFUZZER)
  message(STATUS "This compiler has no libFuzzer; `tensorsan fuzz` will use its plain engine")
  return()
endif()

add_library(tensorsan_entry_points OBJECT libfuzzer/entry_points.cpp)
target_link_libraries(tensorsan_entry_points PUBLIC tensorsan_options)

add_library(tensorsan_libfuzzer MODULE libfuzzer/preloaded.cpp)
target_link_libraries(tensorsan_libfuzzer PRIVATE tensorsan_entry_points "${TENSORSAN_LIBFUZZER}")
target_link_options(tensorsan_libfuzzer PRIVATE LINKER:--wrap=__sanitizer_set_death_callback
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libfuzzer/preloaded.map")
set_target_properties(tensorsan_libfuzzer PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${TENSORSAN_LIB_DIR}")
add_dependencies(tensorsan tensorsan_libfuzzer)

if(NOT Python_Development.Embed_FOUND)
  message(STATUS "This Python has no libpython, so the libFuzzer executables are not built")
  return()
endif()

foreach(name descriptors programs gemm)
  set(target tensorsan-fuzz-${name})
  add_executable(${target} libfuzzer/standalone.cpp)
  target_compile_definitions(${target} PRIVATE TENSORSAN_FUZZ_TARGET="${name}"
    TENSORSAN_PYTHON="${Python_EXECUTABLE}" TENSORSAN_COMPILER="${CMAKE_CXX_COMPILER}")
  target_link_libraries(${target} PRIVATE tensorsan_entry_points Python::Python)
  target_link_options(${target} PRIVATE -fsanitize=address,fuzzer)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${TENSORSAN_BIN_DIR}")
  add_dependencies(${target} tensorsan)
endforeach()
