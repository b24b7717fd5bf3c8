/* The plain casts to and from floats, as loops for the compiler to vectorise. casts.py defines what they must give.
 *
 * Each batch is read as f32 and then written as the result's type, so a type needs one loop for each direction.
 * A cast from or to f32 needs only one of the two loops.
 * Unlike the block casts, these need the processor to keep subnormals. Include block_casts.h first. */

#include <math.h>

enum { BOOL = F64 + 1, I8, I16, I32, UI8, UI16, UI32 }; /* these continue `Plain` */
enum { CAST_BATCH = 1024, QUIET_NAN = 0x7FC00000 };

typedef struct {
    const char *data;
    char *results;
    size_t count;
    int source, to;
    const char *table; /* the f32 value of each code, if the source is F8 */
    Format format;     /* of the result, if that is F8 */
    int keeps_nan_sign;
} Cast;

INLINE size_t width_of(int type) {
    if (type <= F64) return bytes_of((Plain)type);
    return type == I32 || type == UI32 ? 4 : type == I16 || type == UI16 ? 2 : 1;
}

/* Arrays need not be aligned. The index is a size_t, as gcc does not vectorise these loops over an int. */
INLINE uint16_t half_at(const char *data, size_t i) { uint16_t x; memcpy(&x, data + 2 * i, 2); return x; }
INLINE int32_t word_at(const char *data, size_t i) { int32_t x; memcpy(&x, data + 4 * i, 4); return x; }
INLINE double double_at(const char *data, size_t i) { double x; memcpy(&x, data + 8 * i, 8); return x; }
INLINE void put_half(char *data, size_t i, int32_t x) { uint16_t half = (uint16_t)x; memcpy(data + 2 * i, &half, 2); }
INLINE void put_word(char *data, size_t i, int32_t x) { memcpy(data + 4 * i, &x, 4); }

/* Return a number as f32 bits. If f32 cannot hold it, round to odd, so that a second rounding is still right. */
INLINE int32_t odd_f32(double x) {
    float nearest = (float)x;
    int is_inexact = (nearest != x) & (fabs(x) < 0x1p128);
    return (bits_of(nearest) - (is_inexact & (fabsf(nearest) > fabs(x)))) | is_inexact;
}

INLINE int32_t f32_of_f16(int32_t word) {
    int32_t bits = word & MAGNITUDE, finite = choose(bits == 0, 0, magnitude_of(word, F16, 0));
    return choose(bits >= infinity_of(F16), bits >> 3 | INFINITE, finite) | (word & INT32_MIN);
}

/* Return the f32 from which a cast to the type `to` rounds a number. */
INLINE int32_t f32_toward(int to, double x) { return to == F32 ? bits_of((float)x) : odd_f32(x); }

/* Return the f32 from which a cast to the type `to` rounds an i32. This avoids doubles, which are slower.
 * If a second rounding follows, an integer that needs over 24 bits is first rounded to odd at bit 8. */
INLINE int32_t f32_of_i32_toward(int to, int32_t x) {
    int32_t odd = (x | ((x & 0xFF) + 0xFF)) & ~0xFF;
    return bits_of((float)choose((to != F32) & ((x < -(1 << 24)) | (x > 1 << 24)), odd, x));
}

INLINE int is_nan_word(int32_t word) { return (word & MAGNITUDE) > INFINITE; }

/* Replace a NaN by the canonical one. `sign` is the sign bit if a NaN keeps it, and otherwise 0. */
INLINE int32_t canonical(int32_t word, int32_t sign) { return is_nan_word(word) ? QUIET_NAN | (word & sign) : word; }

#define EACH(type, statement) \
    case type: for (size_t i = 0; i < count; i++) statement; break;

INLINE void read_batch(Cast job, const char *restrict data, char *restrict words, size_t count) {
    int32_t sign = job.keeps_nan_sign ? INT32_MIN : 0;
    switch (job.source) {
        EACH(F32, put_word(words, i, canonical(word_at(data, i), sign)))
        EACH(BF16, put_word(words, i, canonical(load(data + 2 * i, 0, BF16), sign)))
        EACH(F16, put_word(words, i, canonical(f32_of_f16(load(data + 2 * i, 0, F16)), sign)))
        EACH(F8, put_word(words, i, canonical(word_at(job.table, (uint8_t)data[i]), sign)))
        EACH(F64, put_word(words, i, canonical(f32_toward(job.to, double_at(data, i)), sign)))
        EACH(I8, put_word(words, i, bits_of((int8_t)data[i])))
        EACH(I16, put_word(words, i, bits_of((int16_t)half_at(data, i))))
        EACH(I32, put_word(words, i, f32_of_i32_toward(job.to, word_at(data, i))))
        EACH(UI8, put_word(words, i, bits_of((uint8_t)data[i])))
        EACH(UI16, put_word(words, i, bits_of(half_at(data, i))))
        EACH(UI32, put_word(words, i, f32_toward(job.to, (uint32_t)word_at(data, i))))
    }
}

INLINE int32_t bf16_of(uint32_t word) { return (int32_t)((word + 0x7FFF + (word >> 16 & 1)) >> 16); }

/* Return the code of a float of 16 bits or fewer, in which the code after the largest is infinity or NaN. */
INLINE int32_t code_of(int32_t word, Format f) {
    const int32_t overflows = (BIAS + 17) * DOUBLING; /* past every such format, and safe for nearest_code */
    int32_t code = least(nearest_code(least(word & MAGNITUDE, overflows), f), f.largest_code + 1);
    int is_unsigned = (code == f.nan_codes[0]) & ((word & MAGNITUDE) < INFINITE); /* a finite overflow to NaN */
    return choose(is_nan_word(word), f.nan_codes[0], code) | choose((word < 0) & !is_unsigned, f.sign_bit, 0);
}

/* Return the nearest integer of at most 16 bits. Adding 1.5 * 2^23 makes the processor do the rounding. */
INLINE int32_t short_of(int32_t word, int32_t largest) {
    int32_t magnitude = is_nan_word(word) ? 0 : least(word & MAGNITUDE, bits_of(0x1p16f));
    int32_t nearest = bits_of(float_of(magnitude | (word & INT32_MIN)) + 0x1.8p23f) - bits_of(0x1.8p23f);
    return least(most(nearest, -largest - 1), largest);
}

INLINE int32_t i32_of(int32_t word) {
    int fits = (word & MAGNITUDE) < bits_of(0x1p31f);
    int32_t anchor = choose((word & MAGNITUDE) < bits_of(0x1p23f), bits_of(0x1p23f) | (word & INT32_MIN), 0);
    int32_t nearest = (int32_t)(float_of(choose(fits, word, 0)) + float_of(anchor) - float_of(anchor));
    return choose(fits, nearest, choose((word < 0) | is_nan_word(word), INT32_MIN, INT32_MAX));
}

INLINE void write_batch(Cast job, const char *restrict words, char *restrict results, size_t count) {
    const Format half = {(1 - F16_BIAS + BIAS) * DOUBLING, 10, 0x7BFF, 0x8000, {0x7E00, 0xFE00}};
    int32_t sign = job.keeps_nan_sign ? INT32_MIN : 0;
    switch (job.to) {
        EACH(BF16, put_half(results, i, bf16_of((uint32_t)canonical(word_at(words, i), sign))))
        EACH(F16, put_half(results, i, code_of(canonical(word_at(words, i), sign), half)))
        EACH(F8, results[i] = (char)code_of(canonical(word_at(words, i), sign), job.format))
        EACH(BOOL, results[i] = (word_at(words, i) & MAGNITUDE) != 0)
        EACH(I8, results[i] = (char)short_of(word_at(words, i), INT8_MAX))
        EACH(I16, put_half(results, i, short_of(word_at(words, i), INT16_MAX)))
        EACH(I32, put_word(results, i, i32_of(word_at(words, i))))
    }
}

INLINE void run_cast(Cast job) {
    for (size_t first = 0; first < job.count; first += CAST_BATCH) {
        size_t count = job.count - first < CAST_BATCH ? job.count - first : CAST_BATCH;
        const char *data = job.data + first * width_of(job.source);
        char words[4 * CAST_BATCH], *results = job.results + first * width_of(job.to);
        if (job.to == F32 || job.source != F32) read_batch(job, data, job.to == F32 ? results : words, count);
        if (job.to != F32) write_batch(job, job.source == F32 ? data : words, results, count);
    }
}
