// A tile stays in registers only if every loop over it is unrolled and every call inlined.
#pragma once

#define NK_INLINE [[gnu::always_inline]] inline
#define NK_INLINE_LAMBDA __attribute__((always_inline))
#define NK_UNROLL _Pragma("GCC unroll 32")
#define NK_LIKELY(condition) __builtin_expect(static_cast<long>(condition), 1)
#define NK_UNLIKELY(condition) __builtin_expect(static_cast<long>(condition), 0)
