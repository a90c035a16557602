neutronkit_room(simd STANDARD 17 USES format kernels)

set(avx2_flags -mavx2 -mfma)
set(avx512_flags -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi -mbmi2)
foreach(isa avx2 avx512)
  add_library(neutronkit_simd_${isa} OBJECT
    binary.cpp convert.cpp copy.cpp kernel_set.cpp matmul.cpp pool.cpp resize.cpp softmax.cpp)
  target_link_libraries(neutronkit_simd_${isa} PRIVATE neutronkit_kernels)
  target_compile_options(neutronkit_simd_${isa} PRIVATE
    -Wall -Wextra -ffp-contract=off ${${isa}_flags})
  target_sources(neutronkit_simd PRIVATE $<TARGET_OBJECTS:neutronkit_simd_${isa}>)
endforeach()
