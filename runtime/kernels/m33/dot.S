// The loops of dot.h. They need all fourteen registers and LDM, which compilers do not manage.
#if defined(__arm__)
    .syntax unified
    .arch armv7e-m
    .thumb

// r0 to r3 are temporaries, and lr steps through the channels or their sums.
sum0    .req r4
sum1    .req r5
sum2    .req r6
sum3    .req r7
weights .req r8
panel   .req r9
quads   .req r10
even    .req r11
odd     .req r12

.macro begin name
    .section .text.\name, "ax", %progbits
    .global \name
    .type \name, %function
    .balign 4
\name:
    push {r4-r11, lr}
.endm

.macro finish name
    .size \name, . - \name
.endm

// Runs `body`, which leaves the flags alone, `quads` times: four to a branch, then two, then one.
.macro for_each_quad body
    subs quads, #4
    blt 2f
1:  \body
    \body
    \body
    \body
    subs quads, #4
    bge 1b
2:  lsls quads, quads, #31
    bcc 3f
    \body
    \body
3:  bpl 4f
    \body
4:
.endm

.macro one_row_four_pixels
    ldr odd, [weights], #4
    ldmia panel!, {r0-r3}
    sxtb16 even, odd
    sxtb16 odd, odd, ror #8
    smlad sum0, r0, even, sum0
    smlad sum1, r2, even, sum1
    smlad sum0, r1, odd, sum0
    smlad sum1, r3, odd, sum1
    ldmia panel!, {r0-r3}
    smlad sum2, r0, even, sum2
    smlad sum3, r2, even, sum3
    smlad sum2, r1, odd, sum2
    smlad sum3, r3, odd, sum3
.endm

// Adds the weights in `odd` times the quad in r0 and r1.
.macro add_row sum
    sxtb16 even, odd
    sxtb16 odd, odd, ror #8
    smlad \sum, r0, even, \sum
    smlad \sum, r1, odd, \sum
.endm

// r2 is the stride, and r3 three times that.
.macro four_rows_one_pixel
    ldrd r0, r1, [panel], #8
    ldr odd, [weights, r3]
    add_row sum3
    ldr odd, [weights, r2, lsl #1]
    add_row sum2
    ldr odd, [weights, r2]
    add_row sum1
    ldr odd, [weights], #4
    add_row sum0
.endm

// As Requantizer::apply, with the doubled multiplier in r0, the right shift in r1 and the zero
// point in r9.
.macro requantize sum, rectified
    smmlar \sum, \sum, r0, \sum
    .if !\rectified
    add \sum, \sum, \sum, asr #31
    .endif
    asrs \sum, \sum, r1
    adc \sum, \sum, r9
    ssat \sum, #8, \sum
.endm

// The channel's end is at sp + 4.
.macro requantize_slowly sum
    ldr r3, [sp, #4]
    ldrd r1, r2, [r3, #-8]
    mov r0, \sum
    mov r3, r9
    bl neutronkit_m33_requantize_slowly
    mov \sum, r0
.endm

.macro convolve name, rectified
begin \name
    ldmia r0, {r4-r7}                   // Rows.
    mov weights, r4
    sub r5, r5, r7, lsl #2              // The step from the end of a row's quads to the next row.
    ldr lr, [r1], #4                    // Destination.
    ldmia r1, {r9-r12}
    push {r5-r7, r9-r12}                // step, panel, quads, zero_point, pixel_bytes, end, out.
0:  ldr sum0, [lr], #12                 // The bias.
    ldrd panel, quads, [sp, #4]
    mov sum1, sum0
    mov sum2, sum0
    mov sum3, sum0
    for_each_quad one_row_four_pixels
    ldrd r0, r1, [lr, #-8]              // The multiplier and the shift.
    ldr r2, [sp]
    ldrd r9, r10, [sp, #12]
    ldrd r11, r12, [sp, #20]
    add weights, r2
    add r2, r12, #1
    str r2, [sp, #24]
    lsls r0, r0, #1
    tst r0, r1                          // Requantizer::handles.
    bpl 6f
    negs r1, r1
    requantize sum0, \rectified
    requantize sum1, \rectified
    requantize sum2, \rectified
    requantize sum3, \rectified
5:  strb sum0, [r12]
    strb sum1, [r12, r10]
    add r12, r12, r10, lsl #1
    strb sum2, [r12]
    strb sum3, [r12, r10]
    cmp lr, r11
    bne 0b
    add sp, #28
    pop {r4-r11, pc}
6:  push {r12, lr}
    requantize_slowly sum0
    requantize_slowly sum1
    requantize_slowly sum2
    requantize_slowly sum3
    pop {r12, lr}
    b 5b
finish \name
.endm

    convolve neutronkit_m33_convolve_four_pixels, 0
    convolve neutronkit_m33_convolve_four_pixels_rectified, 1

begin neutronkit_m33_accumulate_four_pixels
    ldmia r0, {r8-r11}                  // Rows.
    sub r9, r9, r11, lsl #2
    mov lr, r1
    mov r12, r2
    push {r9-r12}                       // step, panel, quads, end.
0:  ldrd panel, quads, [sp, #4]
    ldmia lr, {r4-r7}
    for_each_quad one_row_four_pixels
    stmia lr!, {r4-r7}
    ldr r0, [sp]
    ldr r1, [sp, #12]
    add weights, r0
    cmp lr, r1
    bne 0b
    add sp, #16
    pop {r4-r11, pc}
finish neutronkit_m33_accumulate_four_pixels

begin neutronkit_m33_accumulate_four_channels
    ldmia r0, {r8-r11}                  // Rows.
    mov lr, r1
    mov r12, r2
    mov r2, r9
    add r3, r2, r2, lsl #1
    sub r9, r9, r11
    lsl r9, r9, #2                      // The step from the end of a row's quads to four rows on.
    push {r9-r12}                       // step, panel, quads, end.
0:  ldrd panel, quads, [sp, #4]
    ldmia lr, {r4-r7}
    for_each_quad four_rows_one_pixel
    stmia lr!, {r4-r7}
    ldr r0, [sp]
    ldr r1, [sp, #12]
    add weights, r0
    cmp lr, r1
    bne 0b
    add sp, #16
    pop {r4-r11, pc}
finish neutronkit_m33_accumulate_four_channels
#endif
