cmake_minimum_required(VERSION 3.21)
project(tensorsan VERSION 0.1.0 LANGUAGES C CXX)

option(TENSORSAN_TESTS "Build the tests, the planted faults and the examples" ON)
option(TENSORSAN_WERROR "Treat compiler warnings as errors" OFF)
option(TENSORSAN_UBSAN "Stop at undefined behaviour in tensorsan's own code" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# The program finds the rest of itself at ../lib/tensorsan.
set(TENSORSAN_BIN_DIR "${PROJECT_BINARY_DIR}/bin")
set(TENSORSAN_LIB_DIR "${PROJECT_BINARY_DIR}/lib/tensorsan")

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(harness)
if(TENSORSAN_TESTS)
  enable_testing()
  add_subdirectory(tests/planted)
  add_subdirectory(examples)
endif()
