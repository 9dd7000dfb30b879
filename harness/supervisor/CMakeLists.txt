tensorsan_part(supervisor TREES campaigns export findings listing processes report USES core scenarios)

set(python "${Python_EXECUTABLE}")
set(compiler "${CMAKE_CXX_COMPILER}")
set(asan "${TENSORSAN_ASAN_RUNTIME}")
set(tsan "${TENSORSAN_TSAN_RUNTIME}")
option(TENSORSAN_PORTABLE "Keep this machine's paths out of the program, for use on others" OFF)
if(TENSORSAN_PORTABLE)
  set(python "")
  set(compiler c++)
  cmake_path(GET asan FILENAME asan)
  cmake_path(GET tsan FILENAME tsan)
endif()
set_source_files_properties(processes/installation.cpp PROPERTIES COMPILE_DEFINITIONS
  "TENSORSAN_VERSION=\"${PROJECT_VERSION}\";TENSORSAN_PYTHON=\"${python}\";\
TENSORSAN_COMPILER=\"${compiler}\";TENSORSAN_ASAN_RUNTIME=\"${asan}\";\
TENSORSAN_TSAN_RUNTIME=\"${tsan}\"")
set_source_files_properties(export/trial.cpp PROPERTIES COMPILE_DEFINITIONS
  "TENSORSAN_COMPILER=\"${compiler}\"")

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(tensorsan ${cli_sources})
target_link_libraries(tensorsan PRIVATE tensorsan_supervisor)
set_target_properties(tensorsan PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${TENSORSAN_BIN_DIR}")
tensorsan_run_time_files(export/helpers export *.hpp *.py *.jl)

# The supervisor mostly waits, and optimising it would double the time to a first result.
foreach(target tensorsan tensorsan_supervisor)
  target_compile_options(${target} PRIVATE -O0)
  tensorsan_compile_by_folder(${target})
endforeach()
# It searches symbol tables of a million entries.
set_source_files_properties(processes/elf_file.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS -O2)
