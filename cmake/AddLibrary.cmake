# fusewright_add_library(NAME FILE [CPU cpu] [TARGET triple] [GRAD name...] [DIM N=64...] [DEPENDS file...])
#
# Exports FILE when the project is built, and again when it changes. What links the target NAME can include
# NAME.h. FUSEWRIGHT_COMMAND names the command to use, if the package's own cannot run on this machine.
function(fusewright_add_library name file)
  cmake_parse_arguments(PARSE_ARGV 2 given "" "CPU;TARGET" "GRAD;DIM;DEPENDS")
  if(given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "fusewright_add_library: unknown arguments: ${given_UNPARSED_ARGUMENTS}")
  endif()
  if(FUSEWRIGHT_COMMAND)
    set(command ${FUSEWRIGHT_COMMAND})
  elseif(TARGET fusewright::command)
    set(command $<TARGET_FILE:fusewright::command>)
  else()
    message(FATAL_ERROR "fusewright_add_library needs the command: build with -DFUSEWRIGHT_TOOLS=ON, "
                        "or set FUSEWRIGHT_COMMAND")
  endif()
  if(CMAKE_CROSSCOMPILING AND NOT given_TARGET)
    set(given_TARGET ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
  endif()
  set(flags)
  foreach(option CPU TARGET GRAD DIM)
    string(TOLOWER ${option} flag)
    foreach(value IN LISTS given_${option})
      list(APPEND flags --${flag}=${value})
    endforeach()
  endforeach()

  get_filename_component(file "${file}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.exported")
  add_custom_command(OUTPUT "${folder}/${name}.h" "${folder}/lib${name}.a"
    COMMAND "${command}" export "${file}" --name ${name} --out "${folder}" ${flags}
    DEPENDS "${file}" "${command}" ${given_DEPENDS}
    COMMENT "Exporting ${name}" VERBATIM)
  add_custom_target(${name}_files DEPENDS "${folder}/${name}.h" "${folder}/lib${name}.a")
  add_library(${name} INTERFACE)
  add_dependencies(${name} ${name}_files)
  target_include_directories(${name} INTERFACE "${folder}")
  target_link_libraries(${name} INTERFACE "${folder}/lib${name}.a" m)
endfunction()
