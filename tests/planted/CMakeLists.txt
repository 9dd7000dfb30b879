# Libraries with planted faults. They are built as a user's library would be, without our options.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test-libraries")

function(planted_library target table)
  target_link_libraries(${target} PRIVATE tensorsan_warnings Threads::Threads)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/include")
  target_compile_definitions(${target} PRIVATE PLANTED_TABLE="${table}")
  # An optimiser may remove a fault, since most are undefined behaviour.
  # The Valgrind of ci/bench may be too old for clang's default debugging format.
  target_compile_options(${target} PRIVATE -gdwarf-4 -O0)
endfunction()

Python_add_library(planted MODULE WITH_SOABI
  arguments.cpp array.cpp descriptors.cpp exchange.cpp export.cpp import.cpp layout.cpp module.cpp
  tolist.cpp)
planted_library(planted faults.def)

add_library(planted_threads MODULE layout.cpp threads.cpp)
planted_library(planted_threads thread_faults.def)

if(TENSORSAN_TSAN_RUNTIME)
  add_library(planted_threads_tsan MODULE layout.cpp threads.cpp)
  planted_library(planted_threads_tsan thread_faults.def)
  # Not a link option: the preloaded runtime supplies the symbols.
  target_compile_options(planted_threads_tsan PRIVATE -fsanitize=thread)
endif()
