# A stand-in for the NVIDIA driver. It is built against the real cuda.h, and is never installed.
add_library(simulator SHARED arithmetic.cpp driver.cpp execute.cpp memory.cpp ptx.cpp streams.cpp)
set_target_properties(simulator PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim)
target_include_directories(simulator SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
target_compile_options(simulator PRIVATE -O2 -frounding-math -fno-semantic-interposition)
target_link_libraries(simulator PRIVATE fmt::fmt)
