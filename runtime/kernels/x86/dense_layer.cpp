#include "runtime/kernels/x86/dense_layer.h"

#include <algorithm>
#include <limits>

namespace neutronkit::x86 {
namespace {

// How far the windows reach along one axis, padding included.
int32_t extent(int32_t out, int32_t stride, int32_t kernel, int32_t dilation) {
  return (out - 1) * stride + (kernel - 1) * dilation + 1;
}
int32_t height_reached(const Window& w) {
  return extent(w.out_height, w.stride_y, w.kernel_height, w.dilation_y);
}
int32_t width_reached(const Window& w) {
  return extent(w.out_width, w.stride_x, w.kernel_width, w.dilation_x);
}

// A 1x1 convolution that skips no pixel sees its images as one long row.
Window as_one_row(Window w) {
  if (w.kernel_height * w.kernel_width == 1 && w.stride_y == 1 && w.stride_x == 1 &&
      w.in_height == w.out_height && w.in_width == w.out_width) {
    w.in_width = w.out_width = output_of(w).pixels;
    w.batch = w.in_height = w.out_height = 1;
  }
  return w;
}

// A convolution that takes `fold` neighbouring output pixels for one with that many times the
// channels, which fills the lanes that a few channels would leave idle.
class Folded {
 public:
  Folded(const Convolution& conv, Strides input, int lanes, int fold)
      : conv_(conv), w_(as_one_row(conv.op.window)), input_(input), lanes_(lanes), fold_(fold) {}

  bool possible() const { return w_.out_width % fold_ == 0; }
  int fold() const { return fold_; }
  int32_t pixels() const { return output_of(w_).pixels / fold_; }
  int32_t channels() const { return w_.out_channels * fold_; }
  int32_t blocks() const { return divide_up(channels(), lanes_); }

  // Where the window of each output pixel starts.
  std::vector<int32_t> windows() const {
    std::vector<int32_t> offsets;
    offsets.reserve(pixels());
    for (int32_t n = 0; n < w_.batch; ++n) {
      for (int32_t y = 0; y < w_.out_height; ++y) {
        const int32_t row = (n * w_.in_height + y * w_.stride_y) * w_.in_width;
        for (int32_t x = 0; x < w_.out_width; x += fold_) {
          offsets.push_back((row + x * w_.stride_x) * input_.pixel_stride);
        }
      }
    }
    return offsets;
  }

  // The fewest steps of `width` bytes that cover the taps of the channels in [first, last).
  std::vector<int32_t> steps(int32_t first, int32_t last, int width) const {
    std::vector<int32_t> offsets;
    for (int32_t channel = first; channel < last; channel = next_with_other_taps(channel)) {
      for_each_tap(channel, [&](int32_t offset) { offsets.push_back(offset); });
    }
    std::sort(offsets.begin(), offsets.end());
    std::vector<int32_t> steps;
    for (const int32_t offset : offsets) {
      if (steps.empty() || offset >= steps.back() + width) steps.push_back(offset);
    }
    return steps;
  }

  // [step][channel, padded to `room`][width]
  std::vector<int8_t> weights(int32_t first, int32_t last, int room,
                              const std::vector<int32_t>& steps, int width) const {
    const size_t step_bytes = static_cast<size_t>(room) * width;
    std::vector<int8_t> weights(steps.size() * step_bytes);
    std::vector<size_t> places;
    for (int32_t channel = first; channel < last;) {
      places.clear();
      for_each_tap(channel, [&](int32_t offset) {
        const auto step = std::upper_bound(steps.begin(), steps.end(), offset) - 1;
        places.push_back((step - steps.begin()) * step_bytes + offset - *step);
      });
      for (const int32_t end = std::min(next_with_other_taps(channel), last); channel < end;
           ++channel) {
        int8_t* lane = weights.data() + (channel - first) * width;
        const int32_t source = channel % w_.out_channels;
        for (int32_t tap = 0; tap < conv_.taps; ++tap)
          lane[places[tap]] = conv_.weight(source, tap);
      }
    }
    return weights;
  }

 private:
  int32_t outputs_per_group() const { return w_.out_channels / conv_.op.groups; }
  int32_t next_with_other_taps(int32_t channel) const {
    return (channel / outputs_per_group() + 1) * outputs_per_group();
  }

  // Visits the offsets within a window of a channel's taps, in the order of its weights.
  template <class Visit>
  void for_each_tap(int32_t channel, Visit visit) const {
    const int32_t depth = w_.in_channels / conv_.op.groups;
    const int32_t first = channel % w_.out_channels / outputs_per_group() * depth;
    const int32_t left = channel / w_.out_channels * w_.stride_x;
    for (int32_t ky = 0; ky < w_.kernel_height; ++ky) {
      for (int32_t kx = 0; kx < w_.kernel_width; ++kx) {
        const int32_t pixel = ky * w_.dilation_y * w_.in_width + left + kx * w_.dilation_x;
        for (int32_t c = first; c < first + depth; ++c) {
          visit(pixel * input_.pixel_stride + c / lanes_ * input_.block_stride + c % lanes_);
        }
      }
    }
  }

  const Convolution& conv_;
  Window w_;
  Strides input_;
  int lanes_;
  int fold_;
};

// Drops the steps that multiply by zeros only, but for one if all do.
void drop_empty_steps(std::vector<int32_t>& steps, std::vector<int8_t>& weights) {
  const size_t step_bytes = weights.size() / steps.size();
  size_t kept = 0;
  for (size_t step = 0; step < steps.size(); ++step) {
    const int8_t* first = weights.data() + step * step_bytes;
    if (std::all_of(first, first + step_bytes, [](int8_t weight) { return weight == 0; })) continue;
    if (kept != step) std::copy_n(first, step_bytes, weights.data() + kept * step_bytes);
    steps[kept++] = steps[step];
  }
  steps.resize(std::max<size_t>(kept, 1));
  weights.resize(steps.size() * step_bytes);
}

// From [step][channel][8] to the two vectors a step of Target::paired.
void pair_up(std::vector<int8_t>& weights, int lanes) {
  const std::vector<int8_t> source = weights;
  for (size_t word = 0; word < weights.size() / 4; ++word) {
    const size_t lane = word % lanes;
    const size_t vector = word / lanes;
    const size_t channel = vector / 2 * lanes + (lane ^ vector % 2);
    std::copy_n(&source[channel * 8 + lane % 2 * 4], 4, &weights[word * 4]);
  }
}

enum class Kind { kBroadcast, kPaired, kLengthwise };

struct Tiling {
  Kind kind = Kind::kBroadcast;
  int fold = 1;
  int rows = 1;
  int groups = 1;  // The blocks are shared out evenly; the first groups take any that remain.
  double cycles = std::numeric_limits<double>::infinity();
};

// How a group of `channels` is computed.
struct Shape {
  DenseKernel kernel;  // Null if there is none.
  int step_bytes;
  int room;  // The channels that its weights are padded to.
};

Shape shape_of(const Target& target, Kind kind, int rows, int channels) {
  const int blocks = divide_up(channels, target.lanes);
  if (kind == Kind::kBroadcast)
    return {target.dense[blocks - 1][rows - 1], 4, blocks * target.lanes};
  if (kind == Kind::kPaired) return {target.paired[blocks - 1][rows - 1], 8, blocks * target.lanes};
  for (int index = 0; index < kLengthwiseKernels && rows == 1; ++index) {
    const int room = kLengthwiseChannels[index];
    if (room >= channels) return {target.lengthwise[index], target.lanes * 4, room};
  }
  return {nullptr, target.lanes * 4, 0};
}

// A model of Ice Lake's core, which starts two 512-bit operations but little more than one such
// load a cycle. It ranks the tiles well enough elsewhere.
double tile_cycles(const Target& target, const Shape& shape, int rows, double steps) {
  constexpr double kDotLatency = 6;
  constexpr double kCachedWeightBytes = 32 * 1024;
  constexpr double kUncachedBytesPerCycle = 20;
  const double vectors = shape.room * shape.step_bytes / (target.lanes * 4.0);
  const double sums = rows * vectors;
  const double load = target.lanes > 8 ? 0.9 : 0.5;
  double step = target.wide_weights ? (4 * sums + 2 * rows) / 3
                                    : std::max({sums / 2, (rows + vectors) * load, kDotLatency});
  if (steps * vectors * weight_bytes(target) > kCachedWeightBytes) {
    step = std::max(step, vectors * weight_bytes(target) / kUncachedBytesPerCycle);
  }
  const double merging = shape.step_bytes > 8 ? sums + 8 : 0;
  return steps * (step + 0.5) + sums * (shape.step_bytes == 8 ? 1.15 : 1.3) + merging + rows * 0.5 +
         4;
}

Tiling best_tiling(const Target& target, const Folded& folded, Kind kind) {
  const int lanes = target.lanes;
  const int32_t widest = std::min(folded.channels(), kMaxDenseBlocks * lanes);
  const Shape sample = shape_of(target, kind, 1, widest);
  if (kind != Kind::kBroadcast && sample.kernel == nullptr) return {};
  const auto steps = static_cast<double>(folded.steps(0, widest, sample.step_bytes).size());
  Tiling best;
  for (int most = std::min(kMaxDenseBlocks, folded.blocks()); most > 0; --most) {
    const int groups = divide_up(folded.blocks(), most);
    const int blocks = divide_up(folded.blocks(), groups);
    const int narrower = groups * blocks - folded.blocks();
    for (int rows = std::min(kMaxDenseRows, folded.pixels()); rows > 0; --rows) {
      const Shape shape = shape_of(target, kind, rows, std::min(widest, blocks * lanes));
      if (shape.kernel == nullptr) continue;
      double cycles = (groups - narrower) * tile_cycles(target, shape, rows, steps);
      if (narrower > 0) {
        cycles += narrower * tile_cycles(target, shape_of(target, kind, rows, (blocks - 1) * lanes),
                                         rows, steps);
      }
      cycles *= divide_up(folded.pixels(), rows);
      if (cycles < best.cycles) best = {kind, folded.fold(), rows, groups, cycles};
    }
  }
  return best;
}

Tiling choose_tiling(const Target& target, const Convolution& conv, Strides input, Format output) {
  Tiling best;
  // With long windows, the idle lanes cost less than the zeros that folding adds.
  constexpr int32_t kMaxFoldedTaps = 1024;
  const int32_t most =
      output.planar || conv.taps > kMaxFoldedTaps
          ? 1
          : std::min(kMaxDenseBlocks * target.lanes / conv.op.window.out_channels, target.lanes);
  for (int fold = 1; fold <= std::max(most, 1); ++fold) {
    const Folded folded(conv, input, target.lanes, fold);
    if (!folded.possible()) continue;
    for (const Kind kind : {Kind::kBroadcast, Kind::kPaired, Kind::kLengthwise}) {
      const Tiling tiling = best_tiling(target, folded, kind);
      if (tiling.cycles < best.cycles) best = tiling;
    }
  }
  return best;
}

}  // namespace

std::optional<Padding> padding_for(const Conv& op) {
  const Window& w = op.window;
  Window padded = w;
  padded.in_height = height_reached(w);
  padded.in_width = width_reached(w);
  padded.pad_top = padded.pad_left = 0;
  if (w.pad_top == 0 && w.pad_left == 0 && padded.in_height <= w.in_height &&
      padded.in_width <= w.in_width) {
    return std::nullopt;
  }
  const int32_t columns = std::clamp(padded.in_width - w.pad_left, 0, w.in_width);
  PadJob job{};
  job.images = w.batch;
  job.rows = columns == 0 ? 0 : std::clamp(padded.in_height - w.pad_top, 0, w.in_height);
  job.row_bytes = columns * w.in_channels;
  job.source_row_stride = w.in_width * w.in_channels;
  job.source_image_stride = w.in_height * job.source_row_stride;
  job.target_row_stride = padded.in_width * w.in_channels;
  job.target_image_stride = padded.in_height * job.target_row_stride;
  job.target_offset =
      job.rows == 0 ? 0 : w.pad_top * job.target_row_stride + w.pad_left * w.in_channels;
  job.padding = four_times(op.input_zero_point + 128);
  return Padding{job, padded};
}

bool DenseLayer::accepts(const Conv& op) {
  const Window& w = op.window;
  const auto bytes = [](Image image) { return static_cast<double>(image.pixels) * image.channels; };
  const double tensors = bytes(input_of(w)) + bytes(output_of(w));
  const double padded = 1.0 * w.batch * height_reached(w) * width_reached(w) * w.in_channels;
  // Huge strides over huge padding would need an image that is nearly all padding.
  return tensors < kMaxLayerBytes && padded < kMaxLayerBytes && padded < 64 * tensors + (1 << 20);
}

DenseLayer::DenseLayer(const Target& target, const Convolution& conv, Format input, Format output) {
  const Window& w = conv.op.window;
  const int lanes = target.lanes;
  const Strides input_strides = strides_of(input_of(w), input, lanes);
  const Tiling tiling = choose_tiling(target, conv, input_strides, output);
  const Folded folded(conv, input_strides, lanes, tiling.fold);
  const Strides output_strides = strides_of({folded.pixels(), folded.channels()}, output, lanes);

  // The last tile overlaps the one before.
  const std::vector<int32_t> windows = folded.windows();
  Patterns<int32_t> patterns;
  std::vector<int32_t> offsets(tiling.rows);
  for (int32_t next = 0; next < folded.pixels(); next += tiling.rows) {
    const int32_t pixel = std::min(next, folded.pixels() - tiling.rows);
    for (int row = 0; row < tiling.rows; ++row)
      offsets[row] = windows[pixel + row] - windows[pixel];
    tiles_.push_back(
        {windows[pixel], pixel * output_strides.pixel_stride, patterns.offset_of(offsets)});
  }
  row_offsets_ = std::move(patterns).take();

  constexpr int32_t kBandBytes = 16 * 1024;
  constexpr int32_t kMinBandTiles = 16;
  const int32_t tile_bytes = tiling.rows * tiling.fold * (w.in_channels + w.out_channels);
  band_tiles_ =
      tiling.groups == 1 ? tiles_.size() : std::max(kBandBytes / tile_bytes, kMinBandTiles);

  // The last group goes first: the idle lanes of its last block land on the next pixel.
  groups_.resize(tiling.groups);
  int32_t block = 0;
  for (int index = 0; index < tiling.groups; ++index) {
    const int blocks = divide_up(folded.blocks() - block, tiling.groups - index);
    const int32_t first = block * lanes;
    const int32_t last = std::min(first + blocks * lanes, folded.channels());
    Group& group = groups_[(index + 1) % tiling.groups];
    const Shape shape = shape_of(target, tiling.kind, tiling.rows, last - first);
    group.kernel = shape.kernel;
    group.output_offset = block * output_strides.block_stride;
    group.steps = folded.steps(first, last, shape.step_bytes);
    std::vector<int8_t> weights =
        folded.weights(first, last, shape.room, group.steps, shape.step_bytes);
    drop_empty_steps(group.steps, weights);
    if (tiling.kind == Kind::kPaired) pair_up(weights, lanes);
    const size_t vectors = weights.size() / lanes / 4;
    group.steps.push_back(-1);

    const size_t constant_bytes = static_cast<size_t>(blocks) * kConstantVectors * lanes * 4;
    group.packed_bytes = constant_bytes + vectors * weight_bytes(target);
    group.packed = AlignedBytes(group.packed_bytes);
    uint8_t* packed = group.packed.data();
    pack_weights(target, weights.data(), vectors, packed + constant_bytes);
    std::vector<Sums> sums;
    for (int32_t c = first; c < last; ++c) sums.push_back(conv.sums(c % w.out_channels));
    group.job = {row_offsets_.data(),
                 group.steps.data(),
                 packed + constant_bytes,
                 packed,
                 0,
                 pack_constants(sums.data(), last - first, conv.op.output, lanes, packed),
                 output_strides,
                 finish_of(conv.op.output, output)};
    block += blocks;
  }
}

void DenseLayer::fetch_ahead(const DenseLayer& next) {
  constexpr size_t kMostPerStep = 128;  // The hardware fetches the second line of a pair.
  const size_t tiles = std::min(band_tiles_, tiles_.size());
  for (size_t index = 0; index < groups_.size(); ++index) {
    Group& group = groups_[index];
    const Group& upcoming = index + 1 < groups_.size() ? groups_[index + 1] : next.groups_.front();
    group.job.upcoming = upcoming.job.requantizer.constants;
    group.job.upcoming_stride = static_cast<ptrdiff_t>(
        std::min<size_t>(upcoming.packed_bytes / (tiles * (group.steps.size() - 1)), kMostPerStep));
  }
}

void DenseLayer::run(const uint8_t* input, uint8_t* output) const {
  for (size_t first = 0; first < tiles_.size(); first += band_tiles_) {
    const Tiles band{tiles_.data() + first,
                     tiles_.data() + std::min(first + band_tiles_, tiles_.size())};
    for (const Group& group : groups_) {
      group.kernel(group.job, band, input, output + group.output_offset);
    }
  }
}

}  // namespace neutronkit::x86
