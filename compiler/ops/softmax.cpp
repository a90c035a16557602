// Softmax. An int8 row has only 256 distances to its maximum, so the exponentials are a table.
#include <algorithm>

#include "compiler/ops/arithmetic.h"
#include "compiler/ops/families.h"

namespace neutronkit {
namespace {

constexpr Quantization kSoftmaxOutput{1.0F / 256, -128};
constexpr int64_t kMaxDepth = 2040;
constexpr int64_t kMaxRows = 4096;
constexpr int64_t kMaxElements = 524288;

}  // namespace

ValueId build::softmax(Composer& c, ValueId x, int64_t axis) {
  const Value& in = activation(c, x);
  axis = resolve_axis(axis, in.rank());
  const int64_t depth = in.shape[axis];
  const int64_t rows = in.count() / depth;
  limit(depth <= kMaxDepth && rows <= kMaxRows && in.count() <= kMaxElements,
        "Return the logits, or apply softmax to smaller parts.", "it has ", rows, " rows of ",
        depth, "; imxrt700 takes ", kMaxRows, " rows of ", kMaxDepth, ", and ", kMaxElements,
        " elements");

  Dims axis_last = identity_permutation(in.rank());
  std::rotate(axis_last.begin() + axis, axis_last.begin() + axis + 1, axis_last.end());
  const Dims moved = permuted(in.shape, axis_last);
  const Dims shape = in.rank() > kMicroRank ? Dims{rows, depth} : moved;
  const ValueId y =
      c.append(op::Softmax{}, {c.reshape(c.transpose(x, axis_last), shape)}, shape, kSoftmaxOutput);
  return c.transpose(c.reshape(y, moved), inverse_permutation(axis_last));
}

template <>
void write_operator(Writer& writer, const op::Softmax& softmax) {
  writer.add("SOFTMAX", writer.inputs(), "SoftmaxOptions", {{"beta", double{softmax.beta}}});
}

namespace {

void read_softmax(Reader& reader) {
  const ValueId x = reader.int8_input(0);
  const float beta = reader.float_option("beta");
  require(beta >= 0, "beta is ", beta);
  require(reader[x].rank() > 0, "the input is a scalar");
  reader.compute(op::Softmax{beta}, {x}, reader[x].shape);
  const Quantization output = reader.declared().quantization;
  require(output.zero_point == kSoftmaxOutput.zero_point &&
              std::abs(output.scale / kSoftmaxOutput.scale - 1) < 0.001F,
          "the output has scale ", output.scale, " and zero point ", output.zero_point,
          ", not 1/256 and -128");
}

}  // namespace

template <>
void emit_operator(Emitter& emitter, const op::Softmax& softmax) {
  constexpr int kIntegerBits = 5;
  const Value& in = emitter.input(0);
  // At this scale and above, all but the row's maximum are outside the radius anyway.
  const Rescale to_q5 =
      to_rescale(std::min(double{softmax.beta} * in.quantization.scale * 0x1p26, 0x1p30 - 2));
  const int64_t radius = input_radius(kIntegerBits, to_q5.shift);
  std::vector<int32_t> exponentials(256);
  for (int32_t distance = 0; distance < 256 && distance <= radius; ++distance) {
    exponentials[distance] = fixed_exp(apply(to_q5, -distance), kIntegerBits);
  }
  Softmax& rows =
      emitter.emit(Opcode::kSoftmax, {emitter.dense(0), emitter.constant(exponentials)}).softmax;
  rows.depth = in.shape.back();
  rows.rows = in.count() / rows.depth;
}

Family softmax_family() {
  return {
      {{"SOFTMAX", read_softmax}},
      {{"softmax", "At most 2040 classes, 4096 positions and 524288 elements."}},
  };
}

}  // namespace neutronkit
