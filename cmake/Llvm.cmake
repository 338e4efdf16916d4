# Gives a target LLVM, whose own CMake package would demand every tool and library that it was built with.
# LLVM_ROOT chooses among several. Otherwise 19 comes first, since it is tested most, and then the newest.
function(use_llvm target)
  file(GLOB prefixes ${CMAKE_SYSROOT}/usr/lib/llvm-* ${CMAKE_SYSROOT}/usr/lib64/llvm[0-9]*)
  list(SORT prefixes COMPARE NATURAL ORDER DESCENDING)
  find_path(LLVM_INCLUDE_DIR llvm/IR/Module.h PATH_SUFFIXES include
            HINTS ${LLVM_ROOT} /usr/lib/llvm-19 /usr/lib64/llvm19 ${prefixes})
  set(version 0)
  if(LLVM_INCLUDE_DIR)
    file(STRINGS ${LLVM_INCLUDE_DIR}/llvm/Config/llvm-config.h line REGEX "define LLVM_VERSION_MAJOR")
    string(REGEX MATCH "[0-9]+" version "${line}")
  endif()
  cmake_path(GET LLVM_INCLUDE_DIR PARENT_PATH prefix)
  if(version GREATER_EQUAL 15)
    find_library(LLVM_LIBRARY NAMES LLVM-${version} LLVM HINTS ${prefix} PATH_SUFFIXES lib lib64)
  endif()
  if(NOT LLVM_LIBRARY)
    unset(LLVM_INCLUDE_DIR CACHE)
    message(FATAL_ERROR "LLVM 15 or later is missing. Install it with its headers (scripts/setup.sh does), name "
                        "its folder with -DLLVM_ROOT, or configure with -DFUSEWRIGHT_LLVM=OFF.")
  endif()
  set(FUSEWRIGHT_LLVM_VERSION ${version} CACHE INTERNAL "")
  target_include_directories(${target} SYSTEM PRIVATE ${LLVM_INCLUDE_DIR})
  if(NOT FUSEWRIGHT_STATIC_LLVM)
    target_link_libraries(${target} PRIVATE ${LLVM_LIBRARY})
    return()
  endif()
  execute_process(COMMAND ${prefix}/bin/llvm-config --link-static --libfiles orcjit x86 aarch64 scalaropts
                  OUTPUT_VARIABLE archives COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(archives UNIX_COMMAND "${archives}")
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/older_symbols.cpp)
  target_link_libraries(${target} PRIVATE ${archives} -Wl,--gc-sections,--as-needed z zstd
    -Wl,--wrap=arc4random,--wrap=_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE)
endfunction()
