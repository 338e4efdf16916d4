# Finds a package, or names the Debian package that has it.
macro(require_package name version debian_package)
  find_package(${name} ${version} QUIET)
  if(NOT ${name}_FOUND)
    message(FATAL_ERROR "${name} ${version} or later is missing. On Debian or Ubuntu, install "
                        "${debian_package} (scripts/setup.sh does).")
  endif()
endmacro()

# Gives a target the library whose header and file are found as NAME_INCLUDE_DIR and NAME_LIBRARY.
# `option` is the one that does without it.
function(require_library target name header file debian_package option)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES include)
  find_library(${name}_LIBRARY ${file} PATH_SUFFIXES lib lib64)
  if(NOT (${name}_INCLUDE_DIR AND ${name}_LIBRARY))
    message(FATAL_ERROR "lib${file} is missing. Install ${debian_package} (scripts/setup.sh does), "
                        "or configure with -D${option}=OFF.")
  endif()
  target_include_directories(${target} SYSTEM PRIVATE ${${name}_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE ${${name}_LIBRARY})
endfunction()
