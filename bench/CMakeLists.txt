find_package(benchmark REQUIRED)

add_executable(fusewright_bench workloads.cpp)
target_compile_definitions(fusewright_bench PRIVATE WORKLOAD_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(fusewright_bench PRIVATE
  fusewright benchmark::benchmark fmt::fmt OpenMP::OpenMP_CXX)

add_executable(fusewright_models models.cpp)
target_link_libraries(fusewright_models PRIVATE fusewright)
