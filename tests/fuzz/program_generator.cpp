// Each instruction reads the image that the one before wrote, so that engines get to fuse them.
#include "program_generator.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace neutronkit::fuzz {
namespace {

struct Image {
  Assembler::Id id = 0;
  int32_t batch, height, width, channels;

  int32_t pixels() const { return batch * height * width; }
  int32_t bytes() const { return pixels() * channels; }
};

// Braced lists are used throughout, since their elements are evaluated in order.
class Generator {
 public:
  explicit Generator(Choices& choices) : choices_(choices), random_(choices.between(1, 255)) {}

  Assembly generate() {
    image_ = {0, choices_.between(1, 2), side(), side(), depth()};
    image_.id = assembler_.input(image_.bytes());
    for (remaining_ = choices_.between(1, 4); remaining_-- > 0;) {
      earlier_.push_back(image_);
      append(static_cast<Opcode>(choices_.between(0, kOpcodeCount - 1)));
    }
    return assembler_.finish({choices_.one_in(4), choices_.one_in(4)});
  }

 private:
  int32_t side() { return choices_.between(1, 9); }
  int32_t depth() { return choices_.between(1, choices_.one_in(4) ? 70 : 8); }
  int32_t int8() { return choices_.between(-128, 127); }
  // Mostly ordinary, sometimes as large as the verifier allows.
  int32_t reach(int32_t low, int32_t high) {
    return choices_.between(low, choices_.one_in(32) ? 1 << 24 : high);
  }
  Rescale rescale() {
    if (choices_.one_in(8)) return {choices_.between(0, INT32_MAX), choices_.between(-31, 30)};
    return {choices_.between(1 << 30, INT32_MAX), choices_.between(-12, 0)};
  }
  OutputRange range() {
    const int32_t min = choices_.one_in(2) ? int8() : -128;
    return {int8(), min, choices_.one_in(4) ? choices_.between(min, 127) : 127};
  }
  Assembler::Id random_constant(size_t bytes) {
    std::vector<int8_t> values(bytes);
    for (int8_t& value : values) value = static_cast<int8_t>(random_() >> 8);
    return assembler_.constant(values);
  }
  // An earlier image of that size, a constant or a new input.
  Assembler::Id operand(int32_t bytes) {
    for (const Image& image : earlier_) {
      if (image.bytes() == bytes && choices_.one_in(2)) return image.id;
    }
    return choices_.one_in(2) ? random_constant(bytes) : assembler_.input(bytes);
  }
  Instruction& emit(Opcode opcode, std::initializer_list<Assembler::Id> inputs, Image result) {
    image_ = result;
    const bool is_output = remaining_ == 0 || choices_.one_in(8);
    image_.id =
        is_output ? assembler_.output(image_.bytes()) : assembler_.temporary(image_.bytes());
    return assembler_.emit(opcode, inputs, image_.id);
  }

  Window window(int32_t out_channels, bool is_pool) {
    Window w{image_.batch,
             image_.height,
             image_.width,
             image_.channels,
             0,
             0,
             out_channels,
             choices_.between(1, 5),
             choices_.between(1, 5),
             reach(1, 2),
             reach(1, 2),
             is_pool ? 1 : reach(1, 2),
             is_pool ? 1 : reach(1, 2),
             reach(0, 2),
             reach(0, 2)};
    const bool keeps_size = choices_.one_in(2);
    w.out_height = keeps_size ? image_.height : side();
    w.out_width = keeps_size ? image_.width : side();
    return w;
  }
  static Image result_of(const Window& w) {
    return {0, w.batch, w.out_height, w.out_width, w.out_channels};
  }

  void conv(Opcode opcode) {
    int32_t groups = opcode == Opcode::kDepthwise ? image_.channels : choices_.between(1, 2);
    if (image_.channels % groups != 0) groups = 1;
    const int32_t per_group = opcode == Opcode::kConv ? depth() : 1 + choices_.one_in(8);
    const Window w = window(groups * per_group, false);
    const auto weights =
        random_constant(per_group * w.kernel_height * w.kernel_width * w.in_channels);
    std::vector<Channel> channels(w.out_channels, {choices_.between(-999, 999), rescale()});
    channels[choices_.between(0, w.out_channels - 1)] = {choices_.any(), rescale()};
    emit(opcode, {image_.id, weights, assembler_.constant(channels)}, result_of(w)).conv = {
        w, groups, int8(), range()};
  }

  void pool(Opcode opcode) {
    const Window w = window(image_.channels, true);
    const OutputRange bounds = range();
    const Pool pool{w, choices_.one_in(2), bounds.zero_point, bounds.min, bounds.max};
    emit(opcode, {image_.id}, result_of(w)).pool = pool;
  }

  void binary(Opcode opcode) {
    const auto kind = static_cast<BinaryKind>(opcode == Opcode::kAdd ? choices_.between(0, 1)
                                                                     : choices_.between(2, 7));
    Binary op{kind,
              {1, 1, image_.batch, image_.height, image_.width, image_.channels},
              {0, int8(), rescale()},
              {choices_.one_in(2) ? static_cast<uint32_t>(choices_.between(0, 63)) : 0, int8(),
               rescale()},
              rescale(),
              range()};
    int32_t bytes = 1;
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if ((op.b.broadcast_axes >> axis & 1) == 0) bytes *= op.shape[axis];
    }
    Assembler::Id a = image_.id, b = operand(bytes);
    if (choices_.one_in(2)) {
      std::swap(a, b);
      std::swap(op.a, op.b);
    }
    emit(opcode, {a, b}, image_).binary = op;
  }

  // Swaps width and channels; may flip the rows, or repeat the first one.
  void copy() {
    const auto [id, batch, height, width, channels] = image_;
    const int32_t row = width * channels, step = choices_.between(-1, 1) * row;
    emit(Opcode::kCopy, {id}, {0, batch, height, channels, width}).copy = {
        {1, 1, batch, height, channels, width},
        {step < 0 ? (height - 1) * row : 0, {0, 0, height * row, step, 1, channels}},
        {0, {0, 0, height * row, row, width, 1}}};
  }

  void reduce() {
    const auto kind = static_cast<ReduceKind>(choices_.between(0, 4));
    const bool is_spatial = choices_.one_in(2);
    const int32_t outer = is_spatial ? image_.batch : image_.pixels();
    const int32_t inner = is_spatial ? image_.channels : 1;
    const Reduce op{kind,      outer,  image_.bytes() / outer / inner, inner, choices_.any(),
                    rescale(), range()};
    const int32_t element_bytes = kind >= ReduceKind::kArgMax ? 4 : 1;
    emit(Opcode::kReduce, {image_.id}, {0, 1, 1, outer, inner * element_bytes}).reduce = op;
  }

  void softmax(Opcode opcode) {
    std::vector<int32_t> exps(256);
    const double scale = choices_.between(0, 255) / 64.0;
    for (int i = 0; i < 256; ++i) exps[i] = static_cast<int32_t>(INT32_MAX * std::exp(-i * scale));
    const Softmax op{image_.pixels(), image_.channels};
    if (opcode == Opcode::kSoftmax) {
      emit(opcode, {image_.id, assembler_.constant(exps)}, image_).softmax = op;
    } else {
      emit(opcode, {image_.id, assembler_.constant(exps), random_constant(1024)}, image_).softmax =
          op;
    }
  }

  void resize() {
    const Resize op{image_.batch, image_.channels, image_.height,     image_.width,
                    side(),       side(),          choices_.one_in(2)};
    std::vector<Tap> taps(op.out_height + op.out_width);
    for (int32_t i = 0; i < std::ssize(taps); ++i) {
      const int32_t last = (i < op.out_height ? op.in_height : op.in_width) - 1;
      taps[i] = {choices_.between(0, last), choices_.between(0, last), choices_.between(0, 1024)};
    }
    const Image result{0, op.batch, op.out_height, op.out_width, op.channels};
    emit(Opcode::kResize, {image_.id, assembler_.constant(taps)}, result).resize = op;
  }

  void matmul() {
    const MatMul op{image_.batch, image_.height * image_.width,
                    depth(),      image_.channels,
                    int8(),       int8(),
                    rescale(),    range()};
    const Image result{0, op.batch, image_.height, image_.width, op.columns};
    emit(Opcode::kMatMul, {image_.id, operand(op.batch * op.columns * op.depth)}, result).matmul =
        op;
  }

  // The floats to quantize are random bytes, so NaN and infinities are among them.
  void convert(Opcode opcode) {
    const Convert op{image_.bytes(), std::ldexp(1.3F, choices_.between(-140, 120)), int8()};
    if (opcode == Opcode::kQuantize) {
      emit(opcode, {operand(4 * op.count)}, image_).convert = op;
    } else {
      emit(opcode, {image_.id}, {0, 1, 1, op.count, 4}).convert = op;
    }
  }

  void append(Opcode opcode) {
    switch (opcode) {
      case Opcode::kConv:
      case Opcode::kDepthwise:
        return conv(opcode);
      case Opcode::kMaxPool:
      case Opcode::kAveragePool:
        return pool(opcode);
      case Opcode::kAdd:
      case Opcode::kBinary:
        return binary(opcode);
      case Opcode::kTable:
        emit(opcode, {image_.id, random_constant(256)}, image_).table = {image_.bytes()};
        return;
      case Opcode::kCopy:
        return copy();
      case Opcode::kReduce:
        return reduce();
      case Opcode::kSoftmax:
      case Opcode::kLogSoftmax:
        return softmax(opcode);
      case Opcode::kL2Normalize:
        emit(opcode, {image_.id}, image_).normalize = {image_.pixels(), image_.channels, int8()};
        return;
      case Opcode::kResize:
        return resize();
      case Opcode::kMatMul:
        return matmul();
      case Opcode::kQuantize:
      case Opcode::kDequantize:
        return convert(opcode);
    }
  }

  Choices& choices_;
  std::minstd_rand random_;
  Assembler assembler_;
  Image image_{};
  std::vector<Image> earlier_;
  int32_t remaining_ = 0;
};

}  // namespace

Assembly generate_program(Choices& choices) {
  return Generator(choices).generate();
}

}  // namespace neutronkit::fuzz
