# This file also works on its own, against an installed fusewright.
cmake_minimum_required(VERSION 3.22)
project(fusewright_examples LANGUAGES CXX)

if(NOT TARGET fusewright::fusewright)
  find_package(fusewright REQUIRED)
endif()

foreach(example first_program lenet_with_pow save_batch_norm load_batch_norm embed_tokens fit_camera
                price_option)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE fusewright::fusewright)
endforeach()

find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  add_executable(fashion_mnist fashion_mnist.cpp)
  target_link_libraries(fashion_mnist PRIVATE fusewright::fusewright ZLIB::ZLIB)
endif()

find_package(Eigen3 QUIET)
if(Eigen3_FOUND)
  add_executable(borrow_eigen borrow_eigen.cpp)
  target_link_libraries(borrow_eigen PRIVATE fusewright::fusewright Eigen3::Eigen)
endif()
