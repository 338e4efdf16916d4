find_package(benchmark REQUIRED)

add_library(threaded_copy SHARED threaded_copy.cpp)
target_link_libraries(threaded_copy PRIVATE OpenMP::OpenMP_CXX)

add_library(plain_ode SHARED plain_ode.cpp)
target_compile_options(plain_ode PRIVATE -O2)

add_executable(fusewright_bench workloads.cpp)
target_compile_definitions(fusewright_bench PRIVATE WORKLOAD_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(fusewright_bench PRIVATE fusewright threaded_copy benchmark::benchmark fmt::fmt)

add_executable(fusewright_models models.cpp)
target_link_libraries(fusewright_models PRIVATE fusewright)

add_executable(fusewright_calls calls.cpp)
target_link_libraries(fusewright_calls PRIVATE fusewright benchmark::benchmark_main)
