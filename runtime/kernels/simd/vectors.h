// The vector types of the instruction set being compiled, and what C++'s operators lack for them.
//
// Loads and stores take the count of elements that remain, and touch no byte beyond it.
#pragma once

// GCC 12 warns about the deliberately undefined operands inside its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <cstdint>
#include <cstring>

#include "runtime/kernels/kernel.h"

#ifdef __AVX512F__
#define NK_SIMD_NAMESPACE neutronkit::simd::avx512
#else
#define NK_SIMD_NAMESPACE neutronkit::simd::avx2
#endif

// The linker keeps one copy of each inline function, whichever flags it was built with. A kernel
// therefore inlines all that it calls, and leaves no vector copy of a shared function behind.
#define NK_SIMD_KERNEL __attribute__((flatten)) void

namespace NK_SIMD_NAMESPACE {

void max_pool(const Instruction& instruction, const Buffers& buffers);
void average_pool(const Instruction& instruction, const Buffers& buffers);
void binary(const Instruction& instruction, const Buffers& buffers);
void table(const Instruction& instruction, const Buffers& buffers);
void copy(const Instruction& instruction, const Buffers& buffers);
void reduce(const Instruction& instruction, const Buffers& buffers);
void softmax(const Instruction& instruction, const Buffers& buffers);
void resize(const Instruction& instruction, const Buffers& buffers);
void matmul(const Instruction& instruction, const Buffers& buffers);
void quantize(const Instruction& instruction, const Buffers& buffers);
void dequantize(const Instruction& instruction, const Buffers& buffers);

#ifdef __AVX512F__
using Register = __m512i;
#else
using Register = __m256i;
#endif
constexpr int kBytes = sizeof(Register);
constexpr int kShorts = kBytes / 2;
constexpr int kLanes = kBytes / 4;

using I8 = int8_t __attribute__((vector_size(kBytes)));
using I16 = int16_t __attribute__((vector_size(kBytes)));
using I32 = int32_t __attribute__((vector_size(kBytes)));
using U32 = uint32_t __attribute__((vector_size(kBytes)));
using U64 = uint64_t __attribute__((vector_size(kBytes)));
using F32 = float __attribute__((vector_size(kBytes)));

// The same bits as another vector type.
template <class To, class From>
To as(From vector) {
  return reinterpret_cast<To>(vector);
}

template <class V>
V max(V a, V b) {
  return a > b ? a : b;
}

template <class V>
V min(V a, V b) {
  return a < b ? a : b;
}

inline I32 splat(int32_t value) {
  return I32{} + value;
}

inline I8 splat_bytes(int32_t value) {
  return I8{} + static_cast<int8_t>(value);
}

inline I32 add_wrapping(I32 a, I32 b) {
  return as<I32>(as<U32>(a) + as<U32>(b));
}

inline F32 to_float(I32 value) {
  return __builtin_convertvector(value, F32);
}

inline I32 truncated(F32 value) {
  return __builtin_convertvector(value, I32);
}

#ifdef __AVX512F__

inline uint64_t first_bits(int32_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

inline I8 load_bytes(const void* from, int32_t count) {
  return as<I8>(_mm512_maskz_loadu_epi8(first_bits(count), from));
}

inline void store_bytes(void* to, I8 bytes, int32_t count) {
  _mm512_mask_storeu_epi8(to, first_bits(count), as<Register>(bytes));
}

inline I16 load_shorts(const int8_t* from, int32_t count) {
  return as<I16>(_mm512_cvtepi8_epi16(_mm256_maskz_loadu_epi8(first_bits(count), from)));
}

inline I32 load_lanes(const int8_t* from, int32_t count) {
  return as<I32>(_mm512_cvtepi8_epi32(_mm_maskz_loadu_epi8(first_bits(count), from)));
}

// Saturates to int8.
inline void store_lanes(int8_t* to, I32 lanes, int32_t count) {
  _mm_mask_storeu_epi8(to, first_bits(count), _mm512_cvtsepi32_epi8(as<Register>(lanes)));
}

inline I32 low_half(I16 shorts) {
  return as<I32>(_mm512_cvtepi16_epi32(_mm512_castsi512_si256(as<Register>(shorts))));
}

inline I32 high_half(I16 shorts) {
  return as<I32>(_mm512_cvtepi16_epi32(_mm512_extracti64x4_epi64(as<Register>(shorts), 1)));
}

inline U64 multiply_even(I32 a, I32 b) {
  return as<U64>(_mm512_mul_epi32(as<Register>(a), as<Register>(b)));
}

// The even lanes of `even` and the odd lanes of `odd`.
inline I32 interlace(U64 even, U64 odd) {
  return as<I32>(_mm512_mask_blend_epi32(0xAAAA, as<Register>(even), as<Register>(odd)));
}

// Sums of the products of neighbouring pairs.
inline I32 multiply_pairs(I16 a, I16 b) {
  return as<I32>(_mm512_madd_epi16(as<Register>(a), as<Register>(b)));
}

inline I32 gather(const int32_t* table, I32 index) {
  return as<I32>(_mm512_i32gather_epi32(as<Register>(index), table, 4));
}

#else

template <class V>
V load_part(const void* from, int32_t count) {
  V vector{};
  if (count >= static_cast<int32_t>(sizeof(V))) {
    std::memcpy(&vector, from, sizeof(V));
  } else {
    std::memcpy(&vector, from, count);
  }
  return vector;
}

template <class V>
void store_part(void* to, V vector, int32_t count) {
  if (count >= static_cast<int32_t>(sizeof(V))) {
    std::memcpy(to, &vector, sizeof(V));
  } else {
    std::memcpy(to, &vector, count);
  }
}

inline I8 load_bytes(const void* from, int32_t count) {
  return load_part<I8>(from, count);
}

inline void store_bytes(void* to, I8 bytes, int32_t count) {
  store_part(to, bytes, count);
}

// Channels mostly come in eights, and any other part takes a slow way through memory.
inline I16 load_shorts(const int8_t* from, int32_t count) {
  const __m128i bytes = count == 8 ? _mm_loadu_si64(from) : load_part<__m128i>(from, count);
  return as<I16>(_mm256_cvtepi8_epi16(bytes));
}

inline I32 load_lanes(const int8_t* from, int32_t count) {
  return as<I32>(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load_part<int64_t>(from, count))));
}

// Saturates to int8.
inline void store_lanes(int8_t* to, I32 lanes, int32_t count) {
  const auto all = as<Register>(lanes);
  const __m128i shorts =
      _mm_packs_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
  store_part<int64_t>(to, _mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts)), count);
}

inline I32 low_half(I16 shorts) {
  return as<I32>(_mm256_cvtepi16_epi32(_mm256_castsi256_si128(as<Register>(shorts))));
}

inline I32 high_half(I16 shorts) {
  return as<I32>(_mm256_cvtepi16_epi32(_mm256_extracti128_si256(as<Register>(shorts), 1)));
}

inline U64 multiply_even(I32 a, I32 b) {
  return as<U64>(_mm256_mul_epi32(as<Register>(a), as<Register>(b)));
}

// The even lanes of `even` and the odd lanes of `odd`.
inline I32 interlace(U64 even, U64 odd) {
  return as<I32>(_mm256_blend_epi32(as<Register>(even), as<Register>(odd), 0xAA));
}

// Sums of the products of neighbouring pairs.
inline I32 multiply_pairs(I16 a, I16 b) {
  return as<I32>(_mm256_madd_epi16(as<Register>(a), as<Register>(b)));
}

inline I32 gather(const int32_t* table, I32 index) {
  return as<I32>(_mm256_i32gather_epi32(table, as<Register>(index), 4));
}

#endif

// Calls step(start, remaining) for each run of `Width` out of `count` elements. All calls but the
// last get a constant, so that their loads and stores are plain ones.
template <int Width, class Step>
void for_each_block(int32_t count, Step step) {
  int32_t start = 0;
  for (; start + Width <= count; start += Width) step(start, Width);
  if (start < count) step(start, count - start);
}

inline int32_t sum_of(I32 lanes) {
  uint32_t sum = 0;
  for (int i = 0; i < kLanes; ++i) sum += lanes[i];
  return static_cast<int32_t>(sum);
}

// fixed_point.h's `apply`, on each lane.
class VectorRescale {
 public:
  explicit VectorRescale(Rescale rescale)
      : multiplier_(splat(rescale.multiplier)),
        left_(rescale.shift > 0 ? rescale.shift : 0),
        right_(left_ - rescale.shift),
        mask_(splat(static_cast<int32_t>((int64_t{1} << right_) - 1))) {}

  I32 operator()(I32 value) const {
    constexpr uint64_t kHalf = uint64_t{1} << 30;
    value = as<I32>(as<U32>(value) << as<U32>(splat(left_)));
    const U64 even = multiply_even(value, multiplier_) + kHalf;
    const U64 odd = multiply_even(as<I32>(as<U64>(value) >> 32), multiplier_) + kHalf;
    const I32 high = interlace(even >> 31, odd + odd);
    // A comparison gives -1 where it holds.
    return (high >> splat(right_)) - ((high & mask_) + (high >> 31) > (mask_ >> 1));
  }

 private:
  I32 multiplier_;
  int32_t left_;
  int32_t right_;
  I32 mask_;
};

class VectorRange {
 public:
  explicit VectorRange(const OutputRange& range)
      : zero_point_(splat(range.zero_point)), min_(splat(range.min)), max_(splat(range.max)) {}

  I32 operator()(I32 value) const { return min(max(add_wrapping(value, zero_point_), min_), max_); }

 private:
  I32 zero_point_, min_, max_;
};

}  // namespace NK_SIMD_NAMESPACE
