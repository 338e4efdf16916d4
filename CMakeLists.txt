cmake_minimum_required(VERSION 3.22)
project(fusewright VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "An operator-fusion compiler for tensor maths")

option(FUSEWRIGHT_LLVM "Compile CPU kernels with LLVM; otherwise use the reference interpreter" ON)
option(FUSEWRIGHT_STATIC_LLVM "Link LLVM into the library, with hidden symbols" OFF)
option(FUSEWRIGHT_ONEDNN "Call oneDNN for convolutions on the CPU; otherwise generate kernels" ON)
option(FUSEWRIGHT_ONNX "Read ONNX models, with Protobuf" ON)
option(FUSEWRIGHT_NPZ "Read npz files, if libzip is installed" ON)
option(FUSEWRIGHT_CUDA "Open the CUDA driver and NVRTC at run time, if they are installed" ON)
option(FUSEWRIGHT_TOOLS "Build the fusewright command" ${PROJECT_IS_TOP_LEVEL})
option(FUSEWRIGHT_PYTHON "Build the Python package" OFF)
option(FUSEWRIGHT_TESTS "Build the tests and the examples" OFF)
option(FUSEWRIGHT_BENCHMARKS "Build the benchmarks" OFF)
option(FUSEWRIGHT_WERROR "Treat compiler warnings as errors" OFF)

set(FUSEWRIGHT_SANITIZE "" CACHE STRING "A list of sanitizers, such as address;undefined or thread")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
  find_program(CCACHE_PROGRAM ccache)
  if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # Relative paths let checkouts in different folders share the cache.
    set(CMAKE_CXX_COMPILER_LAUNCHER
        ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE_PROGRAM})
  endif()
endif()

include(GNUInstallDirs)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Constant folding and the reference interpreter must round after every operation.
add_compile_options(-Wall -Wextra -Wpedantic -ffp-contract=off
                    $<$<BOOL:${FUSEWRIGHT_WERROR}>:-Werror>)

if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # It warns of a deprecated call inside libstdc++ 12's own stable_sort.
  add_compile_options(-Wno-deprecated-declarations)
endif()

if(FUSEWRIGHT_SANITIZE)
  list(JOIN FUSEWRIGHT_SANITIZE "," sanitizers)
  add_compile_options(-fsanitize=${sanitizers} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${sanitizers})
endif()

include(cmake/AddLibrary.cmake)
include(cmake/Batches.cmake)
include(cmake/Llvm.cmake)
include(cmake/Require.cmake)
require_package(fmt 8 libfmt-dev)
require_package(nlohmann_json 3 nlohmann-json3-dev)
find_package(OpenMP REQUIRED COMPONENTS CXX)

add_subdirectory(src)
if(FUSEWRIGHT_TOOLS)
  add_subdirectory(tools)
endif()
if(FUSEWRIGHT_PYTHON)
  add_subdirectory(python)
endif()
if(FUSEWRIGHT_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(FUSEWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()
