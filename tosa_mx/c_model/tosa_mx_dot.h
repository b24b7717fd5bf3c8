/* The dot products of the design that `tosa-mx c-model --design` was given. They are compiled with tosa_mx.c.
 * Any thread may call these functions. Each that returns a status returns TOSA_MX_OK, or else writes
 * nothing. */

#ifndef TOSA_MX_DOT_H
#define TOSA_MX_DOT_H

#include "tosa_mx.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Pass this to tosa_mx_encode for the design's scale rule. */
enum { TOSA_MX_DESIGN_RULE = TOSA_MX_RULE_TOSA };

/* These are statuses beside those of tosa_mx.h. */
enum {
    TOSA_MX_OPEN_SUM = TOSA_MX_BAD_ROUNDING_MODE + 1, /* the design's sum is "any" for these types */
    TOSA_MX_NO_MEMORY
};

/* Multiplies two rows of `length` elements, of block-scaled types. The codes are one to a byte, in the low
 * bits. There is a scale byte for each 32 elements and for any that remain; for scales of 1, pass NULL. The
 * addend, which may be NULL, and the result are bits of the type `to`: TOSA_MX_F32, _BF16 or _F16. */
int tosa_mx_dot(int a_type, int b_type, int to, size_t length,
                const uint8_t *a_codes, const uint8_t *a_scales,
                const uint8_t *b_codes, const uint8_t *b_scales, const uint32_t *addend, uint32_t *result);

/* tosa_mx_dot_pkg.sv passes rows a block at a time, as words of the hex layout. The first function returns
 * NULL if memory is short. The last gives the status of all three, and frees the rows. */
void *tosa_mx_dot_begin(int a_type, int b_type, int length);
void tosa_mx_dot_block(void *rows, int block, const uint32_t a[9], const uint32_t b[9]);
int tosa_mx_dot_end(void *rows, int to, int has_addend, unsigned addend, unsigned *result);

#ifdef __cplusplus
}
#endif

#endif
