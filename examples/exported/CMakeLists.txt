# A C project that uses fusewright only while it is built.
cmake_minimum_required(VERSION 3.22)
project(smoothing LANGUAGES C)

if(NOT COMMAND fusewright_add_library)
  find_package(fusewright REQUIRED)
endif()

fusewright_add_library(smooth smooth.fw GRAD rate)
add_executable(smooth_signal main.c)
target_link_libraries(smooth_signal PRIVATE smooth)
