find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_library(test_support STATIC support/engines.cpp)
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(test_support PUBLIC
  SOURCE_FOLDER="${PROJECT_SOURCE_DIR}" COMMAND_PATH="$<TARGET_FILE:fusewright_command>"
  LIBRARY_PATH="$<TARGET_SONAME_FILE:fusewright>" SIMULATOR_FOLDER="${PROJECT_BINARY_DIR}/sim")
# The time goes into compiling tests, not into running them.
target_compile_options(test_support PUBLIC -O0)
if("fuzzer-no-link" IN_LIST FUSEWRIGHT_SANITIZE)
  target_compile_options(test_support PUBLIC -fno-sanitize=fuzzer-no-link)
endif()
target_link_libraries(test_support PUBLIC
  fmt::fmt nlohmann_json::nlohmann_json rapidcheck GTest::gmock_main)

# Nothing else compiles these while LLVM, oneDNN, ONNX and npz are on, and the sanitizers and bundling are off.
add_library(without_llvm OBJECT ${PROJECT_SOURCE_DIR}/src/codegen/cpu/without_llvm.cpp)
target_sources(without_llvm PRIVATE ${PROJECT_SOURCE_DIR}/src/runtime/cpu/onednn/without_onednn.cpp
                                    ${PROJECT_SOURCE_DIR}/src/runtime/cpu/guarded_allocator.cpp
                                    ${PROJECT_SOURCE_DIR}/src/io/without_npz.cpp
                                    ${PROJECT_SOURCE_DIR}/src/io/onnx/without_onnx.cpp
                                    ${PROJECT_SOURCE_DIR}/cmake/older_symbols.cpp)
target_link_libraries(without_llvm PRIVATE test_support)

find_path(CUDA_INCLUDE_DIR cuda.h
  HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_INCLUDE_DIR)
  add_subdirectory(sim)
else()
  message(WARNING "There is no CUDA Toolkit, so the simulator is not built and the CUDA tests are skipped.")
endif()
set(with_gpu ${CMAKE_CURRENT_SOURCE_DIR}/with_gpu.sh ${PROJECT_BINARY_DIR})

# One program for each folder. A suite whose name starts with Long belongs to `make test-long`.
set(reach_inside fuser codegen runtime io export sim)
foreach(folder graph autodiff ops fuser codegen runtime nn io export tools embedding sim)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(NOT FUSEWRIGHT_ONNX)
    list(FILTER sources EXCLUDE REGEX "/onnx_test\\.cpp$")
  endif()
  if(NOT FUSEWRIGHT_NPZ)
    list(FILTER sources EXCLUDE REGEX "/npz_test\\.cpp$")
  endif()
  add_executable(test_${folder} ${sources})
  compile_by_folder(test_${folder})
  if(folder IN_LIST reach_inside)
    target_link_libraries(test_${folder} PRIVATE test_support fusewright_objects)
  else()
    target_link_libraries(test_${folder} PRIVATE test_support fusewright)
  endif()
  add_dependencies(test_${folder} fusewright_command)
endforeach()
set(left_out *Long*.*:*Cuda*)
if("address" IN_LIST FUSEWRIGHT_SANITIZE)
  # These measure the allocators, which that build replaces.
  string(APPEND left_out :Allocator.Reuses*:Capped.*:Residence.*)
endif()
foreach(folder graph autodiff ops fuser codegen runtime nn io export tools embedding)
  add_test(NAME ${folder} COMMAND test_${folder} --gtest_brief=1 --gtest_filter=-${left_out})
endforeach()
foreach(folder graph autodiff ops fuser codegen runtime nn export embedding)
  add_test(NAME ${folder}_cuda
    COMMAND ${with_gpu} $<TARGET_FILE:test_${folder}> --gtest_brief=1 --gtest_filter=*Cuda*-*Long*.*)
endforeach()
add_test(NAME stories COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/stories.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} cpu 64)
add_test(NAME stories_cuda
  COMMAND ${with_gpu} ${CMAKE_CURRENT_SOURCE_DIR}/stories.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} cuda:0 1)
if(CUDA_INCLUDE_DIR)
  target_include_directories(test_sim SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
endif()
target_compile_definitions(test_export PRIVATE CUDA_FOLDER="${CUDA_INCLUDE_DIR}/..")
# These need the simulator even where there is a real GPU.
add_test(NAME sim COMMAND test_sim --gtest_brief=1)
add_test(NAME runtime_sim COMMAND test_runtime --gtest_brief=1 --gtest_filter=CudaCounts.*:CudaFailures.*)
set_tests_properties(sim runtime_sim PROPERTIES
  ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/sim)
# Without the Toolkit, CTest lists these as not run.
get_property(cuda_tests DIRECTORY PROPERTY TESTS)
list(FILTER cuda_tests INCLUDE REGEX "cuda$|sim$")
if(NOT CUDA_INCLUDE_DIR AND NOT DEFINED ENV{FUSEWRIGHT_REQUIRE_CUDA})
  set_tests_properties(${cuda_tests} PROPERTIES DISABLED ON)
endif()

add_library(plugin MODULE embedding/plugin.cpp)
target_link_libraries(plugin PRIVATE fusewright)
# A unique symbol would keep the plugin loaded.
set_target_properties(plugin PROPERTIES LINK_OPTIONS LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/embedding/plugin.map)
add_executable(plugin_host embedding/plugin_host.cpp)
target_link_libraries(plugin_host PRIVATE ${CMAKE_DL_LIBS})
add_test(NAME plugin COMMAND plugin_host $<TARGET_FILE:plugin>)

set_source_files_properties(codegen/accuracy_test.cpp PROPERTIES COMPILE_OPTIONS -O2)
target_link_libraries(test_codegen PRIVATE OpenMP::OpenMP_CXX)
target_link_libraries(test_embedding PRIVATE OpenMP::OpenMP_CXX)

foreach(folder fuser codegen runtime export embedding)
  add_test(NAME ${folder}_long COMMAND test_${folder} --gtest_filter=*Long*.*)
  set_tests_properties(${folder}_long PROPERTIES LABELS long TIMEOUT 36000)
endforeach()

add_test(NAME demo COMMAND ${PROJECT_SOURCE_DIR}/scripts/demo.sh $<TARGET_FILE:fusewright_command>)
set(demo_output "1 kernel, 0 bytes.*__global__.*NVRTC.*grad_x: f32.3. .0.1, 1.0, 12.0.*unfused.*times as fast")
set_tests_properties(demo PROPERTIES PASS_REGULAR_EXPRESSION "${demo_output}")
add_test(NAME fit_camera COMMAND fit_camera)
add_test(NAME price_option COMMAND price_option)
add_test(NAME fashion_mnist
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fashion_mnist.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fashion_mnist)
set_tests_properties(fashion_mnist PROPERTIES PROCESSORS 2)
add_executable(train_layers pytorch/train_layers.cpp)
target_link_libraries(train_layers PRIVATE fusewright)
if(FUSEWRIGHT_PYTHON)
  # `scripts/setup.sh pytorch budget` installs what these need.
  set(with_package ${CMAKE_COMMAND} -E env BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                   PYTHONPATH=${PROJECT_BINARY_DIR}/python PYTHONDONTWRITEBYTECODE=1)
  set(pytest ${with_package} ${Python_EXECUTABLE} -m pytest)
  set(here ${CMAKE_CURRENT_SOURCE_DIR})
  add_test(NAME python COMMAND ${with_gpu} ${pytest} ${here}/python --ignore ${here}/python/test_install.py)
  # With this build's compiler and flags, ccache already holds the wheel's library.
  add_test(NAME python_install
    COMMAND ${CMAKE_COMMAND} -E env CXX=${CMAKE_CXX_COMPILER} CMAKE_ARGS=-DFUSEWRIGHT_WERROR=${FUSEWRIGHT_WERROR}
            ${pytest} ${here}/python/test_install.py)
  add_test(NAME pytorch COMMAND ${pytest} ${here}/pytorch)
  add_test(NAME op_db_long COMMAND ${pytest} -m long ${here}/pytorch/test_op_db.py)
  add_test(NAME models_long COMMAND ${pytest} -m long -s ${here}/pytorch --ignore ${here}/pytorch/test_op_db.py)
  add_test(NAME budget_long COMMAND ${pytest} -m long ${here}/python/test_budget.py)
  set(backend_tests backend cuda_graphs habits images mutation precision)
  list(TRANSFORM backend_tests REPLACE "(.+)" "${here}/pytorch/test_\\1.py")
  add_test(NAME loops_long COMMAND ${pytest} -m long ${here}/python/test_random_loops.py)
  add_test(NAME loading_long COMMAND ${pytest} -m long -s ${here}/python/test_loading_work.py)
  add_test(NAME oldest_pytorch_long
    COMMAND ${with_package} ${PROJECT_BINARY_DIR}/venv-oldest/bin/python -m pytest
            ${backend_tests} ${here}/pytorch/test_op_db.py)
  add_test(NAME newest_pytorch_long
    COMMAND ${pytest} ${backend_tests})
  set_tests_properties(op_db_long models_long budget_long loops_long loading_long
    oldest_pytorch_long newest_pytorch_long
    PROPERTIES LABELS long TIMEOUT 36000)
endif()
add_test(NAME compile_errors
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compile_errors.sh ${CMAKE_CXX_COMPILER} ${PROJECT_SOURCE_DIR}/include)
add_test(NAME installed_package
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed_package.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})

add_test(NAME fetch_content_long
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed_package.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} fetch)
foreach(system aarch64 bare other_libraries)
  add_test(NAME ${system}_long COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/systems/${system}.sh)
endforeach()
set_tests_properties(aarch64_long PROPERTIES PASS_REGULAR_EXPRESSION "${demo_output}")
set_tests_properties(fetch_content_long aarch64_long bare_long other_libraries_long
  PROPERTIES LABELS long TIMEOUT 36000)

add_custom_target(sanitized_tests DEPENDS test_embedding)
if("address" IN_LIST FUSEWRIGHT_SANITIZE)
  set(folders graph autodiff ops fuser codegen runtime nn io tools embedding)
  # Clang's OpenMP leaks when a team that it has kept must grow, so it is told to keep none.
  set_tests_properties(${folders} PROPERTIES LABELS sanitized
    ENVIRONMENT_MODIFICATION KMP_HOT_TEAMS_MAX_LEVEL=set:0)
  list(TRANSFORM folders PREPEND test_)
  add_dependencies(sanitized_tests ${folders} )
  if(TARGET simulator)
    add_dependencies(sanitized_tests simulator)
  endif()
endif()

if("fuzzer-no-link" IN_LIST FUSEWRIGHT_SANITIZE)
  add_subdirectory(fuzz)
else()
  # So that it is compiled and linted all the same.
  add_library(fuzz_target OBJECT fuzz/readers.cpp)
  target_compile_definitions(fuzz_target PRIVATE EXTENSION=".fw")
  target_link_libraries(fuzz_target PRIVATE fusewright)
endif()

# The longest start first, so that no core idles at the end.
foreach(test pytorch fuser_cuda python fuser autodiff_cuda python_install codegen)
  if(TEST ${test})
    set_tests_properties(${test} PROPERTIES COST 100)
  endif()
endforeach()

# Tests run side by side, so idle threads must sleep and not spin. They count compilations, and must
# not fill the user's disk cache.
get_property(all_tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${all_tests} PROPERTIES ENVIRONMENT "OMP_WAIT_POLICY=passive;FUSEWRIGHT_CACHE_MIB=0")
