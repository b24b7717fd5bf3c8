/* Forwards each call to block_casts.h, the core of tosa-mx's compiled kernel. No arithmetic is done here. */

#include "tosa_mx.h"

#ifdef __cplusplus /* Verilator compiles C as C++ */
#define restrict __restrict
#define THREAD_LOCAL thread_local
#else
#define THREAD_LOCAL _Thread_local
#endif

#include "block_casts.h"
#include "tosa_mx_tables.h"

/* A block of elements of any width. */
typedef union {
    uint32_t wide[BLOCK];
    uint16_t half[BLOCK];
    uint8_t narrow[BLOCK];
} Lanes;

static int is_plain(int type) { return type >= TOSA_MX_F32 && type <= TOSA_MX_F8E5M2; }
static int is_mx(int type) { return type >= TOSA_MX_MXF8E4M3FN && type <= TOSA_MX_MXINT8; }
static int is_rule(int rule) { return rule >= TOSA_MX_RULE_TOSA && rule <= TOSA_MX_RULE_EVEN; }
static int row_of(int mx_type) { return mx_type - TOSA_MX_MXF8E4M3FN; }
static Plain plain_of(int type) { return type >= TOSA_MX_F8E4M3FN ? F8 : (Plain)type; }

/* The core relies on the processor's rounding, so the mode must be round to nearest. */
static int rounds_to_nearest(void) {
    volatile float one = 1, tiny = 1e-10f, above = one + tiny, below = one - tiny;
    return above == below;
}

static void put(void *elements, size_t index, size_t width, uint32_t bits) {
    Lanes one;
    if (width == 4) one.wide[0] = bits;
    else if (width == 2) one.half[0] = (uint16_t)bits;
    else one.narrow[0] = (uint8_t)bits;
    memcpy((char *)elements + index * width, &one, width);
}

/* Returns the table in which the core looks up the products that it does not compute directly.
 * The table is expanded from PRODUCTS, which lists each code's results under scale bytes 0 to 255 as
 * run-length pairs: a count, and the step from each result to the next. */
static const char *product_table(int from, int to) {
    static THREAD_LOCAL char table[256 * 256 * 4];
    static THREAD_LOCAL const uint32_t *unpacked;
    const uint32_t *pair = PRODUCTS[row_of(from)][to];
    if (unpacked == pair) return table;
    unpacked = pair;
    uint32_t result = 0;
    for (size_t entry = 0; entry < (size_t)256 << CODE_BITS[row_of(from)]; pair += 2)
        for (size_t end = entry + pair[0]; entry < end; entry++) {
            size_t code = entry / 256, scale = entry % 256;
            result += pair[1];
            put(table, scale * 256 + code, bytes_of(plain_of(to)), result);
        }
    return table;
}

int tosa_mx_encode(int from, int to, int rule, const void *data, uint8_t *codes, uint8_t *scales,
                   size_t blocks) {
    if (!is_plain(from) || !is_mx(to) || !is_rule(rule)) return TOSA_MX_BAD_ARGUMENT;
    if (!rounds_to_nearest()) return TOSA_MX_BAD_ROUNDING_MODE;
    Job job = {(char *)data, codes, scales, blocks, plain_of(from), FORMATS[row_of(to)],
               RULES[row_of(to)][rule - TOSA_MX_RULE_TOSA], NULL};
    if (job.plain != F8) {
        run(job);
        return TOSA_MX_OK;
    }
    uint32_t widened[BLOCK]; /* the core takes fp8 as f32 */
    job.data = (char *)widened, job.plain = F32, job.blocks = 1;
    for (size_t block = 0; block < blocks; block++, job.codes += BLOCK, job.scales++) {
        const uint8_t *given = (const uint8_t *)data + block * BLOCK;
        for (int i = 0; i < BLOCK; i++) widened[i] = FP8_AS_F32[from - TOSA_MX_F8E4M3FN][given[i]];
        quantise(job, F32);
    }
    return TOSA_MX_OK;
}

int tosa_mx_decode(int from, int to, const uint8_t *codes, const uint8_t *scales, void *data, size_t blocks) {
    if (!is_mx(from) || !is_plain(to)) return TOSA_MX_BAD_ARGUMENT;
    if (!rounds_to_nearest()) return TOSA_MX_BAD_ROUNDING_MODE;
    for (size_t i = 0; i < blocks * BLOCK; i++)
        if (codes[i] >> CODE_BITS[row_of(from)]) return TOSA_MX_BAD_ARGUMENT;
    Job job = {(char *)data, (uint8_t *)codes, (uint8_t *)scales, blocks, plain_of(to), FORMATS[row_of(from)],
               {0, 0}, product_table(from, to)};
    run(job);
    return TOSA_MX_OK;
}

/* ---- Words ---- */

static uint32_t field(const uint32_t *word, int first, int count) {
    uint32_t bits = 0;
    for (int i = 0, at = first; i < count; i++, at++) bits |= ((word[at / 32] >> (at % 32)) & 1) << i;
    return bits;
}

static void set_field(uint32_t *word, int first, int count, uint32_t bits) {
    for (int i = 0, at = first; i < count; i++, at++) word[at / 32] |= ((bits >> i) & 1) << (at % 32);
}

int tosa_mx_encode_word(int from, int to, int rule, const uint32_t word[32], uint32_t result[9]) {
    if (!is_plain(from)) return TOSA_MX_BAD_ARGUMENT;
    Lanes data;
    uint8_t codes[BLOCK], scale;
    int width = (int)bytes_of(plain_of(from));
    for (int i = 0; i < BLOCK; i++) put(&data, i, width, field(word, i * 8 * width, 8 * width));
    int status = tosa_mx_encode(from, to, rule, &data, codes, &scale, 1);
    if (status != TOSA_MX_OK) return status;
    int bits = CODE_BITS[row_of(to)];
    memset(result, 0, 9 * sizeof *result);
    for (int i = 0; i < BLOCK; i++) set_field(result, i * bits, bits, codes[i]);
    set_field(result, BLOCK * bits, 8, scale);
    return TOSA_MX_OK;
}

int tosa_mx_decode_word(int from, int to, const uint32_t word[9], uint32_t result[32]) {
    if (!is_mx(from)) return TOSA_MX_BAD_ARGUMENT;
    Lanes data;
    int bits = CODE_BITS[row_of(from)];
    uint8_t codes[BLOCK], scale = (uint8_t)field(word, BLOCK * bits, 8);
    for (int i = 0; i < BLOCK; i++) codes[i] = (uint8_t)field(word, i * bits, bits);
    int status = tosa_mx_decode(from, to, codes, &scale, &data, 1);
    if (status != TOSA_MX_OK) return status;
    int width = (int)bytes_of(plain_of(to));
    memset(result, 0, 32 * sizeof *result);
    for (int i = 0; i < BLOCK; i++) {
        uint32_t element = width == 4 ? data.wide[i] : width == 2 ? data.half[i] : data.narrow[i];
        set_field(result, i * 8 * width, 8 * width, element);
    }
    return TOSA_MX_OK;
}

#ifdef TOSA_MX_HAS_DESIGN /* which tosa_mx_tables.h says */
#include "tosa_mx_dot_calls.h"
#endif
