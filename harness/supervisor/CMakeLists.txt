tensorsan_part(supervisor TREES campaigns export findings listing processes report USES core scenarios)
set_source_files_properties(processes/installation.cpp PROPERTIES COMPILE_DEFINITIONS
  "TENSORSAN_VERSION=\"${PROJECT_VERSION}\";TENSORSAN_PYTHON=\"${Python_EXECUTABLE}\";\
TENSORSAN_COMPILER=\"${CMAKE_CXX_COMPILER}\";TENSORSAN_ASAN_RUNTIME=\"${TENSORSAN_ASAN_RUNTIME}\";\
TENSORSAN_TSAN_RUNTIME=\"${TENSORSAN_TSAN_RUNTIME}\"")
set_source_files_properties(export/trial.cpp PROPERTIES COMPILE_DEFINITIONS
  "TENSORSAN_COMPILER=\"${CMAKE_CXX_COMPILER}\"")

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(tensorsan ${cli_sources})
target_link_libraries(tensorsan PRIVATE tensorsan_supervisor)
set_target_properties(tensorsan PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${TENSORSAN_BIN_DIR}")
tensorsan_run_time_files(export/helpers export *.hpp *.py)

# The supervisor mostly waits, and optimising it would double the time to a first result.
foreach(target tensorsan tensorsan_supervisor)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
