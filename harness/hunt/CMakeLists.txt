tensorsan_part(hunt_journal journal protocol)
set_source_files_properties(journal/journal.cpp PROPERTIES COMPILE_OPTIONS
  "${TENSORSAN_TEMPLATE_OPTIONS}")
tensorsan_part(hunt_driver driver hunt_journal supervisor)
target_link_libraries(tensorsan PRIVATE tensorsan_hunt_driver)

# Preloaded into every process of the hunted command, so it cannot need Python's symbols.
file(GLOB agent_sources CONFIGURE_DEPENDS agent/*.cpp)
add_library(tensorsan_hunt SHARED ${agent_sources})
target_link_libraries(tensorsan_hunt PRIVATE tensorsan_hunt_journal tensorsan_oracle)

# Loaded by the agent where it finds CPython.
file(GLOB cpython_sources CONFIGURE_DEPENDS cpython/*.cpp)
add_library(tensorsan_hunt_cpython MODULE ${cpython_sources})
target_link_libraries(tensorsan_hunt_cpython PRIVATE tensorsan_hunt tensorsan_hunt_journal
  tensorsan_runtimes)

set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
foreach(library IN ITEMS tensorsan_hunt tensorsan_hunt_cpython)
  target_link_options(${library} PRIVATE "LINKER:--version-script=${exports}")
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${TENSORSAN_LIB_DIR}"
    CXX_VISIBILITY_PRESET default LINK_DEPENDS "${exports}")
  add_dependencies(tensorsan ${library})
endforeach()

if(TENSORSAN_TESTS)
  add_executable(hunted_native "${PROJECT_SOURCE_DIR}/tests/hunted/native.cpp")
  target_compile_options(hunted_native PRIVATE -g -O0)
  set_target_properties(hunted_native PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test-libraries")
endif()
