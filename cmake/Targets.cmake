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

# One static library from every source file in a folder. The rest are the parts that it may use.
function(tensorsan_part name folder)
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  add_library(tensorsan_${name} STATIC ${sources})
  set_property(GLOBAL APPEND PROPERTY TENSORSAN_PARTS tensorsan_${name})
  list(TRANSFORM ARGN PREPEND tensorsan_)
  target_link_libraries(tensorsan_${name} PUBLIC tensorsan_options ${ARGN})
endfunction()
