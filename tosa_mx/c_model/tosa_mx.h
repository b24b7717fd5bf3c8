/* TOSA's casts to and from block-scaled, as tosa-mx computes them. Compile tosa_mx.c as C11 or as C++.
 * Any thread may call these functions. Each returns TOSA_MX_OK, or else writes nothing. */

#ifndef TOSA_MX_H
#define TOSA_MX_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { TOSA_MX_BLOCK_SIZE = 32 };

/* The types that are not block-scaled. */
enum { TOSA_MX_F32, TOSA_MX_BF16, TOSA_MX_F16, TOSA_MX_F8E4M3FN, TOSA_MX_F8E5M2 };

/* The block-scaled types. Types and rules share no number, so a misplaced argument is refused. */
enum {
    TOSA_MX_MXF8E4M3FN = 16, TOSA_MX_MXF8E5M2, TOSA_MX_MXF6E3M2FN, TOSA_MX_MXF6E2M3FN, TOSA_MX_MXF4E2M1FN,
    TOSA_MX_MXINT8
};

enum {
    TOSA_MX_RULE_TOSA = 32, TOSA_MX_RULE_TOSA_LEGACY, TOSA_MX_RULE_FLOOR, TOSA_MX_RULE_CEIL,
    TOSA_MX_RULE_RCEIL, TOSA_MX_RULE_EVEN
};

enum {
    TOSA_MX_OK,
    TOSA_MX_BAD_ARGUMENT,     /* an unknown type or rule, or a code with more bits than its format */
    TOSA_MX_BAD_ROUNDING_MODE /* the processor has been set not to round to nearest */
};

/* `data` holds 32 elements for each block, in the machine's byte order. `codes` holds one element to a byte,
 * in the low bits, and `scales` one byte to a block. The arrays must not overlap. */
int tosa_mx_encode(int from, int to, int rule, const void *data, uint8_t *codes, uint8_t *scales,
                   size_t blocks);
int tosa_mx_decode(int from, int to, const uint8_t *codes, const uint8_t *scales, void *data, size_t blocks);

/* These cast one block, held as a word of the hex layout: lane i of n bits is at bit n * i, and the scale
 * byte is above the last lane.
 * A word comes in 32-bit pieces, the lowest first, as DPI passes a packed vector. The bits above it are
 * ignored in `word`, and cleared in `result`. */
int tosa_mx_encode_word(int from, int to, int rule, const uint32_t word[32], uint32_t result[9]);
int tosa_mx_decode_word(int from, int to, const uint32_t word[9], uint32_t result[32]);

#ifdef __cplusplus
}
#endif

#endif
