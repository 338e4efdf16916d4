file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
if(FUSEWRIGHT_LLVM)
  list(FILTER sources EXCLUDE REGEX "without_llvm\\.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "/codegen/cpu/")
  list(APPEND sources codegen/cpu/without_llvm.cpp)
endif()

if(FUSEWRIGHT_ONEDNN AND FUSEWRIGHT_LLVM)
  list(FILTER sources EXCLUDE REGEX "/without_onednn\\.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "/onednn\\.cpp$")
endif()

add_library(fusewright SHARED ${sources})
add_library(fusewright::fusewright ALIAS fusewright)
# Raise this whenever the layout of a public type changes.
set_target_properties(fusewright PROPERTIES SOVERSION 2)
target_compile_features(fusewright PUBLIC cxx_std_20)
target_include_directories(fusewright
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE .)
target_compile_definitions(fusewright PRIVATE
  FUSEWRIGHT_VERSION="${PROJECT_VERSION}" FUSEWRIGHT_CUDA=$<BOOL:${FUSEWRIGHT_CUDA}>)
target_compile_options(fusewright PRIVATE -fno-semantic-interposition)
target_link_libraries(fusewright PRIVATE
  fmt::fmt nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})

if(FUSEWRIGHT_LLVM)
  # LLVM's own CMake package demands every tool and library that it was built with.
  find_path(LLVM_INCLUDE_DIR llvm/IR/Module.h HINTS /usr/lib/llvm-19/include /usr/lib64/llvm19/include)
  find_library(LLVM_LIBRARY LLVM-19 HINTS /usr/lib/llvm-19/lib /usr/lib64/llvm19/lib64)
  find_path(SLEEF_INCLUDE_DIR sleef.h)
  find_library(SLEEF_LIBRARY sleef)
  if(NOT (LLVM_INCLUDE_DIR AND LLVM_LIBRARY AND SLEEF_INCLUDE_DIR AND SLEEF_LIBRARY))
    message(FATAL_ERROR "LLVM 19 or SLEEF is missing. Install llvm-19-dev and libsleef-dev "
                        "(scripts/setup.sh does), or configure with -DFUSEWRIGHT_LLVM=OFF.")
  endif()
  target_include_directories(fusewright SYSTEM PRIVATE ${LLVM_INCLUDE_DIR} ${SLEEF_INCLUDE_DIR})
  target_link_libraries(fusewright PRIVATE ${LLVM_LIBRARY} ${SLEEF_LIBRARY})
endif()

# Without LLVM the CPU runs on the reference interpreter, which calls no library.
if(FUSEWRIGHT_ONEDNN AND FUSEWRIGHT_LLVM)
  # Debian's CMake package for it demands OpenCL's headers.
  find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp)
  find_library(DNNL_LIBRARY dnnl)
  if(NOT (DNNL_INCLUDE_DIR AND DNNL_LIBRARY))
    message(FATAL_ERROR "oneDNN is missing. Install libdnnl-dev (scripts/setup.sh does), "
                        "or configure with -DFUSEWRIGHT_ONEDNN=OFF.")
  endif()
  target_include_directories(fusewright SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
  target_link_libraries(fusewright PRIVATE ${DNNL_LIBRARY})
endif()
