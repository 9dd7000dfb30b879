# The model, the simulated device and our own runtime need no CUDA, and are always built.
# This builds the rest, in driver/.
option(TENSORSAN_CUDA "Build GPU support if the CUDA Toolkit is found" ON)
if(TENSORSAN_CUDA)
  # For the static CUDA runtime, which is not used; the search for it warns in a conda toolchain.
  set(CUDAToolkit_rt_LIBRARY rt)
  find_package(CUDAToolkit 11.8 QUIET)
endif()
if(NOT TENSORSAN_CUDA OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cuda_driver)
  message(STATUS "GPU support will be left out: it is turned off, or there is no CUDA Toolkit")
  return()
endif()

# nvcc compiles device code only, so it need not agree with the project's compiler.
set(kernels "${CMAKE_CURRENT_SOURCE_DIR}/driver/kernels.cu")
set(nvcc "${CUDAToolkit_NVCC_EXECUTABLE}" -allow-unsupported-compiler "${kernels}")
if(NOT TENSORSAN_NVCC_WORKS)
  execute_process(COMMAND ${nvcc} -ptx -o "${CMAKE_CURRENT_BINARY_DIR}/trial.ptx"
    RESULT_VARIABLE failed ERROR_VARIABLE complaint)
  if(failed)
    message(WARNING "GPU support will be left out, because nvcc fails:\n${complaint}")
    return()
  endif()
  set(TENSORSAN_NVCC_WORKS ON CACHE INTERNAL "")
endif()
add_custom_command(OUTPUT "${TENSORSAN_LIB_DIR}/kernels.fatbin" DEPENDS "${kernels}" VERBATIM
  COMMAND ${nvcc} -fatbin -arch=all-major -Wno-deprecated-gpu-targets
    -o "${TENSORSAN_LIB_DIR}/kernels.fatbin")

# Modules of their own, loaded on demand, so that tensorsan starts without a driver.
function(tensorsan_driver_module name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE tensorsan_options)
  target_link_options(${name} PRIVATE LINKER:--no-undefined)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${TENSORSAN_LIB_DIR}")
  add_dependencies(tensorsan ${name})
endfunction()

tensorsan_driver_module(tensorsan_driver driver/context.cpp driver/cuda_device.cpp
  "${TENSORSAN_LIB_DIR}/kernels.fatbin")
target_link_libraries(tensorsan_driver PRIVATE CUDA::cuda_driver)
# Its search path would lead to the Toolkit's stub of the driver.
set_target_properties(tensorsan_driver PROPERTIES SKIP_BUILD_RPATH ON)

if(TARGET CUDA::cublas)
  tensorsan_driver_module(tensorsan_cublas driver/cublas.cpp)
  target_link_libraries(tensorsan_cublas PRIVATE CUDA::cublas)
endif()

# Here because the Toolkit's targets are known in this folder only.
if(TENSORSAN_TESTS)
  add_library(stand_in_cuda_driver SHARED
    "${PROJECT_SOURCE_DIR}/tests/planted/stand_in_cuda_driver.cpp")
  target_link_libraries(stand_in_cuda_driver PRIVATE tensorsan_warnings CUDA::toolkit)
  set_target_properties(stand_in_cuda_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
    CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test-libraries/stand-in-cuda")
endif()
