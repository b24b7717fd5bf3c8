/* This is the end of tosa_mx.c for a design. It forwards each call of tosa_mx_dot.h to dot_products.h, the
 * core of tosa-mx's compiled kernel. */

#include "tosa_mx_dot.h"

#define COLUMNS 1 /* A call computes one result. */
#include "dot_products.h"

typedef struct {
    int exponent_bits, fraction_bits;
    uint32_t nan_code;
} ResultType;

#include "tosa_mx_design.h"

static double value_of(uint32_t code, ResultType type) {
    uint32_t one = 1u << type.fraction_bits, top = (1u << type.exponent_bits) - 1;
    uint32_t exponent = code / one & top, fraction = code % one;
    int place = most((int)exponent, 1) - (int)top / 2 - type.fraction_bits;
    double magnitude = (fraction + (exponent ? one : 0)) * two_to(place);
    if (exponent == top) magnitude = fraction ? NAN : INFINITY;
    return code / one > top ? -magnitude : magnitude;
}

/* The value must be one that the type has. */
static uint32_t code_of(double value, ResultType type) {
    uint32_t one = 1u << type.fraction_bits, top = (1u << type.exponent_bits) - 1;
    uint32_t sign = word_of(value) >> 63 ? (top + 1) * one : 0;
    if (!is_finite(value)) return value != value ? type.nan_code : sign + top * one;
    int bias = (int)top / 2, exponent = most((int)(word_of(fabs(value)) >> 52) - 1023, 1 - bias);
    uint32_t significand = (uint32_t)(fabs(value) * two_to(type.fraction_bits - exponent));
    return sign + (uint32_t)(exponent + bias - 1) * one + significand;
}

static void sum_of_one_column(const Tile *tile, Place place, Numbers *sum) { sum_at(tile, place, sum); }

int tosa_mx_dot(int a_type, int b_type, int to, size_t length,
                const uint8_t *a_codes, const uint8_t *a_scales,
                const uint8_t *b_codes, const uint8_t *b_scales, const uint32_t *addend, uint32_t *result) {
    if (!is_mx(a_type) || !is_mx(b_type) || to < TOSA_MX_F32 || to > TOSA_MX_F16 || !length)
        return TOSA_MX_BAD_ARGUMENT;
    if (addend && to != TOSA_MX_F32 && *addend >> 16) return TOSA_MX_BAD_ARGUMENT;
    for (size_t i = 0; i < length; i++)
        if (a_codes[i] >> CODE_BITS[row_of(a_type)] || b_codes[i] >> CODE_BITS[row_of(b_type)])
            return TOSA_MX_BAD_ARGUMENT;
    if (!rounds_to_nearest()) return TOSA_MX_BAD_ROUNDING_MODE;
    const Unit *unit = UNITS[row_of(a_type)][row_of(b_type)][to][addend != NULL];
    if (!unit) return TOSA_MX_OPEN_SUM;
    uint8_t *ones = (uint8_t *)malloc(blocks_in(length));
    if (!ones) return TOSA_MX_NO_MEMORY;
    memset(ones, BIAS, blocks_in(length));
    double start = addend ? value_of(*addend, RESULT_TYPES[to]) : 0, value = 0;
    Products job = {{a_codes, a_scales ? a_scales : ones, 1}, {b_codes, b_scales ? b_scales : ones, 1},
                    length, 0, 1, addend ? &start : NULL, &value};
    int has_memory = run_products(unit, &job, sum_of_one_column);
    free(ones);
    if (!has_memory) return TOSA_MX_NO_MEMORY;
    *result = code_of(value, RESULT_TYPES[to]);
    return TOSA_MX_OK;
}

/* ---- Words ---- */

/* The codes and then the scale bytes of each of the two rows follow this in memory. */
typedef struct {
    int types[2];
    size_t length, blocks;
} RowsOfWords;

static uint8_t *codes_in(RowsOfWords *rows, int side) {
    return (uint8_t *)(rows + 1) + side * rows->blocks * (BLOCK + 1);
}

static uint8_t *scales_in(RowsOfWords *rows, int side) { return codes_in(rows, side) + rows->blocks * BLOCK; }

void *tosa_mx_dot_begin(int a_type, int b_type, int length) {
    size_t count = is_mx(a_type) && is_mx(b_type) && length > 0 ? (size_t)length : 0;
    RowsOfWords shape = {{a_type, b_type}, count, blocks_in(count)};
    RowsOfWords *rows = (RowsOfWords *)calloc(1, sizeof shape + 2 * shape.blocks * (BLOCK + 1));
    if (rows) *rows = shape;
    return rows;
}

void tosa_mx_dot_block(void *given, int block, const uint32_t a[9], const uint32_t b[9]) {
    RowsOfWords *rows = (RowsOfWords *)given;
    if (!rows || (size_t)block >= rows->blocks) return;
    for (int side = SIDE_A; side <= SIDE_B; side++) {
        const uint32_t *word = side == SIDE_A ? a : b;
        int bits = CODE_BITS[row_of(rows->types[side])];
        uint8_t *codes = codes_in(rows, side) + (size_t)block * BLOCK;
        for (int i = 0; i < BLOCK; i++) codes[i] = (uint8_t)field(word, i * bits, bits);
        scales_in(rows, side)[block] = (uint8_t)field(word, BLOCK * bits, 8);
    }
}

int tosa_mx_dot_end(void *given, int to, int has_addend, unsigned addend, unsigned *result) {
    RowsOfWords *rows = (RowsOfWords *)given;
    if (!rows) return TOSA_MX_NO_MEMORY;
    uint32_t start = addend, bits = 0;
    int status = tosa_mx_dot(rows->types[SIDE_A], rows->types[SIDE_B], to, rows->length,
                             codes_in(rows, SIDE_A), scales_in(rows, SIDE_A),
                             codes_in(rows, SIDE_B), scales_in(rows, SIDE_B),
                             has_addend ? &start : NULL, &bits);
    free(rows);
    if (status == TOSA_MX_OK) *result = bits;
    return status;
}
