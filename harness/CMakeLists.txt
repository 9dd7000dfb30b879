tensorsan_part(support support)
tensorsan_part(program program support)
tensorsan_part(scenarios "${PROJECT_SOURCE_DIR}/scenarios" program)
tensorsan_part(protocol protocol program)
# These are mostly a library's templates, which take a minute to compile with checks.
set(TENSORSAN_TEMPLATE_OPTIONS -O1 -fno-sanitize=undefined)
set_source_files_properties(support/format.cpp protocol/messages.cpp PROPERTIES COMPILE_OPTIONS
  "${TENSORSAN_TEMPLATE_OPTIONS}")
tensorsan_part(oracle oracle protocol)
tensorsan_part(schedule schedule protocol)
tensorsan_part(gemm gemm oracle)
# The one hot loop of our own. Overflow checks would keep it from being vectorised.
set_source_files_properties(gemm/matrix_vector.cpp PROPERTIES COMPILE_OPTIONS
  "-fopenmp-simd;-fno-sanitize=undefined")
tensorsan_part(runtimes runtimes gemm schedule)
target_link_libraries(tensorsan_runtimes PUBLIC Python::Module)

file(GLOB worker_sources CONFIGURE_DEPENDS worker/*.cpp server/*.cpp
  "${PROJECT_SOURCE_DIR}/fuzzers/*.cpp")
add_library(tensorsan_worker MODULE ${worker_sources})
target_link_libraries(tensorsan_worker PRIVATE tensorsan_runtimes tensorsan_scenarios)
set_target_properties(tensorsan_worker PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${TENSORSAN_LIB_DIR}")

tensorsan_part(supervisor supervisor protocol scenarios)
set_source_files_properties(supervisor/installation.cpp PROPERTIES COMPILE_DEFINITIONS
  "TENSORSAN_VERSION=\"${PROJECT_VERSION}\";TENSORSAN_PYTHON=\"${Python_EXECUTABLE}\";\
TENSORSAN_COMPILER=\"${CMAKE_CXX_COMPILER}\";TENSORSAN_ASAN_RUNTIME=\"${TENSORSAN_ASAN_RUNTIME}\";\
TENSORSAN_TSAN_RUNTIME=\"${TENSORSAN_TSAN_RUNTIME}\"")
tensorsan_part(report report supervisor)

# What the program needs at run time, beside the worker.
file(GLOB_RECURSE run_time_files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  python/*.py python/*.typed bridges/*.[ch]pp *.jl)
foreach(file IN LISTS run_time_files ITEMS known-bugs.json)
  add_custom_command(OUTPUT "${TENSORSAN_LIB_DIR}/${file}" DEPENDS "${file}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E copy "${CMAKE_CURRENT_SOURCE_DIR}/${file}"
      "${TENSORSAN_LIB_DIR}/${file}")
  list(APPEND copied_files "${TENSORSAN_LIB_DIR}/${file}")
endforeach()
add_custom_target(tensorsan_files DEPENDS ${copied_files})

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(tensorsan ${cli_sources})
target_link_libraries(tensorsan PRIVATE tensorsan_report)
set_target_properties(tensorsan PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${TENSORSAN_BIN_DIR}")
add_dependencies(tensorsan tensorsan_worker tensorsan_files)

add_subdirectory("${PROJECT_SOURCE_DIR}/fuzzers" fuzzers)
add_subdirectory(cuda)
add_subdirectory(export)
add_subdirectory(hunt)
add_subdirectory(julia)

# The supervisor mostly waits, and optimising it would double the time to a first result.
foreach(target tensorsan tensorsan_supervisor tensorsan_report tensorsan_export tensorsan_hunt_driver)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

# The bridges are compiled at run time, for the tested environment. This target is never built; it
# gives the linter their flags.
add_library(tensorsan_bridges OBJECT EXCLUDE_FROM_ALL bridges/pybind11_bridge.cpp
  bridges/libtorch_bridge.cpp bridges/aten_product.cpp bridges/eigen_product.cpp)
target_compile_definitions(tensorsan_bridges PRIVATE TENSORSAN_SCALAR=float)
target_link_libraries(tensorsan_bridges PRIVATE tensorsan_warnings Python::Module)
target_include_directories(tensorsan_bridges SYSTEM PRIVATE "${Python_SITEARCH}/torch/include")
