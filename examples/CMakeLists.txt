# This file also works on its own, against an installed fusewright.
cmake_minimum_required(VERSION 3.22)
project(fusewright_examples LANGUAGES CXX)

if(NOT TARGET fusewright::fusewright)
  find_package(fusewright REQUIRED)
endif()

add_executable(first_program first_program.cpp)
target_link_libraries(first_program PRIVATE fusewright::fusewright)

find_package(Eigen3 QUIET)
if(Eigen3_FOUND)
  add_executable(borrow_eigen borrow_eigen.cpp)
  target_link_libraries(borrow_eigen PRIVATE fusewright::fusewright Eigen3::Eigen)
endif()
