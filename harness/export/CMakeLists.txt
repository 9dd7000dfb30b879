tensorsan_part(export "${CMAKE_CURRENT_SOURCE_DIR}" supervisor gemm)
set_source_files_properties(trial.cpp PROPERTIES COMPILE_DEFINITIONS
  "TENSORSAN_COMPILER=\"${CMAKE_CXX_COMPILER}\"")
target_link_libraries(tensorsan PRIVATE tensorsan_export)

file(GLOB helper_files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/helpers" helpers/*.*)
foreach(file IN LISTS helper_files)
  configure_file("helpers/${file}" "${TENSORSAN_LIB_DIR}/export/${file}" COPYONLY)
endforeach()
