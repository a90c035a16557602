set(ymm_sources vector/avx2.cpp vector/avx_vnni.cpp vector/evex_vnni.cpp)
neutronkit_room(x86 STANDARD 17 USES format kernels SOURCES
  add_fit.cpp
  dense_layer.cpp
  dense_tiling.cpp
  depthwise_layer.cpp
  folded.cpp
  multiply_layer.cpp
  packing.cpp
  padding.cpp
  requantize.cpp
  vector/avx512.cpp
  ${ymm_sources})

# The tiles stay in registers only when optimised, whatever the build type. Sanitized builds check
# addresses rather than speed, and would take minutes unrolled or with UBSan's pointer checks.
set(tuning -O3)
if(NEUTRONKIT_SANITIZE)
  set(tuning -O1 -DNK_SANITIZED -fno-sanitize-address-use-after-scope
    -fno-sanitize=null,object-size,pointer-overflow,alignment)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC parks spilled addresses in vector registers, and fetching them takes the kernels' own ports.
  list(APPEND tuning -mtune-ctrl=^inter_unit_moves_to_vec,^inter_unit_moves_from_vec)
  if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # It warns about the deliberately undefined operands inside its own AVX-512 intrinsics.
    list(APPEND tuning -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
endif()
set_source_files_properties(${ymm_sources} PROPERTIES COMPILE_OPTIONS "${tuning};-mavx2;-mfma")
set_source_files_properties(vector/avx512.cpp PROPERTIES
  COMPILE_OPTIONS "${tuning};-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mavx512vbmi;-mavx512vnni")
