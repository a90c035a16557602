neutronkit_room(kernels STANDARD 17 USES format SOURCES
  scalar/binary.cpp
  scalar/conv.cpp
  scalar/convert.cpp
  scalar/kernel_set.cpp
  scalar/matmul.cpp
  scalar/move.cpp
  scalar/pool.cpp
  scalar/reduce.cpp
  scalar/softmax.cpp)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_subdirectory(simd)
endif()
