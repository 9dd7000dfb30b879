find_package(GTest)
if(NOT GTest_FOUND)
  set(reason "GoogleTest is missing: install gtest (conda-forge) or libgtest-dev (Debian)")
  message(STATUS "Unit tests will be skipped. ${reason}")
  # A skipped test shows in every ctest summary; an absent one would not.
  add_test(NAME unit_tests COMMAND "${CMAKE_COMMAND}" -E echo "Skipped. ${reason}")
  set_tests_properties(unit_tests PROPERTIES SKIP_REGULAR_EXPRESSION "Skipped")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(tensorsan_unit_tests ${sources})
get_property(parts GLOBAL PROPERTY TENSORSAN_PARTS)
target_link_libraries(tensorsan_unit_tests PRIVATE ${parts} GTest::gtest_main)
set_source_files_properties(known_bugs_test.cpp PROPERTIES COMPILE_DEFINITIONS
  "TENSORSAN_KNOWN_BUGS=\"${PROJECT_SOURCE_DIR}/harness/known-bugs.json\"")
# Optimising the assertions takes far longer than running them.
target_compile_options(tensorsan_unit_tests PRIVATE -O0)
tensorsan_compile_by_folder(tensorsan_unit_tests)

include(GoogleTest)
# The slowest takes 5 s, but minutes in the builds of ci/self-check.
gtest_discover_tests(tensorsan_unit_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)
