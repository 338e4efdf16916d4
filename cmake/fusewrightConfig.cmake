# The library is shared and its dependencies are private, so nothing else need be found.
include(${CMAKE_CURRENT_LIST_DIR}/fusewrightTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/AddLibrary.cmake)
