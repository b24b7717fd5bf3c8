/* The operations of a dot-product unit, as plain loops for the compiler to vectorise. The numpy code in
 * designs/accumulator/ defines what they must give, and compiled.py there describes each unit to them.
 *
 * Every loop runs over a tile of results, with a column for each. An operation asks the one before it for
 * each term as it needs it, so no list of terms is ever stored.
 *
 * No double here is ever subnormal, so a flush-to-zero mode changes nothing. Whatever is multiplied and then
 * added is an exact product, so fusing the two changes nothing either. An exponent e is held as 2^e.
 *
 * Include block_casts.h first. */

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#ifdef __FAST_MATH__
#error "The exact sums depend on IEEE 754 arithmetic, so compile this file without -ffast-math."
#endif

#ifndef COLUMNS
#define COLUMNS 32
#endif
#define EACH_COLUMN for (int c = 0; c < COLUMNS; c++)

enum { MAX_OPERATIONS = 64, MAX_PARTS = 44 }; /* 40 parts hold every bit in the range of a double */

/* ---- The description of a unit. operations.py and pipeline.py explain the fields. ---- */

enum { NARROW_FLOAT, DOUBLE, FIXED_POINT };
enum { AS_IEEE, TO_INFINITY, TO_LARGEST, SATURATES, WRAPS, UNBOUNDED };
enum { NEVER_FLUSHED, BEFORE_ROUNDING, AFTER_ROUNDING };
enum { ROUND, FLUSH, SCALE, ADD, POSITIVE_ZERO };
enum { SIDE_A, SIDE_B, BOTH_SIDES };
enum { CHAIN, TREE_OF_NEIGHBOURS, TREE_OF_HALVES };
enum { NEVER_NEGATIVE, IF_ALL, IF_ANY };
enum { SUM_IS_EXACT, SUM_WRAPS, SUM_CLAMPS, SUM_IN_F32 };

typedef struct {
    int type, mode, overflow, flush, fraction_bits;
    double smallest_normal, largest; /* For fixed point, `largest` is the first number that is too large. */
} Rounding;

/* A count of bits, or a reach, is 0 if there is no limit. */
typedef struct {
    int bits, cut, by_leading_bit, lowest, total_bits, total_lowest, total_reach;
} Alignment;

typedef struct {
    int span, interleave, is_reversed, shape, step, negative_zero, starts_from_positive_zero, takes_addend;
} Add;

typedef struct {
    int kind, side, terms_per_block, rounding_count;
    Add add;
    Alignment alignment;
    Rounding roundings[2];
} Operation;

typedef struct {
    const double *values;   /* of the 256 codes */
    double lowest, highest; /* the limits of an element's exponent */
} Elements;

typedef struct {
    Elements elements[2];
    const double *scales; /* of the 256 bytes */
    int scale_sum, lowest_scale_sum, highest_scale_sum, scale_offset;
    uint32_t lanes_left_out;
    int scales_products, rounds_operands, has_operand_exponents, zeros_have_exponents, drops_nan_products;
    double nan_result;
    Rounding operand_rounding;
    int operation_count;
    const Operation *operations;
} Unit;

/* ---- Doubles ---- */

INLINE uint64_t word_of(double x) { uint64_t word; memcpy(&word, &x, 8); return word; }
INLINE double double_of(uint64_t word) { double x; memcpy(&x, &word, 8); return x; }
INLINE double two_to(int exponent) { return double_of((uint64_t)(exponent + 1023) << 52); }
INLINE double inverse(double power) { return double_of(((uint64_t)2046 << 52) - word_of(power)); }
INLINE double larger(double a, double b) { return a > b ? a : b; }
INLINE double smaller(double a, double b) { return a < b ? a : b; }
INLINE int is_finite(double x) { return fabs(x) < INFINITY; }
INLINE double binade(double x) { return double_of(word_of(x) & word_of(INFINITY)); }
INLINE double flushed(double x, double smallest) { return fabs(x) < smallest ? copysign(0, x) : x; }

#define NO_FLOOR two_to(-300) /* the exponent of a zero */

INLINE double leading_bit(double x) { return x == 0 ? NO_FLOOR : is_finite(x) ? binade(x) : 0.5; }

/* Return exactly what was lost when a + b was rounded to `sum`, or 0 if that is not finite. */
INLINE double lost_from(double sum, double a, double b) {
    double b_part = sum - a, lost = (a - (sum - b_part)) + (b - b_part);
    return fabs(lost) > 0 ? lost : 0;
}

/* Return x + rest, rounded to odd, where `rest` is less than the last place of x. */
INLINE double to_odd(double x, double rest) {
    uint64_t toward_zero = word_of(x) - ((word_of(x) ^ word_of(rest)) >> 63);
    return rest != 0 ? double_of(toward_zero | 1) : x;
}

/* A mode rounds a magnitude up if its fraction is above a threshold. There is one for a positive number whose
 * whole part is even, one for a positive odd one, and then the same two for negative numbers. */
enum { TIES_EVEN, TIES_UPWARD = 3, TOWARD_ZERO = 6 };
#define BELOW_HALF 0.49999999999999994
static const double THRESHOLDS[][4] = {
    {0.5, BELOW_HALF, 0.5, BELOW_HALF},               /* ties-even */
    {BELOW_HALF, BELOW_HALF, BELOW_HALF, BELOW_HALF}, /* ties-away */
    {0.5, 0.5, 0.5, 0.5},                             /* ties-toward-zero */
    {BELOW_HALF, BELOW_HALF, 0.5, 0.5},               /* ties-upward */
    {0.5, 0.5, BELOW_HALF, BELOW_HALF},               /* ties-downward */
    {BELOW_HALF, 0.5, BELOW_HALF, 0.5},               /* ties-to-odd */
    {1, 1, 1, 1},                                     /* toward-zero */
    {0, 0, 0, 0},                                     /* away-from-zero */
    {0, 0, 1, 1},                                     /* upward */
    {1, 1, 0, 0},                                     /* downward */
    {0, 1, 0, 1},                                     /* to-odd */
};

INLINE double whole(double x, int mode) {
    double below = trunc(fabs(x)), is_odd = below - 2 * trunc(below / 2);
    double even = THRESHOLDS[mode][0], odd = THRESHOLDS[mode][1];
    double negative_even = THRESHOLDS[mode][2], negative_odd = THRESHOLDS[mode][3];
    even = x < 0 ? negative_even : even, odd = x < 0 ? negative_odd : odd;
    return copysign(fabs(x) - below > (is_odd != 0 ? odd : even) ? below + 1 : below, x);
}

/* Round each value to a multiple of its place, a power of two. The processor knows the two usual modes. */
INLINE void round_at(double *restrict x, const double *restrict place, int mode) {
    if (mode == TOWARD_ZERO) EACH_COLUMN x[c] = trunc(x[c] * inverse(place[c])) * place[c];
    else if (mode == TIES_EVEN) EACH_COLUMN x[c] = rint(x[c] * inverse(place[c])) * place[c];
    else EACH_COLUMN x[c] = whole(x[c] * inverse(place[c]), mode) * place[c];
}

INLINE void round_to_narrow_float(double *restrict x, const Rounding *rounding) {
    double place[COLUMNS], step = two_to(-rounding->fraction_bits);
    double smallest = rounding->smallest_normal, largest = rounding->largest;
    if (rounding->flush == BEFORE_ROUNDING) EACH_COLUMN x[c] = flushed(x[c], smallest);
    EACH_COLUMN place[c] = smaller(larger(binade(x[c]), smallest), two_to(1022)) * step;
    round_at(x, place, rounding->mode);
    if (rounding->flush == AFTER_ROUNDING) EACH_COLUMN x[c] = flushed(x[c], smallest);
    if (rounding->overflow == UNBOUNDED) return;
    /* IEEE 754 stops at the largest value, which is odd, if the mode never rounds an odd magnitude up. */
    int stops = rounding->overflow == TO_LARGEST, is_ieee = rounding->overflow == AS_IEEE;
    double above = stops || (is_ieee && THRESHOLDS[rounding->mode][1] == 1) ? largest : INFINITY;
    double below = stops || (is_ieee && THRESHOLDS[rounding->mode][3] == 1) ? -largest : -INFINITY;
    EACH_COLUMN x[c] = (fabs(x[c]) > largest) & is_finite(x[c]) ? (x[c] < 0 ? below : above) : x[c];
}

/* ---- Exact numbers ---- */

/* Each number is the sum of its parts, of which there is usually one. The first holds any infinity or NaN. */
typedef struct {
    double exponent[COLUMNS]; /* what an alignment takes the exponent to be */
    double parts[MAX_PARTS][COLUMNS];
    int count;
} Numbers;

INLINE void fill(Numbers *x, double value) {
    EACH_COLUMN x->parts[0][c] = value, x->exponent[c] = NO_FLOOR;
    x->count = 1;
}

INLINE int has_nonzero(const double *x) {
    uint64_t bits = 0;
    EACH_COLUMN bits |= word_of(x[c]);
    return bits << 1 != 0;
}

/* Move as much as fits from `low` into `high`, keeping their sum. Return whether anything moved. */
INLINE int carry(double *restrict high, double *restrict low) {
    uint64_t changes = 0;
    EACH_COLUMN {
        double sum = low[c] != 0 ? high[c] + low[c] : high[c], lost = lost_from(sum, high[c], low[c]);
        changes |= word_of(lost) ^ word_of(low[c]);
        high[c] = sum, low[c] = lost;
    }
    return changes != 0;
}

/* Carry until each part is at most half the last place of the one before. Only `add_to` leaves them
 * otherwise. */
INLINE void normalise(Numbers *x) {
    for (int has_moved = x->count > 1; has_moved;) {
        has_moved = 0;
        for (int i = x->count - 1; i > 0; i--) has_moved |= carry(x->parts[i - 1], x->parts[i]);
        while (x->count > 1 && !has_nonzero(x->parts[x->count - 1])) x->count--;
    }
}

/* Add exactly. What a part cannot hold goes on to the next. */
INLINE void add_to(Numbers *x, const double *values) {
    double *restrict rest = x->parts[x->count];
    for (int i = 0; i < x->count; i++) {
        double *restrict part = x->parts[i], given[COLUMNS];
        memcpy(given, i ? rest : values, sizeof given);
        EACH_COLUMN {
            double sum = part[c] + given[c];
            rest[c] = lost_from(sum, part[c], given[c]), part[c] = sum;
        }
        if (!has_nonzero(rest)) return;
    }
    if (++x->count == MAX_PARTS) normalise(x);
}

/* Give each number rounded to odd, which keeps its sign, its exponent, and how it rounds to a narrower
 * float. */
INLINE void odd_values(const Numbers *x, double *restrict values) {
    if (x->count == 1) EACH_COLUMN values[c] = x->parts[0][c];
    else EACH_COLUMN values[c] = to_odd(x->parts[0][c], x->parts[1][c]);
}

/* Replace each number whose `old` value is not its `wanted` one. */
INLINE void replace(Numbers *x, const double *restrict old, const double *restrict wanted) {
    EACH_COLUMN x->parts[0][c] = old[c] != wanted[c] ? wanted[c] : x->parts[0][c];
    for (int i = 1; i < x->count; i++) EACH_COLUMN x->parts[i][c] = old[c] != wanted[c] ? 0 : x->parts[i][c];
}

/* Round numbers of several parts. An even number of places is set aside, such that what is left is small and
 * has the number's sign. Rounding that alone then rounds the whole number, in any mode. This is rarely
 * needed. */
static void long_to_multiples(Numbers *x, const double *place, int mode) {
    Numbers left, aside;
    double first[COLUMNS], piece[COLUMNS];
    memcpy(first, x->parts[0], sizeof first);
    fill(&left, 0), fill(&aside, 0);
    EACH_COLUMN left.parts[0][c] = copysign(first[c] == 0 ? 0 : 2 * x->count * place[c], first[c]);
    EACH_COLUMN aside.parts[0][c] = -left.parts[0][c];
    for (int i = 0; i < x->count; i++) {
        EACH_COLUMN piece[c] = trunc(x->parts[i][c] / (2 * place[c])) * (2 * place[c]);
        add_to(&aside, piece);
        EACH_COLUMN piece[c] = is_finite(piece[c]) ? x->parts[i][c] - piece[c] : 0;
        add_to(&left, piece);
    }
    normalise(&left), odd_values(&left, piece), round_at(piece, place, mode);
    add_to(&aside, piece), normalise(&aside);
    x->count = aside.count;
    memcpy(x->parts, aside.parts, x->count * sizeof first);
    EACH_COLUMN x->parts[0][c] = copysign(x->parts[0][c], first[c]);
}

INLINE void to_multiples(Numbers *x, const double *place, int mode) {
    if (x->count == 1) round_at(x->parts[0], place, mode);
    else long_to_multiples(x, place, mode);
}

/* Subtract the multiple of 2 * limit that leaves each finite number at least -limit, and below the limit. */
static void wrap(Numbers *x, double limit) {
    Numbers turns;
    double piece[COLUMNS];
    turns.count = x->count;
    memcpy(turns.parts, x->parts, x->count * sizeof piece);
    EACH_COLUMN piece[c] = 2 * limit;
    to_multiples(&turns, piece, TIES_UPWARD);
    for (int i = 0; i < turns.count; i++) {
        EACH_COLUMN piece[c] = is_finite(turns.parts[i][c]) ? -turns.parts[i][c] : 0;
        add_to(x, piece);
    }
    normalise(x);
}

INLINE void round_to_fixed_point(Numbers *x, const Rounding *rounding) {
    double limit = rounding->largest, step = two_to(-rounding->fraction_bits);
    double end = rounding->overflow == TO_INFINITY ? INFINITY : limit;
    double values[COLUMNS], wanted[COLUMNS], back[COLUMNS];
    EACH_COLUMN values[c] = step;
    to_multiples(x, values, rounding->mode);
    if (rounding->overflow == WRAPS) wrap(x, limit);
    odd_values(x, values);
    int saturates = rounding->overflow == SATURATES;
    EACH_COLUMN {
        int counts = saturates | is_finite(values[c]), is_above = counts & (values[c] >= limit);
        wanted[c] = is_above ? end : (counts & (values[c] < -limit)) ? -end : values[c];
        back[c] = is_above ? -step : 0; /* Adding 0 also removes any -0, which fixed point lacks. */
    }
    replace(x, values, wanted), add_to(x, back), normalise(x);
}

INLINE void round_numbers(Numbers *x, const Rounding *rounding) {
    double *first = x->parts[0], values[COLUMNS], largest = rounding->largest;
    if (rounding->type == FIXED_POINT) {
        round_to_fixed_point(x, rounding);
    } else {
        if (rounding->type == NARROW_FLOAT) {
            if (x->count > 1) EACH_COLUMN first[c] = to_odd(first[c], x->parts[1][c]);
            round_to_narrow_float(first, rounding);
        } else if (x->count > 2) { /* The first part is the nearest double, unless the third breaks a tie. */
            EACH_COLUMN first[c] += x->parts[1][c] != 0 ? to_odd(x->parts[1][c], x->parts[2][c]) : -0.0;
        }
        x->count = 1;
        if (rounding->overflow == SATURATES)
            EACH_COLUMN first[c] = fabs(first[c]) > largest ? copysign(largest, first[c]) : first[c];
    }
    double lowest = rounding->type == FIXED_POINT ? NO_FLOOR : rounding->smallest_normal;
    odd_values(x, values);
    EACH_COLUMN x->exponent[c] = values[c] == 0 ? NO_FLOOR : larger(leading_bit(values[c]), lowest);
}

/* ---- Operands ---- */

/* These are the elements at one position of some rows, as they are multiplied. A zero that takes no part in
 * an alignment has 0 in place of a power of two. */
typedef struct {
    double value[COLUMNS], exponent[COLUMNS];
} Factors;

typedef struct {
    double sides[3][COLUMNS];
    Factors of_products; /* what the scales add to the product of two elements */
} BlockScales;

/* These are consecutive rows of an operand. If they are fewer than the columns, the last is repeated. */
typedef struct {
    const uint8_t *codes, *scales;
    size_t count;
} Rows;

INLINE size_t blocks_in(size_t length) { return (length + BLOCK - 1) / BLOCK; }

INLINE void look_up(double *restrict values, const double *table, const uint8_t *bytes, size_t stride,
                    size_t rows) {
    EACH_COLUMN values[c] = table[bytes[((size_t)c < rows ? (size_t)c : rows - 1) * stride]];
}

INLINE void read_elements(const Unit *unit, int side, Rows rows, size_t length, Factors *restrict factors) {
    Elements elements = unit->elements[side];
    int zeros_have_exponents = unit->zeros_have_exponents;
    double scales[COLUMNS] = {0}, read[COLUMNS];
    for (size_t i = 0; i < length; i++, factors++) {
        look_up(read, elements.values, rows.codes + i, length, rows.count);
        if (unit->lanes_left_out >> i % BLOCK & 1) EACH_COLUMN read[c] = 0;
        EACH_COLUMN factors->value[c] = read[c];
        if (unit->rounds_operands) {
            if (i % BLOCK == 0)
                look_up(scales, unit->scales, rows.scales + i / BLOCK, blocks_in(length), rows.count);
            if (unit->scales_products) EACH_COLUMN factors->value[c] *= scales[c];
            if (unit->operand_rounding.type == NARROW_FLOAT)
                round_to_narrow_float(factors->value, &unit->operand_rounding);
            if (unit->has_operand_exponents) EACH_COLUMN read[c] = factors->value[c];
        }
        EACH_COLUMN {
            double exponent = smaller(larger(leading_bit(read[c]), elements.lowest), elements.highest);
            factors->exponent[c] = ((read[c] == 0) & !zeros_have_exponents) ? 0 : exponent;
        }
    }
}

INLINE void combine_scales(const Unit *unit, BlockScales *block) {
    double *both = block->sides[BOTH_SIDES], offset = two_to(unit->scale_offset);
    int low = unit->lowest_scale_sum, high = unit->highest_scale_sum, period = high - low + 1;
    EACH_COLUMN both[c] = block->sides[SIDE_A][c] * block->sides[SIDE_B][c];
    if (unit->scale_sum == SUM_IN_F32) {
        EACH_COLUMN both[c] = both[c] > two_to(127) ? INFINITY : flushed(both[c], two_to(-149));
    } else if (unit->scale_sum != SUM_IS_EXACT) {
        EACH_COLUMN {
            int sum = (int)(word_of(both[c]) >> 52 & 0x7FF) - 1023;
            sum = unit->scale_sum == SUM_WRAPS ? ((sum - low) % period + period) % period + low
                                               : least(most(sum, low), high);
            if (both[c] != 0 && is_finite(both[c])) both[c] = two_to(sum);
        }
    }
    int scales_value = unit->scales_products && !unit->rounds_operands;
    int scales_exponent = unit->scales_products && !unit->has_operand_exponents;
    double of_zero = unit->zeros_have_exponents ? NO_FLOOR : 0;
    double of_nan = unit->drops_nan_products ? of_zero : 0.5;
    EACH_COLUMN {
        both[c] *= offset;
        double exponent = both[c] == 0 ? of_zero : both[c] != both[c] ? of_nan : leading_bit(both[c]);
        block->of_products.value[c] = scales_value ? both[c] : 1;
        block->of_products.exponent[c] = scales_exponent ? exponent : 1;
    }
}

/* ---- Operations ---- */

/* This names the sum `index` of an `Add`. In a tree, it names the `node` that is `depth` levels below that
 * sum. */
typedef struct {
    int operation, depth;
    size_t index, node;
} Place;

typedef struct Tile Tile;

/* Sums are nested, and a recursive function cannot be inlined. So each instruction set has a function of this
 * type that only calls `sum_at`, and the recursion goes through it. */
typedef void Summer(const Tile *tile, Place place, Numbers *sum);

struct Tile {
    const Unit *unit;
    Summer *summer;
    size_t counts[MAX_OPERATIONS + 1]; /* of the terms that each operation is given */
    int last_add[MAX_OPERATIONS + 1];  /* before each operation, or -1 */
    Factors *a, *b;
    int a_column; /* the column of `a` that every result takes, or -1 if each takes its own */
    BlockScales *blocks;
    int has_addend;
    double addend[COLUMNS];
};

INLINE void multiply(const Tile *tile, size_t index, int a_first, int a_step, Numbers *restrict x) {
    const Factors *a = &tile->a[index], *b = &tile->b[index];
    const BlockScales *block = &tile->blocks[index / BLOCK];
    EACH_COLUMN {
        double exponent = a->exponent[a_first + c * a_step] * b->exponent[c] * block->of_products.exponent[c];
        x->parts[0][c] = a->value[a_first + c * a_step] * b->value[c] * block->of_products.value[c];
        x->exponent[c] = exponent == 0 ? NO_FLOOR : exponent;
    }
    x->count = 1;
    if (!tile->unit->drops_nan_products) return;
    int keeps_exponent = tile->unit->zeros_have_exponents;
    EACH_COLUMN {
        double product = a->value[a_first + c * a_step] * b->value[c] * block->sides[BOTH_SIDES][c];
        x->parts[0][c] = product != product ? 0 : x->parts[0][c];
        x->exponent[c] = ((product != product) & !keeps_exponent) ? NO_FLOOR : x->exponent[c];
    }
}

INLINE void scale(Numbers *restrict x, const double *given, int drops_nans) {
    double scales[COLUMNS];
    EACH_COLUMN {
        scales[c] = (drops_nans & (given[c] != given[c])) ? 0 : given[c];
        double moved = smaller(larger(x->exponent[c] * leading_bit(scales[c]), NO_FLOOR), two_to(1023));
        x->exponent[c] = ((x->exponent[c] == NO_FLOOR) | (scales[c] == 0)) ? NO_FLOOR : moved;
        x->parts[0][c] *= scales[c];
    }
    for (int i = 1; i < x->count; i++)
        EACH_COLUMN x->parts[i][c] = is_finite(x->parts[0][c]) ? x->parts[i][c] * scales[c] : 0;
}

INLINE double neutral_zero(const Add *add) { return add->negative_zero == IF_ANY ? 0.0 : -0.0; }

/* Give one of the terms that the operations before `end` leave. */
INLINE void term_at(const Tile *tile, int end, size_t index, Numbers *x) {
    Place source = {tile->last_add[end], 0, index, 0};
    if (source.operation >= 0) tile->summer(tile, source, x);
    else if (tile->a_column < 0) multiply(tile, index, 0, 1, x);
    else multiply(tile, index, tile->a_column, 0, x);
    for (int i = source.operation + 1; i < end; i++) {
        const Operation *operation = &tile->unit->operations[i];
        double values[COLUMNS], wanted[COLUMNS];
        if (operation->kind == ROUND) {
            round_numbers(x, operation->roundings);
        } else if (operation->kind == SCALE) {
            const BlockScales *block = &tile->blocks[index / (size_t)operation->terms_per_block];
            scale(x, block->sides[operation->side], tile->unit->drops_nan_products);
        } else if (operation->kind == FLUSH) {
            odd_values(x, values);
            EACH_COLUMN wanted[c] = flushed(values[c], operation->roundings[0].smallest_normal);
            replace(x, values, wanted);
        } else {
            EACH_COLUMN x->parts[0][c] += 0.0;
        }
    }
}

/* These are the terms of one sum: `count` of them, at every `stride` from `first`. */
typedef struct {
    const Operation *operation;
    int end;
    size_t count, first, stride;
} Span;

INLINE size_t terms_in_each_sum(const Add *add, size_t count) {
    return add->span ? (size_t)(add->span / add->interleave) : (count - 1) / (size_t)add->interleave + 1;
}

INLINE void term_of(const Tile *tile, Span span, size_t i, Numbers *x) {
    size_t index = span.first + (span.operation->add.is_reversed ? span.count - 1 - i : i) * span.stride;
    if (index < tile->counts[span.end]) term_at(tile, span.end, index, x);
    else fill(x, neutral_zero(&span.operation->add));
}

/* A step of a sum starts from a total, includes some terms, and finishes. `signs` has the sign bit of a zero
 * sum. */
INLINE void start_step(const Numbers *total, uint64_t *restrict signs) {
    EACH_COLUMN signs[c] = word_of(total->parts[0][c]);
}

INLINE void include(const Add *add, Numbers *restrict total, uint64_t *restrict signs, const Numbers *term) {
    if (add->negative_zero == IF_ALL) EACH_COLUMN signs[c] &= word_of(term->parts[0][c]);
    if (add->negative_zero == IF_ANY) EACH_COLUMN signs[c] |= word_of(term->parts[0][c]);
    for (int i = 0; i < term->count; i++) add_to(total, term->parts[i]);
}

INLINE void finish_step(const Operation *operation, Numbers *restrict total, const uint64_t *signs) {
    uint64_t sign_bit = operation->add.negative_zero == NEVER_NEGATIVE ? 0 : word_of(-0.0);
    normalise(total);
    double *first = total->parts[0];
    EACH_COLUMN first[c] = first[c] == 0 ? double_of(signs[c] & sign_bit) : first[c];
    for (int i = 0; i < operation->rounding_count; i++) round_numbers(total, &operation->roundings[i]);
}

/* Raise the exponent of a group to what it is aligned to, and cut the total there. */
INLINE void align_total(const Alignment *alignment, Numbers *total, double *restrict exponent) {
    double values[COLUMNS], own[COLUMNS], other[COLUMNS];
    double lowest = two_to(alignment->lowest), total_lowest = two_to(alignment->total_lowest);
    odd_values(total, values);
    EACH_COLUMN {
        own[c] = larger(leading_bit(values[c]), total_lowest);
        exponent[c] = larger(larger(values[c] == 0 ? NO_FLOOR : own[c], exponent[c]), lowest);
    }
    if (alignment->total_reach) {
        double reach = two_to(-alignment->total_reach);
        EACH_COLUMN {
            int is_dropped = (own[c] < exponent[c] * reach) & is_finite(values[c]);
            other[c] = is_dropped ? 0 : values[c];
            values[c] = is_dropped ? 1 : values[c]; /* so that a -0 is replaced too */
        }
        replace(total, values, other);
    }
    if (alignment->total_bits) {
        EACH_COLUMN other[c] = exponent[c] * two_to(-alignment->total_bits);
        to_multiples(total, other, alignment->cut);
    }
}

INLINE void sum_chain(const Tile *tile, Span span, Numbers *total) {
    const Add *add = &span.operation->add;
    const Alignment *alignment = &span.operation->alignment;
    Numbers term;
    uint64_t signs[COLUMNS];
    double largest[COLUMNS], exponent[COLUMNS], place[COLUMNS];
    fill(total, add->starts_from_positive_zero ? 0.0 : neutral_zero(add));
    if (add->takes_addend && tile->has_addend) EACH_COLUMN total->parts[0][c] = tile->addend[c];
    EACH_COLUMN largest[c] = NO_FLOOR;
    for (size_t first = 0, end; first < span.count; first = end) {
        end = add->step && first + (size_t)add->step < span.count ? first + (size_t)add->step : span.count;
        if (alignment->bits) {
            /* Go through the group backwards for its exponent, which leaves its first term. */
            EACH_COLUMN exponent[c] = 0;
            for (size_t i = end; i-- > first;) {
                term_of(tile, span, i, &term);
                if (alignment->by_leading_bit) {
                    odd_values(&term, place);
                    EACH_COLUMN term.exponent[c] = leading_bit(place[c]);
                }
                EACH_COLUMN exponent[c] = larger(exponent[c], term.exponent[c]);
            }
            align_total(alignment, total, exponent);
            EACH_COLUMN largest[c] = larger(largest[c], exponent[c]);
            EACH_COLUMN place[c] = exponent[c] * two_to(-alignment->bits);
        }
        start_step(total, signs);
        for (size_t i = first; i < end; i++) {
            if (!alignment->bits || i > first) term_of(tile, span, i, &term);
            if (alignment->bits) to_multiples(&term, place, alignment->cut);
            else EACH_COLUMN largest[c] = larger(largest[c], term.exponent[c]);
            include(add, total, signs, &term);
        }
        finish_step(span.operation, total, signs);
    }
    /* A sum that is not rounded is not normalised either, so it keeps the exponent that its terms had. */
    if (!span.operation->rounding_count) EACH_COLUMN total->exponent[c] = largest[c];
}

/* The terms of a tree have just been rounded as its sums are, so they have their exponents already. */
INLINE void sum_tree(const Tile *tile, Span span, Place place, Numbers *total) {
    const Add *add = &span.operation->add;
    int height = -place.depth;
    while ((span.count - 1) >> (height + place.depth)) height++;
    if (height == 0) {
        term_of(tile, span, place.node, total);
        return;
    }
    size_t half = ((span.count - 1) >> height) + 1, below = ((span.count - 1) >> (height - 1)) + 1;
    Numbers term;
    uint64_t signs[COLUMNS];
    place.depth++;
    if (add->shape == TREE_OF_NEIGHBOURS) place.node *= 2;
    tile->summer(tile, place, total);
    place.node += add->shape == TREE_OF_NEIGHBOURS ? 1 : half;
    if (place.node < below) tile->summer(tile, place, &term);
    else fill(&term, neutral_zero(add));
    start_step(total, signs), include(add, total, signs, &term), finish_step(span.operation, total, signs);
}

INLINE void sum_at(const Tile *tile, Place place, Numbers *sum) {
    if (place.operation == tile->unit->operation_count) { /* This is the place of the result. */
        term_at(tile, place.operation, 0, sum);
        return;
    }
    const Operation *operation = &tile->unit->operations[place.operation];
    size_t stride = (size_t)operation->add.interleave;
    size_t count = terms_in_each_sum(&operation->add, tile->counts[place.operation]);
    size_t first = place.index / stride * count * stride + place.index % stride;
    Span span = {operation, place.operation, count, first, stride};
    if (operation->add.shape == CHAIN) sum_chain(tile, span, sum);
    else sum_tree(tile, span, place, sum);
}

/* ---- Products of rows ---- */

/* With `in_pairs`, result i is row i of `a` times row i of `b`. Otherwise, each row of `a` gives a row of
 * results, with one for each row of `b`; those rows are `stride` apart, and so are those of the addends. */
typedef struct {
    Rows a, b;
    size_t length, stride;
    int in_pairs;
    const double *addends; /* or NULL */
    double *results;
} Products;

INLINE Rows rows_from(Rows rows, size_t first, size_t length) {
    Rows rest = {rows.codes + first * length, rows.scales + first * blocks_in(length), rows.count - first};
    return rest;
}

INLINE void read_scales(const Tile *tile, int side, Rows rows, size_t blocks) {
    for (size_t i = 0; i < blocks; i++)
        look_up(tile->blocks[i].sides[side], tile->unit->scales, rows.scales + i, blocks, rows.count);
}

/* Compute up to a tile of results, from `first` on. The elements and the scales must have been read. */
INLINE void run_tile(Tile *tile, const Products *job, size_t first, size_t count) {
    Numbers result;
    Place place = {tile->unit->operation_count, 0, 0, 0};
    count = count < COLUMNS ? count : COLUMNS;
    for (size_t i = 0; i < blocks_in(job->length); i++) combine_scales(tile->unit, &tile->blocks[i]);
    if (job->addends) EACH_COLUMN tile->addend[c] = (size_t)c < count ? job->addends[first + (size_t)c] : 0;
    tile->summer(tile, place, &result);
    for (size_t c = 0; c < count; c++) {
        double value = result.parts[0][c];
        job->results[first + c] = value != value ? tile->unit->nan_result : value;
    }
}

/* Return 0 if memory is short. Rows of `a` are read some tiles at a time, and `b` is read once for each such
 * band. */
INLINE int run_products(const Unit *unit, const Products *job, Summer *summer) {
    size_t length = job->length, blocks = blocks_in(length), tiles = (job->a.count + COLUMNS - 1) / COLUMNS;
    size_t band = job->in_pairs || length > 1 << 13 ? 1 : tiles < 4 ? tiles : 4;
    char *memory = (char *)malloc(64 + (band + 1) * length * sizeof(Factors) + blocks * sizeof(BlockScales));
    if (!memory) return 0;
    Tile tile;
    tile.unit = unit, tile.summer = summer, tile.has_addend = job->addends != NULL, tile.a_column = -1;
    tile.b = (Factors *)(memory + -(uintptr_t)memory % 64);
    Factors *a_band = tile.a = tile.b + length;
    tile.blocks = (BlockScales *)(a_band + band * length);
    tile.counts[0] = length, tile.last_add[0] = -1;
    for (int i = 0; i < unit->operation_count; i++) {
        const Add *add = &unit->operations[i].add;
        int is_add = unit->operations[i].kind == ADD;
        size_t spans = add->span ? (tile.counts[i] - 1) / (size_t)add->span + 1 : 1;
        tile.counts[i + 1] = is_add ? spans * (size_t)add->interleave : tile.counts[i];
        tile.last_add[i + 1] = is_add ? i : tile.last_add[i];
    }
    for (size_t top = 0; top < job->a.count; top += band * COLUMNS) {
        size_t height = job->a.count - top < band * COLUMNS ? job->a.count - top : band * COLUMNS;
        for (size_t i = 0; i * COLUMNS < height; i++) {
            Rows a = rows_from(job->a, top + i * COLUMNS, length);
            read_elements(unit, SIDE_A, a, length, a_band + i * length);
        }
        size_t left = job->in_pairs ? top : 0, right = job->in_pairs ? top + height : job->b.count;
        for (; left < right; left += COLUMNS) {
            Rows b = rows_from(job->b, left, length);
            read_elements(unit, SIDE_B, b, length, tile.b), read_scales(&tile, SIDE_B, b, blocks);
            for (size_t i = 0; i < (job->in_pairs ? 1 : height); i++) {
                Rows a = rows_from(job->a, top + i, length);
                if (!job->in_pairs) { /* Every column takes this one row. */
                    a.count = 1;
                    tile.a = a_band + i / COLUMNS * length, tile.a_column = (int)(i % COLUMNS);
                }
                read_scales(&tile, SIDE_A, a, blocks);
                run_tile(&tile, job, job->in_pairs ? left : (top + i) * job->stride + left, b.count);
            }
        }
    }
    free(memory);
    return 1;
}
