add_subdirectory(core)
tensorsan_part(scenarios TREES "${PROJECT_SOURCE_DIR}/scenarios" USES core)
tensorsan_compile_by_folder(tensorsan_scenarios)
add_subdirectory(supervisor)
add_subdirectory(worker)
add_subdirectory("${PROJECT_SOURCE_DIR}/fuzzers" fuzzers)

tensorsan_run_time_files(python python *.py *.typed)
tensorsan_run_time_files(. . known-bugs.json)
tensorsan_run_time_files(../repro known-programs program.tsn)
# The GEMM back ends that are compiled at run time include it.
tensorsan_run_time_files(core/gemm bridges product.hpp)
