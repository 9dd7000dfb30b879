# An extension whose functions have planted faults. It is built as a user's would be.
Python_add_library(planted_calls MODULE WITH_SOABI module.cpp)
target_link_libraries(planted_calls PRIVATE tensorsan_warnings)
target_compile_definitions(planted_calls PRIVATE PLANTED_TABLE="../planted_calls/faults.def")
# An optimiser may remove a fault, since most are undefined behaviour.
target_compile_options(planted_calls PRIVATE -g1 -O0)
set_target_properties(planted_calls PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test-libraries")
