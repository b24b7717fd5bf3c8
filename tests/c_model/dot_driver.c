/* Reads dot products from standard input, and writes the status and the result of each to standard output. */
#include <assert.h>
#include <fenv.h>
#include <stdio.h>

#include "tosa_mx_dot.h"

static void refuse_bad_calls(void) {
    enum { F32 = TOSA_MX_F32, FP4 = TOSA_MX_MXF4E2M1FN, BAD = TOSA_MX_BAD_ARGUMENT };
    uint8_t codes[2] = {1, 0x10};
    uint32_t wide = 0x10000, result = 7;
    assert(tosa_mx_dot(FP4, FP4, F32, 2, codes, NULL, codes, NULL, NULL, &result) == BAD);
    assert(tosa_mx_dot(FP4, FP4, F32, 0, codes, NULL, codes, NULL, NULL, &result) == BAD);
    assert(tosa_mx_dot(F32, FP4, F32, 1, codes, NULL, codes, NULL, NULL, &result) == BAD);
    assert(tosa_mx_dot(FP4, FP4, TOSA_MX_F8E5M2, 1, codes, NULL, codes, NULL, NULL, &result) == BAD);
    assert(tosa_mx_dot(FP4, FP4, TOSA_MX_BF16, 1, codes, NULL, codes, NULL, &wide, &result) == BAD);
    fesetround(FE_UPWARD);
    assert(tosa_mx_dot(FP4, FP4, F32, 1, codes, NULL, codes, NULL, NULL, &result) ==
           TOSA_MX_BAD_ROUNDING_MODE);
    fesetround(FE_TONEAREST);
    assert(result == 7);
}

int main(void) {
    static uint8_t bytes[1 << 16];
    struct { uint32_t a_type, b_type, to, length, has_scales, has_addend, addend; } call;
    refuse_bad_calls();
    while (fread(&call, sizeof call, 1, stdin)) {
        size_t row = call.length + (call.length + 31) / 32;
        assert(2 * row <= sizeof bytes && fread(bytes, row, 2, stdin) == 2);
        uint8_t *a = bytes, *b = bytes + row;
        uint32_t answer[2] = {0, 0};
        answer[0] = tosa_mx_dot(call.a_type, call.b_type, call.to, call.length,
                                a, call.has_scales ? a + call.length : NULL,
                                b, call.has_scales ? b + call.length : NULL,
                                call.has_addend ? &call.addend : NULL, &answer[1]);
        fwrite(answer, sizeof answer, 1, stdout);
    }
}
