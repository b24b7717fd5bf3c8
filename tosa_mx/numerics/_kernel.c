/* The block casts, as plain loops for the compiler to vectorise. blocks.py defines what they must give,
 * and kernel.py, their only caller, describes each format and rule to them as numbers.
 *
 * No float here is ever subnormal, so a flush-to-zero mode changes nothing. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdint.h>
#include <string.h>

#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

enum { BLOCK = 32, BATCH = 16, NAN_SCALE = 255, BIAS = 127 };

/* Parts of an f32. Adding DOUBLING to a normal number's bits doubles it. */
enum { FRACTION_BITS = 23, DOUBLING = 1 << FRACTION_BITS, INFINITE = 0x7F800000, MAGNITUDE = 0x7FFFFFFF };

/* Over a larger scale byte than this, an f32 subnormal rounds to zero in every format. */
enum { LAST_TINY_SCALE = 18 };

typedef enum { F32, BF16, F16 } Source;

typedef struct {
    int first_too_large; /* the f32 bits of the least magnitude that needs a scale above 1 */
    int infinity_scale;
    int smallest_normal; /* as f32 bits */
    int fraction_bits;
    int largest_code;
    int sign_bit; /* 0 for two's complement */
    int nan_codes[2];
} Recipe;

INLINE int32_t least(int32_t a, int32_t b) { return a < b ? a : b; }
INLINE int32_t most(int32_t a, int32_t b) { return a > b ? a : b; }
INLINE int32_t choose(int condition, int32_t a, int32_t b) { return b ^ ((a ^ b) & -condition); }
INLINE int32_t bits_of(float x) { int32_t bits; memcpy(&bits, &x, 4); return bits; }
INLINE float float_of(int32_t bits) { float x; memcpy(&x, &bits, 4); return x; }

/* Element i, with its bits at the top of a word. Arrays need not be aligned. */
INLINE int32_t load(const char *data, int i, Source source) {
    int32_t word;
    uint16_t half;
    if (source == F32) return memcpy(&word, data + 4 * i, 4), word;
    return memcpy(&half, data + 2 * i, 2), (int32_t)((uint32_t)half << 16);
}

/* The magnitude of a finite element as f32 bits. With `normalise`, the exponent field of an f32 subnormal
 * goes on below 1, so that DOUBLING works on it too. */
INLINE int32_t magnitude_of(int32_t word, Source source, int normalise) {
    int32_t bits = word & MAGNITUDE;
    if (source == F16) {
        int32_t subnormal = bits_of((float)bits) - 40 * DOUBLING;
        return choose(bits < 1 << 26, subnormal, (bits >> 3) + (BIAS - 15) * DOUBLING);
    }
    return normalise ? choose(bits < DOUBLING, bits_of((float)bits) - 149 * DOUBLING, bits) : bits;
}

INLINE int32_t infinity_of(Source source) { return source == F16 ? 0x7C000000 : INFINITE; }

INLINE int32_t scale_of(int32_t largest, Source source, Recipe r) {
    int32_t bits = most(magnitude_of(largest, source, 1), -DOUBLING);
    int32_t scale = least(most(((bits - r.first_too_large) >> FRACTION_BITS) + 1 + BIAS, 0), NAN_SCALE - 1);
    scale = choose(largest == infinity_of(source), r.infinity_scale, scale);
    return choose(largest > infinity_of(source), NAN_SCALE, scale);
}

/* The code nearest to a magnitude. Adding a power of two whose last place is the format's spacing
 * makes the processor do the rounding. */
INLINE int32_t round_magnitude(int32_t bits, Recipe r) {
    int spare_bits = FRACTION_BITS - r.fraction_bits;
    int32_t power = most(bits & INFINITE, r.smallest_normal);
    int32_t anchor = power + spare_bits * DOUBLING;
    int32_t steps = bits_of(float_of(bits) + float_of(anchor)) - anchor;
    return steps + ((power - r.smallest_normal) >> spare_bits);
}

INLINE void round_block(const char *restrict data, uint8_t *restrict codes, int32_t scale, Source source,
                        int rare, int twos_complement, Recipe r) {
    for (int i = 0; i < BLOCK; i++) {
        int32_t word = load(data, i, source), negative = -(word < 0);
        int32_t bits = magnitude_of(word, source, rare);
        if (rare || source == F16) bits = most(bits, -24 * DOUBLING); /* zero: keep the next line in range */
        int32_t code = round_magnitude(most(bits - (scale - BIAS) * DOUBLING, DOUBLING), r);
        if (rare) code = choose((word & MAGNITUDE) == infinity_of(source), r.largest_code + 1, code);
        if (twos_complement) code = least((code ^ negative) - negative, r.largest_code);
        else code = least(code, r.largest_code) | (negative & r.sign_bit);
        codes[i] = (uint8_t)code;
    }
}

INLINE void fill_nan_block(const char *restrict data, uint8_t *restrict codes, Source source, Recipe r) {
    for (int i = 0; i < BLOCK; i++) {
        int32_t word = load(data, i, source);
        int negative_nan = (word < 0) & ((word & MAGNITUDE) > infinity_of(source));
        codes[i] = (uint8_t)choose(negative_nan, r.nan_codes[1], r.nan_codes[0]);
    }
}

/* Blocks go in batches, so that no step waits for the one before it. */
INLINE void quantise_as(const char *restrict data, uint8_t *restrict codes, uint8_t *restrict scales,
                        size_t blocks, Source source, int twos_complement, Recipe r) {
    size_t block_bytes = BLOCK * (source == F32 ? 4 : 2);
    for (size_t first = 0; first < blocks; first += BATCH) {
        size_t count = blocks - first < BATCH ? blocks - first : BATCH;
        int32_t largest[BATCH] = {0}, scale[BATCH];
        for (size_t b = 0; b < count; b++) {
            const char *block = data + (first + b) * block_bytes;
            int32_t top = 0;
            for (int i = 0; i < BLOCK; i++) top = most(top, load(block, i, source) & MAGNITUDE);
            largest[b] = top;
        }
        for (size_t b = 0; b < BATCH; b++) scale[b] = scale_of(largest[b], source, r);
        for (size_t b = 0; b < count; b++) {
            const char *block = data + (first + b) * block_bytes;
            uint8_t *out = codes + (first + b) * BLOCK;
            scales[first + b] = (uint8_t)scale[b];
            if (scale[b] == NAN_SCALE) fill_nan_block(block, out, source, r);
            else if (scale[b] <= LAST_TINY_SCALE || largest[b] == infinity_of(source))
                round_block(block, out, scale[b], source, 1, twos_complement, r);
            else round_block(block, out, scale[b], source, 0, twos_complement, r);
        }
    }
}

/* Constant arguments give each case its own branch-free loops. */
INLINE void quantise(const char *data, uint8_t *codes, uint8_t *scales, size_t blocks, Source source,
                     Recipe r) {
#define AS(source) (r.sign_bit ? quantise_as(data, codes, scales, blocks, source, 0, r) \
                               : quantise_as(data, codes, scales, blocks, source, 1, r))
    source == F32 ? AS(F32) : source == BF16 ? AS(BF16) : AS(F16);
}

INLINE void look_up_as(const uint8_t *restrict codes, const uint8_t *restrict scales,
                       const char *restrict table, char *restrict data, size_t blocks, size_t width) {
    for (size_t b = 0; b < blocks; b++, codes += BLOCK, data += BLOCK * width) {
        const char *row = table + scales[b] * 256 * width;
        for (int i = 0; i < BLOCK; i++) memcpy(data + i * width, row + codes[i] * width, width);
    }
}

/* `table` has a row of 256 results for each scale byte. */
INLINE void dequantise(const uint8_t *codes, const uint8_t *scales, const char *table, char *data,
                       size_t blocks, size_t width) {
#define WIDE(width) look_up_as(codes, scales, table, data, blocks, width)
    width == 1 ? WIDE(1) : width == 2 ? WIDE(2) : width == 4 ? WIDE(4) : WIDE(8);
}

/* ---- The same loops, compiled for each instruction set ---- */

#define VARIANT(name, attributes, supported)                                                            \
    attributes static void quantise_##name(const char *d, uint8_t *c, uint8_t *s, size_t n, Source source, \
                                           Recipe r) { quantise(d, c, s, n, source, r); }               \
    attributes static void dequantise_##name(const uint8_t *c, const uint8_t *s, const char *t, char *d, \
                                             size_t n, size_t width) { dequantise(c, s, t, d, n, width); } \
    static int supports_##name(void) { return supported; }
#define ENTRY(name) {#name, supports_##name, quantise_##name, dequantise_##name}

#if defined(__x86_64__) && defined(__GNUC__)
#define HAS __builtin_cpu_supports
VARIANT(avx512, __attribute__((target("avx512f,avx512bw,avx512vl,avx512dq"))),
        HAS("avx512f") && HAS("avx512bw") && HAS("avx512vl") && HAS("avx512dq"))
VARIANT(avx2, __attribute__((target("avx2"))), HAS("avx2"))
#define OPTIONAL_ENTRIES ENTRY(avx512), ENTRY(avx2),
#else
#define OPTIONAL_ENTRIES
#endif
VARIANT(baseline, , 1)

static const struct Variant {
    const char *name;
    int (*supported)(void);
    void (*quantise)(const char *, uint8_t *, uint8_t *, size_t, Source, Recipe);
    void (*dequantise)(const uint8_t *, const uint8_t *, const char *, char *, size_t, size_t);
} variants[] = {OPTIONAL_ENTRIES ENTRY(baseline), {0}}; /* the fastest first */

/* ---- Python ---- */

static const struct Variant *variant_named(const char *name) {
    for (const struct Variant *v = variants; v->name; v++)
        if (!strcmp(v->name, name) && v->supported()) return v;
    return NULL;
}

static PyObject *finish(int valid, Py_buffer *buffers, int count) {
    while (count--) PyBuffer_Release(&buffers[count]);
    if (valid) Py_RETURN_NONE;
    return PyErr_Format(PyExc_ValueError, "the kernel's arguments do not fit together");
}

static PyObject *py_quantise(PyObject *module, PyObject *arguments) {
    const char *name;
    int source;
    Recipe r;
    Py_buffer b[3], *data = b, *codes = b + 1, *scales = b + 2;
    if (!PyArg_ParseTuple(arguments, "si(iiiiii(ii))y*w*w*", &name, &source, &r.first_too_large,
                          &r.infinity_scale, &r.smallest_normal, &r.fraction_bits, &r.largest_code,
                          &r.sign_bit, &r.nan_codes[0], &r.nan_codes[1], data, codes, scales))
        return NULL;
    const struct Variant *variant = variant_named(name);
    int valid = variant && codes->len == scales->len * BLOCK && data->len == codes->len * (source == F32 ? 4 : 2);
    if (valid) {
        Py_BEGIN_ALLOW_THREADS
        variant->quantise(data->buf, codes->buf, scales->buf, (size_t)scales->len, (Source)source, r);
        Py_END_ALLOW_THREADS
    }
    return finish(valid, b, 3);
}

static PyObject *py_dequantise(PyObject *module, PyObject *arguments) {
    const char *name;
    Py_buffer b[4], *table = b, *codes = b + 1, *scales = b + 2, *data = b + 3;
    if (!PyArg_ParseTuple(arguments, "sy*y*y*w*", &name, table, codes, scales, data)) return NULL;
    const struct Variant *variant = variant_named(name);
    Py_ssize_t width = table->len / (256 * 256);
    int valid = variant && (width == 1 || width == 2 || width == 4 || width == 8) &&
                codes->len == scales->len * BLOCK && data->len == codes->len * width;
    if (valid) {
        Py_BEGIN_ALLOW_THREADS
        variant->dequantise(codes->buf, scales->buf, table->buf, data->buf, (size_t)scales->len, (size_t)width);
        Py_END_ALLOW_THREADS
    }
    return finish(valid, b, 4);
}

static PyObject *py_instruction_sets(PyObject *module, PyObject *unused) {
    PyObject *names = PyList_New(0);
    for (const struct Variant *v = variants; names && v->name; v++) {
        if (!v->supported()) continue;
        PyObject *name = PyUnicode_FromString(v->name);
        if (!name || PyList_Append(names, name)) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static PyMethodDef methods[] = {
    {"quantise", py_quantise, METH_VARARGS, NULL},
    {"dequantise", py_dequantise, METH_VARARGS, NULL},
    {"instruction_sets", py_instruction_sets, METH_NOARGS, NULL},
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = methods};

PyMODINIT_FUNC PyInit__kernel(void) { return PyModuleDef_Init(&definition); }
