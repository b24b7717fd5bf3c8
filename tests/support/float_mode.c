/* Leaves the processor in an unusual floating-point mode, as a library built with -ffast-math does. */
#include <fenv.h>

void flush_to_zero(void) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040); /* flush results, and read inputs as zero */
#elif defined(__aarch64__)
    unsigned long control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
}

void round_upward(void) { fesetround(FE_UPWARD); }
void restore(void) { fesetenv(FE_DFL_ENV); }
