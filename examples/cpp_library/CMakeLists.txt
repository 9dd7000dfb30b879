add_library(example_library MODULE tensor.cpp adapter.cpp)
# Elsewhere, all that is needed is dlpack/dlpack.h and tensorsan/library.h on the include path.
target_include_directories(example_library PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(example_library PRIVATE tensorsan_warnings)
