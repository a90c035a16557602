// From reset to `main` on QEMU's mps2-an505, and the few symbols that newlib expects of a board.
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CPACR (*(volatile uint32_t*)0xE000ED88)
#define CFSR (*(volatile uint32_t*)0xE000ED28)

enum { kFaultExitStatus = 70 };

// From memory.ld.
extern char board_stack_limit[], board_stack_top[];
extern char board_bss_start[], board_bss_end[];
extern char board_heap_limit[];

// From newlib.
void initialise_monitor_handles(void);
void __libc_init_array(void);

int main(void);

void* __dso_handle;
void _init(void) {}
void _fini(void) {}

void* _sbrk(ptrdiff_t bytes) {
  static char* top = board_bss_end;
  if (bytes > board_heap_limit - top) {
    errno = ENOMEM;
    return (void*)-1;  // NOLINT(performance-no-int-to-ptr)
  }
  top += bytes;
  return top - bytes;
}

void board_reset(void) {
  __asm__ volatile("msr msplim, %0" : : "r"(board_stack_limit));
  CPACR |= 0xFU << 20;  // Turns the FPU on.
  __asm__ volatile("dsb\n isb" : : : "memory");
  memset(board_bss_start, 0, (size_t)(board_bss_end - board_bss_start));
  initialise_monitor_handles();
  __libc_init_array();
  exit(main());
}

__attribute__((used)) static void report_fault(void) {
  printf("processor fault: CFSR is 0x%08lx\n", (unsigned long)CFSR);
  fflush(stdout);
  _Exit(kFaultExitStatus);
}

// Starts over at the top of the stack, since the fault may be its overflow.
__attribute__((naked)) static void fault(void) {
  __asm__(
      "ldr r0, =board_stack_top\n"
      "mov sp, r0\n"
      "b report_fault");
}

// Every fault escalates to HardFault, and no interrupt is enabled.
__attribute__((section(".vectors"), used)) static const struct {
  void* stack;
  void (*reset)(void);
  void (*nmi)(void);
  void (*hard_fault)(void);
} kVectors = {board_stack_top, board_reset, fault, fault};
