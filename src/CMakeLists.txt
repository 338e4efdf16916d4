file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/without_[a-z]+\\.cpp$")
macro(replace_sources pattern stand_in)
  list(FILTER sources EXCLUDE REGEX ${pattern})
  list(APPEND sources ${stand_in})
endmacro()
if(NOT FUSEWRIGHT_LLVM)
  replace_sources(/codegen/cpu/ codegen/cpu/without_llvm.cpp)
endif()
if(NOT (FUSEWRIGHT_ONEDNN AND FUSEWRIGHT_LLVM))
  replace_sources(/runtime/cpu/onednn/ runtime/cpu/onednn/without_onednn.cpp)
endif()
if(NOT FUSEWRIGHT_ONNX)
  replace_sources(/io/onnx/ io/onnx/without_onnx.cpp)
endif()
find_path(EIGEN_INCLUDE_DIR Eigen/LU PATH_SUFFIXES eigen3)
if(FUSEWRIGHT_LLVM AND NOT EIGEN_INCLUDE_DIR)
  # It is no error, since projects that build fusewright from source may not have it.
  message(WARNING "Eigen is missing, so the CPU will refuse to solve large matrices. Install "
                  "libeigen3-dev (scripts/setup.sh does).")
endif()
if(FUSEWRIGHT_LLVM AND EIGEN_INCLUDE_DIR)
  include_directories(SYSTEM ${EIGEN_INCLUDE_DIR})
else()
  replace_sources(/runtime/cpu/eigen/ runtime/cpu/eigen/without_eigen.cpp)
endif()
if(FUSEWRIGHT_NPZ)
  # libzip's own CMake package demands its command-line tools.
  find_path(ZIP_INCLUDE_DIR zip.h)
  find_library(ZIP_LIBRARY zip)
  if(NOT (ZIP_INCLUDE_DIR AND ZIP_LIBRARY))
    # It is no error, since projects that build fusewright from source may not have it.
    message(WARNING "libzip is missing, so npz files will be refused. Install libzip-dev "
                    "(scripts/setup.sh does), or configure with -DFUSEWRIGHT_NPZ=OFF.")
    set(FUSEWRIGHT_NPZ OFF)
  endif()
endif()
if(NOT FUSEWRIGHT_NPZ)
  replace_sources(/io/npz.cpp$ io/without_npz.cpp)
endif()

if("address" IN_LIST FUSEWRIGHT_SANITIZE)
  list(FILTER sources EXCLUDE REGEX "/allocator\\.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "/guarded_allocator\\.cpp$")
endif()

if("undefined" IN_LIST FUSEWRIGHT_SANITIZE AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
  add_compile_options(-fsanitize-ignorelist=${PROJECT_SOURCE_DIR}/cmake/unchecked_calls.txt)
endif()

# Tests that reach past the public headers link these objects themselves.
add_library(fusewright_objects OBJECT ${sources})
compile_by_folder(fusewright_objects)
set_target_properties(fusewright_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(fusewright_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_compile_definitions(fusewright_objects PUBLIC
  "$<$<IN_LIST:address,${FUSEWRIGHT_SANITIZE}>:FUSEWRIGHT_GUARD_PAGES>")
target_compile_definitions(fusewright_objects PRIVATE
  FUSEWRIGHT_VERSION="${PROJECT_VERSION}" FUSEWRIGHT_CUDA=$<BOOL:${FUSEWRIGHT_CUDA}>)
target_compile_options(fusewright_objects PRIVATE -fno-semantic-interposition)
# In a unit of a whole folder, GCC runs out of room for inlining, which slows small calls.
set_source_files_properties(runtime/jit/compiled.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(fusewright_objects PRIVATE
  fmt::fmt nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})

find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
  message(FATAL_ERROR "xxHash is missing. On Debian or Ubuntu, install libxxhash-dev (scripts/setup.sh does).")
endif()
target_include_directories(fusewright_objects SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

if(FUSEWRIGHT_LLVM)
  use_llvm(fusewright_objects)
  require_library(fusewright_objects SLEEF sleef.h sleef libsleef-dev FUSEWRIGHT_LLVM)
endif()

# Without LLVM the CPU runs on the reference interpreter, which calls no library.
if(FUSEWRIGHT_ONEDNN AND FUSEWRIGHT_LLVM)
  # Debian's CMake package for it demands OpenCL's headers.
  require_library(fusewright_objects DNNL oneapi/dnnl/dnnl.hpp dnnl libdnnl-dev FUSEWRIGHT_ONEDNN)
endif()

if(FUSEWRIGHT_NPZ)
  target_include_directories(fusewright_objects SYSTEM PRIVATE ${ZIP_INCLUDE_DIR})
  target_link_libraries(fusewright_objects PRIVATE ${ZIP_LIBRARY})
endif()

if(FUSEWRIGHT_ONNX)
  find_package(Protobuf QUIET)
  find_file(ONNX_SCHEMA onnx.proto PATH_SUFFIXES onnx)
  if(NOT (Protobuf_FOUND AND Protobuf_PROTOC_EXECUTABLE AND ONNX_SCHEMA))
    message(FATAL_ERROR "Protobuf or ONNX's schema is missing. Install libprotobuf-dev, protobuf-compiler "
                        "and libonnx-dev (scripts/setup.sh does), or configure with -DFUSEWRIGHT_ONNX=OFF.")
  endif()
  # Our own, hidden copy of the messages cannot clash with another ONNX in the same process.
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
  cmake_path(GET ONNX_SCHEMA PARENT_PATH schema_folder)
  file(MAKE_DIRECTORY ${generated})
  add_custom_command(OUTPUT ${generated}/onnx.pb.cc ${generated}/onnx.pb.h DEPENDS ${ONNX_SCHEMA}
    COMMAND ${Protobuf_PROTOC_EXECUTABLE} --cpp_out=lite:${generated} -I ${schema_folder} ${ONNX_SCHEMA})
  target_sources(fusewright_objects PRIVATE ${generated}/onnx.pb.cc ${generated}/onnx.pb.h)
  set_source_files_properties(${generated}/onnx.pb.cc PROPERTIES COMPILE_OPTIONS "-w;-fvisibility=hidden")
  target_include_directories(fusewright_objects SYSTEM PRIVATE ${generated})
  target_link_libraries(fusewright_objects PRIVATE protobuf::libprotobuf-lite)
endif()

add_library(fusewright SHARED)
add_library(fusewright::fusewright ALIAS fusewright)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Raise the version whenever the layout of a public type changes.
set_target_properties(fusewright PROPERTIES SOVERSION 4 LINK_DEPENDS ${exports})
target_compile_features(fusewright PUBLIC cxx_std_20)
target_include_directories(fusewright PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(fusewright PRIVATE $<BUILD_INTERFACE:fusewright_objects>)
# The disk cache knows this code generator by its build ID.
target_link_options(fusewright PRIVATE LINKER:--version-script=${exports} LINKER:--build-id)
# Its caches are never destroyed, so unloading it with a host's plugin would leak them.
target_link_options(fusewright PRIVATE LINKER:-z,nodelete)
