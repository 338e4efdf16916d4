include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/fusewright)
set_target_properties(fusewright PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS fusewright EXPORT fusewright)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)

install(EXPORT fusewright NAMESPACE fusewright:: FILE fusewrightTargets.cmake
        DESTINATION ${package_folder})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/fusewrightConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/fusewrightConfigVersion.cmake ${CMAKE_CURRENT_LIST_DIR}/fusewrightConfig.cmake
              ${CMAKE_CURRENT_LIST_DIR}/AddLibrary.cmake DESTINATION ${package_folder})

if(TARGET fusewright_command)
  file(RELATIVE_PATH library_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(fusewright_command PROPERTIES INSTALL_RPATH "$ORIGIN/${library_from_command}")
  install(TARGETS fusewright_command EXPORT fusewright)
endif()

# Its paths are relative to itself, so that a tarball works wherever it is unpacked.
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH include_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/fusewright.pc.in fusewright.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/fusewright.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_CONTACT "The fusewright project")
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  if(FUSEWRIGHT_LLVM AND NOT FUSEWRIGHT_STATIC_LLVM)
    # dpkg-shlibdeps may miss it, since the run path leads to it through a link.
    set(CPACK_DEBIAN_PACKAGE_DEPENDS libllvm${FUSEWRIGHT_LLVM_VERSION})
  endif()
  include(CPack)
endif()
