// Element-wise operators of one input: tables, and the boundary to float.
#include "runtime/kernels/simd/vectors.h"

namespace NK_SIMD_NAMESPACE {
namespace {

#ifdef __AVX512F__

// Two permutes look up seven bits of the index, and its sign picks one of them.
class Lookup {
 public:
  explicit Lookup(const int8_t* results) { std::memcpy(parts_, results, sizeof(parts_)); }

  I8 operator()(I8 bytes) const {
    const auto index = as<Register>(bytes);
    return as<I8>(_mm512_mask_blend_epi8(_mm512_movepi8_mask(index),
                                         _mm512_permutex2var_epi8(parts_[0], index, parts_[1]),
                                         _mm512_permutex2var_epi8(parts_[2], index, parts_[3])));
  }

 private:
  Register parts_[4];
};

#else

// A shuffle looks up 16 entries, and gives zero for a negative index. Each half of the table is
// stored as differences (by XOR) between its rows of 16; lowering the index by 16 a row switches
// off the rows past the wanted one, and the differences up to it telescope.
class Lookup {
 public:
  explicit Lookup(const int8_t* results) {
    Register previous{};
    for (int row = 0; row < 16; ++row) {
      const Register entries =
          _mm256_broadcastsi128_si256(load_part<__m128i>(results + 16 * row, 16));
      rows_[row] = row % 8 == 0 ? entries : entries ^ previous;
      previous = entries;
    }
  }

  I8 operator()(I8 bytes) const {
    Register result{};
    for (int half = 0; half < 2; ++half) {
      auto index = as<Register>(half == 0 ? bytes : bytes ^ INT8_MIN);
      for (int row = 0; row < 8; ++row) {
        result ^= _mm256_shuffle_epi8(rows_[8 * half + row], index);
        index = _mm256_subs_epi8(index, _mm256_set1_epi8(16));
      }
    }
    return as<I8>(result);
  }

 private:
  Register rows_[16];
};

#endif

}  // namespace

NK_SIMD_KERNEL table(const Instruction& instruction, const Buffers& buffers) {
  const Lookup lookup(buffers.in(1));
  const int8_t* in = buffers.in(0);
  int8_t* out = buffers.out();
  for_each_block<kBytes>(instruction.table.count, [&](int32_t i, int32_t count) {
    store_bytes(out + i, lookup(load_bytes(in + i, count)), count);
  });
}

NK_SIMD_KERNEL quantize(const Instruction& instruction, const Buffers& buffers) {
  const Convert op = instruction.convert;
  const int8_t* in = buffers.in(0);
  int8_t* out = buffers.out();
  for_each_block<kLanes>(op.count, [&](int32_t i, int32_t count) {
    const F32 quotient = as<F32>(load_bytes(in + 4 * i, 4 * count)) / op.scale;
    const F32 steps = min(max(quotient, F32{} - 256), F32{} + 256);
    // Truncating twice the value, less truncating it once, rounds half away from zero.
    const I32 rounded = truncated(steps + steps) - truncated(steps);
    const I32 is_number = quotient == quotient;  // NOLINT(misc-redundant-expression)
    store_lanes(out + i, (rounded & is_number) + op.zero_point, count);
  });
}

NK_SIMD_KERNEL dequantize(const Instruction& instruction, const Buffers& buffers) {
  const Convert op = instruction.convert;
  const int8_t* in = buffers.in(0);
  int8_t* out = buffers.out();
  for_each_block<kLanes>(op.count, [&](int32_t i, int32_t count) {
    const F32 values = to_float(load_lanes(in + i, count) - op.zero_point) * op.scale;
    store_bytes(out + 4 * i, as<I8>(values), 4 * count);
  });
}

}  // namespace NK_SIMD_NAMESPACE
