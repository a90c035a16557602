neutronkit_room(x86 STANDARD 17 USES format kernels SOURCES
  add_fit.cpp
  dense_layer.cpp
  depthwise_layer.cpp
  packing.cpp
  requantize.cpp
  vector/avx2.cpp
  vector/avx512.cpp
  vector/avx_vnni.cpp)

# The tiles stay in registers only when optimised, whatever the build type. Sanitized builds check
# addresses rather than speed, and would take minutes at -O3.
set(level -O3)
if(NEUTRONKIT_SANITIZE)
  set(level -O1)
endif()
set_source_files_properties(vector/avx2.cpp vector/avx_vnni.cpp PROPERTIES
  COMPILE_OPTIONS "${level};-mavx2;-mfma")
set_source_files_properties(vector/avx512.cpp PROPERTIES
  COMPILE_OPTIONS "${level};-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mavx512vbmi;-mavx512vnni")
# GCC 12 warns about the deliberately undefined operands inside its own AVX-512 intrinsics.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  set_property(SOURCE vector/avx512.cpp APPEND PROPERTY
    COMPILE_OPTIONS -Wno-uninitialized -Wno-maybe-uninitialized)
endif()
