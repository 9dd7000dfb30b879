add_library(tensorsan_warnings INTERFACE)
target_compile_options(tensorsan_warnings INTERFACE
  -Wall -Wextra -Wshadow $<$<BOOL:${TENSORSAN_WERROR}>:-Werror>
  # GCC 12 gives these for correct uses of std::string and std::optional.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>)
target_include_directories(tensorsan_warnings SYSTEM INTERFACE "${TENSORSAN_VENDOR_DIR}")

add_library(tensorsan_options INTERFACE)
target_link_libraries(tensorsan_options INTERFACE tensorsan_warnings Threads::Threads
  ${CMAKE_DL_LIBS})
target_include_directories(tensorsan_options INTERFACE "${PROJECT_SOURCE_DIR}"
  "${PROJECT_SOURCE_DIR}/harness" "${PROJECT_SOURCE_DIR}/include")
if(TENSORSAN_UBSAN)
  # Trapping needs no runtime library, so it works beside whichever sanitizer is preloaded.
  target_compile_options(tensorsan_options INTERFACE -fsanitize=undefined -fno-sanitize=vptr
    $<IF:$<CXX_COMPILER_ID:GNU>,-fsanitize-undefined-trap-on-error,-fsanitize-trap=undefined>
    $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>
    # With these GCC cannot compare addresses in constant expressions.
    $<$<CXX_COMPILER_ID:GNU>:-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute>)
endif()

# Most of a file's compile time goes on the templates of its headers, so the files of one folder are
# compiled as one. Their private names must therefore differ.
function(tensorsan_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TENSORSAN_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# One static library from every source file in some folders, given after FOLDERS, or in and below
# them, after TREES. USES names the other parts that it may call.
function(tensorsan_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "FOLDERS;TREES;USES")
  list(TRANSFORM part_FOLDERS APPEND /*.cpp)
  list(TRANSFORM part_TREES APPEND /*.cpp)
  if(part_FOLDERS)
    file(GLOB sources CONFIGURE_DEPENDS ${part_FOLDERS})
  endif()
  if(part_TREES)
    file(GLOB_RECURSE nested_sources CONFIGURE_DEPENDS ${part_TREES})
  endif()
  add_library(tensorsan_${name} STATIC ${sources} ${nested_sources})
  set_property(GLOBAL APPEND PROPERTY TENSORSAN_PARTS tensorsan_${name})
  list(TRANSFORM part_USES PREPEND tensorsan_)
  target_link_libraries(tensorsan_${name} PUBLIC tensorsan_options ${part_USES})
endfunction()

# A library that the program loads or preloads from lib/tensorsan.
function(tensorsan_loaded_library name type)
  add_library(tensorsan_${name} ${type} ${ARGN})
  set_target_properties(tensorsan_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${TENSORSAN_LIB_DIR}")
  if(NOT (TENSORSAN_HUNT_APART AND name MATCHES "^hunt"))
    add_dependencies(tensorsan tensorsan_${name})
  endif()
endfunction()

# Copies the files in and below `folder` that match the patterns to lib/tensorsan/`destination`.
function(tensorsan_run_time_files folder destination)
  set(source "${CMAKE_CURRENT_SOURCE_DIR}/${folder}")
  list(TRANSFORM ARGN PREPEND "${source}/")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${source}" ${ARGN})
  foreach(file IN LISTS files)
    set(copy "${TENSORSAN_LIB_DIR}/${destination}/${file}")
    add_custom_command(OUTPUT "${copy}" DEPENDS "${source}/${file}" VERBATIM
      COMMAND "${CMAKE_COMMAND}" -E copy "${source}/${file}" "${copy}")
    list(APPEND copies "${copy}")
  endforeach()
  file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}" "${source}")
  string(MAKE_C_IDENTIFIER "tensorsan_files_${name}" target)
  add_custom_target(${target} DEPENDS ${copies})
  add_dependencies(tensorsan ${target})
endfunction()
