// Measuring a call on QEMU's mps2-an505. Start QEMU as follows, or the counts mean nothing:
//
//   qemu-system-arm -M mps2-an505 -display none -monitor none -serial null -nic none
//     -semihosting-config enable=on,target=native -icount shift=7,align=off,sleep=off -kernel IMAGE
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  uint64_t instructions;  // Exact, and not cycles. 0 if QEMU's clock does not count instructions.
  uint32_t stack_bytes;   // The deepest write below the caller's frame.
} BoardCost;

// Calls `function(context)` once. The cost of calling an empty function is left out.
BoardCost board_measure(void (*function)(void*), void* context);

#ifdef __cplusplus
}
#endif
