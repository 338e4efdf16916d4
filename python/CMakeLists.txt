find_package(Python 3.10 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT Python_FOUND)
  message(FATAL_ERROR "Python 3.10 or later, with its headers, is missing. On Debian or Ubuntu, "
                      "install python3-dev.")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The build tree holds a package that can be imported, with build/python on PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/fusewright)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
compile_by_folder(_core)
foreach(runtime nanobind-static nanobind-static-abi3)
  if(TARGET ${runtime})
    target_compile_options(${runtime} PRIVATE -w)
  endif()
endforeach()
target_link_libraries(_core PRIVATE fusewright)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib")

nanobind_add_stub(core_stub MODULE _core INCLUDE_PRIVATE OUTPUT ${package}/_core.pyi PYTHON_PATH ${package} DEPENDS _core)
add_custom_command(OUTPUT ${package}/ops.py ${package}/linalg.py
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/generate_ops.py ${package}
  DEPENDS _core generate_ops.py)
add_custom_target(python_ops ALL DEPENDS ${package}/ops.py)

if(SKBUILD)
  # A wheel holds no links, so the library has just one name.
  set_property(TARGET fusewright PROPERTY SOVERSION)
  set_target_properties(fusewright PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  set_target_properties(fusewright_command PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
  install(TARGETS _core DESTINATION fusewright)
  install(TARGETS fusewright DESTINATION fusewright/lib)
  install(TARGETS fusewright_command DESTINATION fusewright/bin)
  install(FILES ${package}/_core.pyi ${package}/ops.py ${package}/linalg.py DESTINATION fusewright)
else()
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/fusewright fusewright/*)
  file(MAKE_DIRECTORY ${package})
  foreach(module ${modules})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/fusewright/${module} ${package}/${module} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
  file(WRITE ${package}.dist-info/METADATA "Name: fusewright\nVersion: ${PROJECT_VERSION}\n")
  file(WRITE ${package}.dist-info/entry_points.txt
       "[torch_dynamo_backends]\nfusewright = fusewright.torch:backend\n")
endif()
