// Instantiates every kernel whose tile fits in an instruction set's registers.
#pragma once

#include <utility>

#include "runtime/kernels/x86/vector/dense.h"
#include "runtime/kernels/x86/vector/depthwise.h"
#include "runtime/kernels/x86/vector/streams.h"

namespace neutronkit::x86 {

template <class Isa, DenseKind Kind, int Blocks, int Rows>
constexpr DenseKernel dense_kernel() {
  if constexpr (Kind == DenseKind::kLengthwise) {
    constexpr int kChannels = kLengthwiseChannels[Blocks - 1];
    if constexpr (Rows == 1 && kChannels <= Isa::kLanes) return lengthwise<Isa, kChannels>;
  } else if constexpr (Kind == DenseKind::kBroadcast && Rows == 1 &&
                       Isa::kWeightBytes > Isa::kBytes) {
    return dense<typename Isa::OneRow, Kind, Rows, Blocks>;
  } else if constexpr (Isa::has_dense_tile(Kind, Rows, Blocks)) {
    return dense<Isa, Kind, Rows, Blocks>;
  }
  return nullptr;
}

template <class Isa, int Form, int Rows>
constexpr DepthwiseKernel depthwise_kernel() {
  if constexpr (Rows * kDepthwiseForms[Form].columns <= Isa::kDepthwiseSums) {
    return depthwise<Isa, Form, Rows>;
  }
  return nullptr;
}

template <class Isa, int... I, int... J>
constexpr Target make_target(std::integer_sequence<int, I...>, std::integer_sequence<int, J...>) {
  Target target{};
  target.lanes = Isa::kLanes;
  target.wide_weights = Isa::kWeightBytes > Isa::kBytes;
  target.permutes_bytes = Isa::kPermutesBytes;
  constexpr int kTiles = kMaxDenseBlocks * kMaxDenseRows;
  ((target.dense[I / kTiles][I % kTiles / kMaxDenseRows][I % kMaxDenseRows] =
        dense_kernel<Isa, static_cast<DenseKind>(I / kTiles), I % kTiles / kMaxDenseRows + 1,
                     I % kMaxDenseRows + 1>()),
   ...);
  ((target.depthwise[J / kMaxDepthwiseRows][J % kMaxDepthwiseRows] =
        depthwise_kernel<Isa, J / kMaxDepthwiseRows, J % kMaxDepthwiseRows + 1>()),
   ...);
  target.add = add<Isa>;
  target.multiply = multiply<Isa>;
  target.pad = pad<Isa>;
  target.split = split<Isa>;
  return target;
}

template <class Isa>
constexpr Target make_target() {
  return make_target<Isa>(
      std::make_integer_sequence<int, kDenseKinds * kMaxDenseBlocks * kMaxDenseRows>(),
      std::make_integer_sequence<int, kDepthwiseFormCount * kMaxDepthwiseRows>());
}

}  // namespace neutronkit::x86
