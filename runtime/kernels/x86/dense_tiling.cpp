#include "runtime/kernels/x86/dense_tiling.h"

#include <algorithm>

#include "runtime/kernels/x86/folded.h"

namespace neutronkit::x86 {
namespace {

// A model of Ice Lake's core, which starts two 512-bit operations a cycle, but little more than one
// such load.
double tile_cycles(const Target& target, DenseKind kind, const GroupShape& shape, int rows,
                   double steps) {
  constexpr double kDotLatency = 6;
  constexpr double kCachedWeightBytes = 32 * 1024;
  constexpr double kUncachedBytesPerCycle = 20;
  const double vectors = shape.room * shape.step_bytes / (target.lanes * 4.0);
  const double sums = rows * vectors;
  const double gathers = kind == DenseKind::kGathered ? rows + 1 : 0;
  const double loads =
      ((gathers > 0 ? rows * 0.6 : rows) + vectors) * (target.lanes > 8 ? 0.9 : 0.5);
  const double operations = shape.weights.wide ? 4 : 6;  // Without VNNI; 6 if a step is halved.
  double step = target.wide_weights ? (operations * sums + 2 * rows) / 3
                                    : std::max({(sums + gathers) / 2, loads, kDotLatency});
  const double step_weight_bytes = vectors * shape.weights.vector_bytes();
  if (steps * step_weight_bytes > kCachedWeightBytes) {
    step = std::max(step, step_weight_bytes / kUncachedBytesPerCycle);
  }
  const double ending = kind == DenseKind::kLengthwise ? sums * 2.3 + 8
                        : kind == DenseKind::kPaired   ? sums * 1.15
                                                       : sums * 1.3;
  return steps * (step + 0.5) + ending + rows * 0.5 + 4;
}

// All the folded pixels' windows must be within one load, and their outputs fill whole vectors.
bool can_gather(const Folded& folded, int lanes) {
  return folded.fold() > 1 && lanes % folded.fold() == 0 && folded.channels() % lanes == 0 &&
         int64_t{folded.fold() - 1} * folded.window_stride() + 4 <= lanes * 4;
}

DenseTiling best_tiling(const Target& target, const Folded& folded, DenseKind kind) {
  const int lanes = target.lanes;
  const int32_t widest = std::min(folded.channels(), kMaxDenseBlocks * lanes);
  const GroupShape sample = shape_of(target, kind, 1, widest);
  // Only the broadcast kernels share the channels out among groups.
  const int fewest = kind == DenseKind::kBroadcast ? 1 : folded.blocks();
  const bool gathered = kind == DenseKind::kGathered;
  if ((kind != DenseKind::kBroadcast && sample.kernel == nullptr) ||
      (gathered && !can_gather(folded, lanes)))
    return {};
  const auto steps = static_cast<double>(
      folded.steps(0, gathered ? widest / folded.fold() : widest, sample.step_bytes).size());
  DenseTiling best;
  for (int most = std::min(kMaxDenseBlocks, folded.blocks()); most >= fewest; --most) {
    const int groups = divide_up(folded.blocks(), most);
    const int blocks = divide_up(folded.blocks(), groups);
    const int narrower = groups * blocks - folded.blocks();
    for (int rows = std::min(kMaxDenseRows, folded.pixels()); rows > 0; --rows) {
      const auto shape = [&](int size) {
        return shape_of(target, kind, rows, std::min(widest, size * lanes));
      };
      if (shape(blocks).kernel == nullptr) continue;
      double cycles = (groups - narrower) * tile_cycles(target, kind, shape(blocks), rows, steps);
      if (narrower > 0)
        cycles += narrower * tile_cycles(target, kind, shape(blocks - 1), rows, steps);
      cycles *= divide_up(folded.pixels(), rows);
      if (cycles < best.cycles) best = {kind, folded.fold(), rows, groups, cycles};
    }
  }
  return best;
}

}  // namespace

DenseTiling choose_tiling(const Target& target, const Convolution& conv, Strides input,
                          Format output) {
  // With long windows, the idle lanes cost less than the zeros that folding adds.
  constexpr int32_t kMaxFoldedTaps = 1024;
  const int32_t most =
      output.planar || conv.taps > kMaxFoldedTaps
          ? 1
          : std::clamp(kMaxDenseBlocks * target.lanes / conv.op.window.out_channels, 1,
                       target.lanes);
  DenseTiling best;
  for (int fold = 1; fold <= most; ++fold) {
    const Folded folded(conv, input, target.lanes, fold);
    for (int kind = 0; kind < kDenseKinds && folded.possible(); ++kind) {
      const DenseTiling tiling = best_tiling(target, folded, static_cast<DenseKind>(kind));
      if (tiling.cycles < best.cycles) best = tiling;
    }
  }
  return best;
}

GroupShape shape_of(const Target& target, DenseKind kind, int rows, int channels) {
  const auto& kernels = target.dense[static_cast<int>(kind)];
  const WeightForm weights{target.lanes,
                           target.wide_weights && (kind != DenseKind::kBroadcast || rows > 1)};
  if (kind != DenseKind::kLengthwise) {
    const int blocks = divide_up(channels, target.lanes);
    return {kernels[blocks - 1][rows - 1], kind == DenseKind::kPaired ? 8 : 4,
            blocks * target.lanes, weights};
  }
  for (int index = 0; index < kMaxDenseBlocks; ++index) {
    const int room = kLengthwiseChannels[index];
    if (room >= channels) return {kernels[index][rows - 1], target.lanes * 4, room, weights};
  }
  return {nullptr, target.lanes * 4, 0, weights};
}

}  // namespace neutronkit::x86
