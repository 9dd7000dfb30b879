# These need no Python, so that libraries which are preloaded into any process can use them.
tensorsan_part(memory TREES memory schedule USES core)
tensorsan_part(runtimes TREES cpython gemm kernels model oracles protocols transcript
  FOLDERS runtimes runtimes/cuda USES memory)
target_sources(tensorsan_runtimes PRIVATE runtimes/julia/code_memory.cpp runtimes/julia/embedding.cpp
  runtimes/julia/runtime.cpp)
target_link_libraries(tensorsan_runtimes PUBLIC Python::Module)
tensorsan_compile_by_folder(tensorsan_runtimes)
# The unit tests and gemm-rate link without Python, and use these or the rest of their folders.
set_source_files_properties(gemm/tensor_backend.cpp oracles/leak_meter.cpp runtimes/cuda/device_exchange.cpp
  runtimes/cuda/native_device.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The one hot loop of our own. Overflow checks would keep it from being vectorised.
set_source_files_properties(gemm/matrix_vector.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS "-fopenmp-simd;-fno-sanitize=undefined")

file(GLOB_RECURSE worker_sources CONFIGURE_DEPENDS calls/*.cpp executor/*.cpp server/*.cpp)
file(GLOB fuzz_targets CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/fuzzers/*.cpp")
tensorsan_loaded_library(worker MODULE ${worker_sources} ${fuzz_targets})
target_link_libraries(tensorsan_worker PRIVATE tensorsan_runtimes tensorsan_scenarios)
tensorsan_compile_by_folder(tensorsan_worker)

tensorsan_loaded_library(deepbind MODULE runtimes/julia/deepbind.cpp)
target_link_libraries(tensorsan_deepbind PRIVATE tensorsan_memory)
tensorsan_run_time_files(runtimes/julia julia *.jl)

# A library that GCC built with ASan asks for GCC's runtime, which refuses to start beside another.
# These have its names and nothing else, so such a library uses the runtime that is preloaded.
foreach(version IN ITEMS 6 8)
  tensorsan_loaded_library(gcc_asan_${version} MODULE memory/gcc_asan.c)
  target_link_options(tensorsan_gcc_asan_${version} PRIVATE "LINKER:-soname,libasan.so.${version}")
endforeach()

add_subdirectory(agent)
add_subdirectory(runtimes/bridges)
add_subdirectory(runtimes/cuda)
