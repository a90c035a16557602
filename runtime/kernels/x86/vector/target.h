// Instantiates every kernel whose tile fits in an instruction set's registers.
#pragma once

#include <utility>

#include "runtime/kernels/x86/vector/dense.h"
#include "runtime/kernels/x86/vector/depthwise.h"
#include "runtime/kernels/x86/vector/streams.h"

namespace neutronkit::x86 {

template <class Isa, int Rows, int Blocks>
constexpr DenseKernel dense_kernel() {
  if constexpr (Isa::dense_tile_fits(Rows, Blocks)) return dense<Isa, Rows, Blocks>;
  return nullptr;
}

template <class Isa, int Rows, int Blocks>
constexpr DenseKernel paired_kernel() {
  if constexpr (Isa::kLoadsAreScarce && Blocks <= 2 && Isa::dense_tile_fits(Rows, 2 * Blocks))
    return dense<Isa, Rows, Blocks, true>;
  return nullptr;
}

template <class Isa, int Channels>
constexpr DenseKernel lengthwise_kernel() {
  if constexpr (Channels <= Isa::kLanes) return lengthwise<Isa, Channels>;
  return nullptr;
}

template <class Isa, int Form, int Rows>
constexpr DepthwiseKernel depthwise_kernel() {
  if constexpr (Rows * kDepthwiseForms[Form].columns <= Isa::kDepthwiseSums) {
    return depthwise<Isa, Form, Rows>;
  }
  return nullptr;
}

template <class Isa, int... I, int... J, int... K>
constexpr Target make_target(std::integer_sequence<int, I...>, std::integer_sequence<int, J...>,
                             std::integer_sequence<int, K...>) {
  Target target{};
  target.lanes = Isa::kLanes;
  target.wide_weights = Isa::kWeightBytes > Isa::kBytes;
  target.permutes_bytes = Isa::kPermutesBytes;
  ((target.dense[I / kMaxDenseRows][I % kMaxDenseRows] =
        dense_kernel<Isa, I % kMaxDenseRows + 1, I / kMaxDenseRows + 1>()),
   ...);
  ((target.depthwise[J / kMaxDepthwiseRows][J % kMaxDepthwiseRows] =
        depthwise_kernel<Isa, J / kMaxDepthwiseRows, J % kMaxDepthwiseRows + 1>()),
   ...);
  ((target.paired[I / kMaxDenseRows][I % kMaxDenseRows] =
        paired_kernel<Isa, I % kMaxDenseRows + 1, I / kMaxDenseRows + 1>()),
   ...);
  ((target.lengthwise[K] = lengthwise_kernel<Isa, kLengthwiseChannels[K]>()), ...);
  target.add = add<Isa>;
  target.multiply = multiply<Isa>;
  target.pad = pad<Isa>;
  target.split = split<Isa>;
  return target;
}

template <class Isa>
constexpr Target make_target() {
  return make_target<Isa>(
      std::make_integer_sequence<int, kMaxDenseBlocks * kMaxDenseRows>(),
      std::make_integer_sequence<int, kDepthwiseFormCount * kMaxDepthwiseRows>(),
      std::make_integer_sequence<int, kLengthwiseKernels>());
}

}  // namespace neutronkit::x86
