# Finds a package, or names the Debian package that has it.
macro(require_package name version debian_package)
  find_package(${name} ${version} QUIET)
  if(NOT ${name}_FOUND)
    message(FATAL_ERROR "${name} ${version} or later is missing. On Debian or Ubuntu, install "
                        "${debian_package} (scripts/setup.sh does).")
  endif()
endmacro()
