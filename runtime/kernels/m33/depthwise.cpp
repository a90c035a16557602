// Depthwise convolutions of any window, stride, dilation and channel multiplier.
//
// For a band of output pixels, a table lists where each tap's input pixel is, or a row of padding,
// so that borders cost nothing later. Then four channels at a time cross the band. Two taps' words
// are shuffled into one pair of halves for each channel, which SMLAD multiplies by weights that
// were shuffled alike: 15 instructions for 8 MACs.
#include "runtime/kernels/m33/m33.h"

#if NK_HAS_M33_KERNELS
#include <algorithm>
#include <cstring>

#include "runtime/kernels/m33/origin.h"
#include "runtime/kernels/m33/requantize.h"
#include "runtime/kernels/scalar/scalar.h"

namespace neutronkit::m33 {
namespace {

constexpr int32_t kMaxBandPixels = 36;
constexpr int32_t kTableEntries = 9 * kMaxBandPixels;
constexpr int32_t kMaxTaps = 100;
constexpr int32_t kPaddingChannels = 256;

using TapPointer = const int8_t*;

// Four channels' constants, in the order of their use.
struct Filter {
  Sums biases;
  uint32_t pairs[kMaxTaps / 2][kLanes];  // An odd count of taps ends with a zero weight.
};

NK_ALWAYS_INLINE void add_two_taps(Sums& sums, const TapPointer*& taps, int32_t channel,
                                   const uint32_t*& pairs) {
  asm("ldrd r0, r1, [%[taps]], #8\n"
      "ldr r0, [r0, %[channel]]\n"
      "ldr r1, [r1, %[channel]]\n"
      "ldrd r3, r4, [%[pairs]], #8\n"
      "pkhbt r2, r0, r1, lsl #16\n"
      "pkhtb r1, r1, r0, asr #16\n"
      "sxtb16 r0, r2\n"
      "sxtb16 r2, r2, ror #8\n"
      "smlad %[s0], r0, r3, %[s0]\n"
      "smlad %[s1], r2, r4, %[s1]\n"
      "ldrd r3, r4, [%[pairs]], #8\n"
      "sxtb16 r0, r1\n"
      "sxtb16 r1, r1, ror #8\n"
      "smlad %[s2], r0, r3, %[s2]\n"
      "smlad %[s3], r1, r4, %[s3]"
      : [s0] "+&r"(sums.s0), [s1] "+&r"(sums.s1), [s2] "+&r"(sums.s2), [s3] "+&r"(sums.s3),
        [taps] "+&r"(taps), [pairs] "+&r"(pairs)
      : [channel] "r"(channel)
      : "r0", "r1", "r2", "r3", "r4", "memory");
}

NK_ALWAYS_INLINE void add_last_tap(Sums& sums, const TapPointer*& taps, int32_t channel,
                                   const uint32_t* pairs) {
  asm("ldr r0, [%[taps]], #4\n"
      "ldmia %[pairs], {r1-r4}\n"
      "ldr r0, [r0, %[channel]]\n"
      "sxtb16 %[pairs], r0\n"
      "sxtb16 r0, r0, ror #8\n"
      "smlabb %[s0], %[pairs], r1, %[s0]\n"
      "smlabb %[s1], r0, r2, %[s1]\n"
      "smlatb %[s2], %[pairs], r3, %[s2]\n"
      "smlatb %[s3], r0, r4, %[s3]"
      : [s0] "+&r"(sums.s0), [s1] "+&r"(sums.s1), [s2] "+&r"(sums.s2), [s3] "+&r"(sums.s3),
        [taps] "+&r"(taps), [pairs] "+&r"(pairs)
      : [channel] "r"(channel)
      : "r0", "r1", "r2", "r3", "r4", "memory");
}

// kTaps is `tap_count` where that is common enough to unroll for, or else 0.
template <int kTaps>
[[gnu::noinline]] void cross_band(const TapPointer* taps, int32_t tap_count, int32_t channel,
                                  const Filter& filter, Sums* out, const Sums* end) {
  if (kTaps != 0) tap_count = kTaps;
  do {
    Sums sums = filter.biases;
    const uint32_t* pairs = filter.pairs[0];
    if constexpr (kTaps != 0) {
#pragma GCC unroll 4
      for (int i = 0; i < kTaps / 2; ++i) add_two_taps(sums, taps, channel, pairs);
    } else {
      for (int32_t i = tap_count / 2; i > 0; --i) add_two_taps(sums, taps, channel, pairs);
    }
    if (tap_count % 2 != 0) add_last_tap(sums, taps, channel, pairs);
    *out = sums;
  } while (++out != end);
}

// One channel of a band: every fourth of `sums`.
template <bool kRectified>
[[gnu::noinline]] void store_channel(const int32_t* sums, int32_t pixels, const Channel& channel,
                                     int32_t zero_point, int8_t* out, int32_t pixel_bytes) {
  const int32_t* const end = sums + pixels * kLanes;
  requantize_all<kRectified>(channel.rescale, zero_point, [&](auto convert) {
    for (; sums != end; sums += kLanes, out += pixel_bytes) *out = convert(*sums);
  });
}

class Depthwise {
 public:
  Depthwise(const Conv& op, const Buffers& buffers)
      : op_(op),
        w_(op.window),
        buffers_(buffers),
        tap_count_(w_.kernel_height * w_.kernel_width),
        multiplier_(w_.out_channels / w_.in_channels) {
    std::memset(padding_, op.input_zero_point, std::min(w_.in_channels, kPaddingChannels));
  }

  int32_t band_pixels() const { return std::min(kMaxBandPixels, kTableEntries / tap_count_); }

  // Returns the raster after the band.
  Raster compute_band(const Raster& start, int32_t pixels, int8_t* out) {
    for (int32_t first = 0;; first += kPaddingChannels) {
      // The last four channels overlap those before if the count is not a multiple of four.
      const int32_t last_quad = w_.in_channels - kLanes;
      const int32_t base = std::min(first, last_quad);
      const int32_t end = std::min(w_.in_channels, first + kPaddingChannels);
      Raster raster = start;
      list_taps(raster, pixels, base);
      for (int32_t next = first; next < end; next += kLanes) {
        const int32_t channel = std::min(next, last_quad);
        for (int32_t copy = 0; copy < multiplier_; ++copy) {
          compute_quad(pixels, channel - base, channel * multiplier_ + copy, next - channel, out);
        }
      }
      if (end == w_.in_channels) return raster;
    }
  }

 private:
  [[gnu::noinline]] void list_taps(Raster& raster, int32_t pixels, int32_t channel) {
    const Window w = w_;
    TapPointer* entry = table_;
    for (; pixels > 0; --pixels) {
      const Origin origin = raster.next();
      const int32_t bottom = origin.top + w.kernel_height * w.dilation_y;
      const int32_t right = origin.left + w.kernel_width * w.dilation_x;
      for (int32_t y = origin.top; y != bottom; y += w.dilation_y) {
        const bool row_inside = is_inside(y, w.in_height);
        const int32_t width = row_inside ? w.in_width : 0;
        const int8_t* row = origin.image + (row_inside ? y : 0) * width * w.in_channels + channel;
        for (int32_t x = origin.left; x != right; x += w.dilation_x) {
          *entry++ = is_inside(x, width) ? row + x * w.in_channels : padding_;
        }
      }
    }
  }

  // The four output channels that are `multiplier_` apart from `first_output`.
  void load_filter(int32_t first_output) {
    const int32_t step = multiplier_;
    const Channel* channels = buffers_.in<Channel>(2) + first_output;
    filter_.biases = {channels[0].bias, channels[step].bias, channels[2 * step].bias,
                      channels[3 * step].bias};
    const int32_t tap_bytes = w_.out_channels;
    const int8_t* weights = buffers_.in(1) + first_output;
    const auto next_tap = [&] {
      const int8_t* tap = weights;
      weights += tap_bytes;
      if (step == 1) return load_word(tap);
      const int8_t lanes[kLanes] = {tap[0], tap[step], tap[2 * step], tap[3 * step]};
      return load_word(lanes);
    };
    uint32_t (*pair)[kLanes] = filter_.pairs;
    for (int32_t left = tap_count_; left > 0; left -= 2, ++pair) {
      const uint32_t a = next_tap();
      const uint32_t b = left > 1 ? next_tap() : 0;
      const uint32_t low = (a & 0xFFFF) | b << 16;
      const uint32_t high = a >> 16 | (b & 0xFFFF0000);
      (*pair)[0] = even_lanes(low);
      (*pair)[1] = odd_lanes(low);
      (*pair)[2] = even_lanes(high);
      (*pair)[3] = odd_lanes(high);
    }
  }

  // Lanes before `first_lane` have been stored already.
  [[gnu::noinline]] void compute_quad(int32_t pixels, int32_t table_channel, int32_t first_output,
                                      int32_t first_lane, int8_t* out) {
    load_filter(first_output);
    (tap_count_ == 9 ? cross_band<9> : cross_band<0>)(table_, tap_count_, table_channel, filter_,
                                                      sums_, sums_ + pixels);
    const auto store =
        Requantizer::rectifies(op_.output) ? store_channel<true> : store_channel<false>;
    for (int32_t lane = first_lane; lane < kLanes; ++lane) {
      const int32_t output = first_output + lane * multiplier_;
      store(&sums_[0].s0 + lane, pixels, buffers_.in<Channel>(2)[output], op_.output.zero_point,
            out + output, w_.out_channels);
    }
  }

  const Conv& op_;
  const Window& w_;
  const Buffers& buffers_;
  int32_t tap_count_;
  int32_t multiplier_;
  Filter filter_;
  Sums sums_[kMaxBandPixels];
  TapPointer table_[kTableEntries];
  int8_t padding_[kPaddingChannels];
};

}  // namespace

void depthwise(const Instruction& instruction, const Buffers& buffers) {
  const Conv& op = instruction.conv;
  const Window& w = op.window;
  if (w.in_channels < kLanes || w.kernel_height * w.kernel_width > kMaxTaps) {
    return scalar::depthwise(instruction, buffers);
  }
  Depthwise kernel(op, buffers);
  const int32_t pixels = w.batch * w.out_height * w.out_width;
  Raster raster(w, buffers.in(0));
  for (int32_t done = 0; done < pixels; done += kernel.band_pixels()) {
    raster = kernel.compute_band(raster, std::min(kernel.band_pixels(), pixels - done),
                                 buffers.out() + done * w.out_channels);
  }
  narrow(buffers.out(), pixels * w.out_channels, op.output);
}

}  // namespace neutronkit::m33
#endif
