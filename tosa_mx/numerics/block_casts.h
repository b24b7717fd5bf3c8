/* The block casts, as plain loops for the compiler to vectorise. blocks.py defines what they must give.
 * kernel.py describes each format and scale rule to them as a few numbers.
 *
 * No float here is ever subnormal, so a flush-to-zero mode changes nothing. */

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

enum { BLOCK = 32, BATCH = 16, NAN_SCALE = 255, BIAS = 127, F16_BIAS = 15 };

/* Parts of an f32. Adding DOUBLING to a normal number's bits doubles it. */
enum { FRACTION_BITS = 23, DOUBLING = 1 << FRACTION_BITS, INFINITE = 0x7F800000, MAGNITUDE = 0x7FFFFFFF };

/* Strictly between these scale bytes, no format's scaled values are subnormal or overflow in f32. */
enum { LAST_TINY_SCALE = 18, FIRST_HUGE_SCALE = 220 };

/* The type on the side of the cast that is not block-scaled. The last two are only ever results. */
typedef enum { F32, BF16, F16, F8, F64 } Plain;

/* Codes are widened inside a batch, because as bytes a block would fill only half of the widest vectors. */
typedef int16_t Code;

typedef struct {
    int smallest_normal; /* as f32 bits */
    int fraction_bits;
    int largest_code;
    int sign_bit; /* 0 for two's complement */
    int nan_codes[2];
} Format;

typedef struct {
    int first_too_large; /* the f32 bits of the least magnitude that needs a scale above 1 */
    int infinity_scale;
} Rule;

typedef struct {
    char *data;
    uint8_t *codes, *scales;
    size_t blocks;
    Plain plain;
    Format format;
    Rule rule;         /* to quantise */
    const char *table; /* to dequantise: for each scale byte, the results of 256 codes */
} Job;

INLINE int32_t least(int32_t a, int32_t b) { return a < b ? a : b; }
INLINE int32_t most(int32_t a, int32_t b) { return a > b ? a : b; }
INLINE int32_t choose(int condition, int32_t a, int32_t b) { return b ^ ((a ^ b) & -condition); }
INLINE int32_t bits_of(float x) { int32_t bits; memcpy(&bits, &x, 4); return bits; }
INLINE float float_of(int32_t bits) { float x; memcpy(&x, &bits, 4); return x; }
INLINE size_t bytes_of(Plain plain) { return plain == F32 ? 4 : plain == F64 ? 8 : plain == F8 ? 1 : 2; }
INLINE int32_t infinity_of(Plain plain) { return plain == F16 ? 0x7C000000 : INFINITE; }

/* Return element i, with its bits at the top of a word. Arrays need not be aligned. */
INLINE int32_t load(const char *data, int i, Plain plain) {
    int32_t word;
    uint16_t half;
    if (plain == F32) return memcpy(&word, data + 4 * i, 4), word;
    return memcpy(&half, data + 2 * i, 2), (int32_t)((uint32_t)half << 16);
}

INLINE void store(char *data, int i, Plain plain, uint32_t word) {
    uint16_t half = (uint16_t)(word >> 16);
    plain == F32 ? memcpy(data + 4 * i, &word, 4) : memcpy(data + 2 * i, &half, 2);
}

/* ---- To block-scaled ---- */

/* Return the magnitude of a finite element as f32 bits. With `normalise`, an f32 subnormal gets an exponent
 * field below 1, so that DOUBLING works on it too. Zero becomes a tiny number that rounds to zero. */
INLINE int32_t magnitude_of(int32_t word, Plain plain, int normalise) {
    int32_t bits = word & MAGNITUDE, as_integer = bits_of((float)bits);
    if (plain == F16) { /* its last place is 2^-24, and is bit 16 of the word */
        int32_t normal = (bits >> 3) + (BIAS - F16_BIAS) * DOUBLING;
        return choose(bits < (1 << 26), as_integer - (24 + 16) * DOUBLING, normal);
    }
    int32_t subnormal = most(as_integer - 149 * DOUBLING, -40 * DOUBLING); /* the bound handles zero */
    return normalise ? choose(bits < DOUBLING, subnormal, bits) : bits;
}

INLINE int32_t scale_of(int32_t largest, Plain plain, Rule rule) {
    int32_t excess = most(magnitude_of(largest, plain, 1), 0) - rule.first_too_large;
    int32_t scale = least(most((excess >> FRACTION_BITS) + 1 + BIAS, 0), NAN_SCALE - 1);
    scale = choose(largest == infinity_of(plain), rule.infinity_scale, scale);
    return choose(largest > infinity_of(plain), NAN_SCALE, scale);
}

/* Return the code nearest to a magnitude, which is given as f32 bits.
 * Adding a power of two whose last place is the format's spacing makes the processor do the rounding. */
INLINE int32_t nearest_code(int32_t magnitude, Format f) {
    int spare_bits = FRACTION_BITS - f.fraction_bits;
    int32_t power = most(magnitude & INFINITE, f.smallest_normal);
    int32_t anchor = power + spare_bits * DOUBLING;
    int32_t steps = bits_of(float_of(magnitude) + float_of(anchor)) - anchor;
    return steps + ((power - f.smallest_normal) >> spare_bits);
}

/* Divide a block by its scale, and round each element to a code.
 * A `rare` block may hold f32 subnormals that matter, or infinities. */
INLINE void round_block(const char *restrict data, Code *restrict codes, int32_t scale, Plain plain,
                        Format f, int rare) {
    for (int i = 0; i < BLOCK; i++) {
        int32_t word = load(data, i, plain), negative = -(word < 0);
        int32_t quotient = most(magnitude_of(word, plain, rare) - (scale - BIAS) * DOUBLING, DOUBLING);
        int32_t code = nearest_code(quotient, f);
        if (rare) code = choose((word & MAGNITUDE) == infinity_of(plain), f.largest_code + 1, code);
        if (f.sign_bit) code = least(code, f.largest_code) | (negative & f.sign_bit);
        else code = least((code ^ negative) - negative, f.largest_code);
        codes[i] = (Code)code;
    }
}

INLINE void fill_nan_block(const char *restrict data, Code *restrict codes, Plain plain, Format f) {
    for (int i = 0; i < BLOCK; i++) {
        int32_t word = load(data, i, plain);
        int negative_nan = (word < 0) & ((word & MAGNITUDE) > infinity_of(plain));
        codes[i] = (Code)choose(negative_nan, f.nan_codes[1], f.nan_codes[0]);
    }
}

/* Cast to block-scaled. Each stage runs over a batch of blocks, so that the processor can overlap them. */
INLINE void quantise(Job job, Plain plain) {
    size_t block_bytes = BLOCK * bytes_of(plain);
    for (size_t first = 0; first < job.blocks; first += BATCH) {
        size_t count = job.blocks - first < BATCH ? job.blocks - first : BATCH;
        int32_t largest[BATCH] = {0}, scales[BATCH];
        Code wide[BATCH * BLOCK];
        for (size_t b = 0; b < count; b++) {
            const char *data = job.data + (first + b) * block_bytes;
            int32_t top = 0;
            for (int i = 0; i < BLOCK; i++) top = most(top, load(data, i, plain) & MAGNITUDE);
            largest[b] = top;
        }
        for (size_t b = 0; b < BATCH; b++) scales[b] = scale_of(largest[b], plain, job.rule);
        for (size_t b = 0; b < count; b++) {
            const char *data = job.data + (first + b) * block_bytes;
            Code *codes = wide + b * BLOCK;
            int rare = scales[b] <= LAST_TINY_SCALE || largest[b] == infinity_of(plain);
            job.scales[first + b] = (uint8_t)scales[b];
            if (scales[b] == NAN_SCALE) fill_nan_block(data, codes, plain, job.format);
            else if (rare) round_block(data, codes, scales[b], plain, job.format, 1);
            else round_block(data, codes, scales[b], plain, job.format, 0);
        }
        for (size_t i = 0; i < count * BLOCK; i++) job.codes[first * BLOCK + i] = (uint8_t)wide[i];
    }
}

/* ---- From block-scaled ---- */

/* Copy the codes to `wide`, and return whether all of them are finite. */
INLINE int widen_codes(const uint8_t *restrict codes, Code *restrict wide, size_t count, Format f) {
    Code top = 0, mask = (Code)(f.sign_bit - 1);
    for (size_t i = 0; i < count; i++) {
        wide[i] = f.sign_bit ? codes[i] : (int8_t)codes[i];
        Code magnitude = wide[i] & mask;
        top = magnitude > top ? magnitude : top;
    }
    return top <= f.largest_code;
}

/* Multiply a block of finite codes by a scale that is neither tiny nor huge.
 * Each product is then zero or a normal f32, and is exact in bf16 too. */
INLINE void multiply_block(const Code *restrict codes, char *restrict data, int32_t scale, Plain plain,
                           Format f) {
    const Format half = {(1 - F16_BIAS + BIAS) * DOUBLING, 10, 0, 0, {0, 0}}; /* only its grid is used */
    int32_t smallest_normal = f.smallest_normal + (scale - BIAS) * DOUBLING;
    int spare_bits = FRACTION_BITS - f.fraction_bits;
    for (int i = 0; i < BLOCK; i++) {
        int32_t code = codes[i], bits;
        if (f.sign_bit) {
            /* Misread as normal, a subnormal code lands half way from its value to the smallest normal. */
            int32_t doubled = ((code & (f.sign_bit - 1)) << spare_bits) + smallest_normal;
            bits = least(doubled - DOUBLING, bits_of(float_of(doubled) - float_of(smallest_normal)));
            bits |= (f.sign_bit - 1 - code) & INT32_MIN;
        } else {
            bits = bits_of((float)code * float_of(smallest_normal - f.fraction_bits * DOUBLING));
        }
        if (plain == F16)
            bits = (bits & INT32_MIN) | (least(nearest_code(bits & MAGNITUDE, half), 0x7C00) << 16);
        store(data, i, plain, (uint32_t)bits);
    }
}

/* Cast from block-scaled. A block that multiply_block cannot handle is looked up in job.table. */
INLINE void dequantise(Job job, Plain plain) {
    size_t width = bytes_of(plain);
    for (size_t first = 0; first < job.blocks; first += BATCH) {
        size_t count = job.blocks - first < BATCH ? job.blocks - first : BATCH;
        Code wide[BATCH * BLOCK];
        int can_multiply =
            plain <= F16 && widen_codes(job.codes + first * BLOCK, wide, count * BLOCK, job.format);
        for (size_t b = first; b < first + count; b++) {
            const uint8_t *codes = job.codes + b * BLOCK, scale = job.scales[b];
            const char *row = job.table + scale * 256 * width;
            char *data = job.data + b * BLOCK * width;
            if (can_multiply && scale > LAST_TINY_SCALE && scale < FIRST_HUGE_SCALE)
                multiply_block(wide + (b - first) * BLOCK, data, scale, plain, job.format);
            else
                for (int i = 0; i < BLOCK; i++) memcpy(data + i * width, row + codes[i] * width, width);
        }
    }
}

/* ---- The same loops, compiled for each case ---- */

/* Each call is inlined with a constant type and kind of sign, which leaves its loops free of branches. */
#define CASE(cast, plain_)                                                                                \
    if (job.plain == plain_) {                                                                            \
        if (job.format.sign_bit) cast(job, plain_);                                                       \
        else job.format.sign_bit = 0, cast(job, plain_);                                                  \
    }

INLINE void run(Job job) {
    if (job.table) {
        CASE(dequantise, F32) CASE(dequantise, BF16) CASE(dequantise, F16)
        CASE(dequantise, F8) CASE(dequantise, F64)
    } else {
        CASE(quantise, F32) CASE(quantise, BF16) CASE(quantise, F16)
    }
}
