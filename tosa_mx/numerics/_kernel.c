/* The loops of the three headers beside this file, compiled for each instruction set, as a Python module. */

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "block_casts.h"
#include "dot_products.h"
#include "plain_casts.h"

typedef struct {
    const char *name;
    void (*run)(Job);
    void (*run_cast)(Cast);
    int (*run_products)(const Unit *, const Products *);
} Variant;

#define VARIANT(name, attributes) \
    attributes static void run_##name(Job job) { run(job); } \
    attributes static void sum_##name(const Tile *tile, Place place, Numbers *sum) { \
        sum_at(tile, place, sum); \
    } \
    attributes static void cast_##name(Cast job) { run_cast(job); } \
    attributes static int products_##name(const Unit *unit, const Products *job) { \
        return run_products(unit, job, sum_##name); \
    } \
    static const Variant name = {#name, run_##name, cast_##name, products_##name};

static Variant variants[3]; /* those this CPU has, fastest first */
static int variant_count;

VARIANT(baseline, )

#if defined(__x86_64__) && defined(__GNUC__)
VARIANT(avx512, __attribute__((target("avx512f,avx512bw,avx512vl,avx512dq"))))
VARIANT(avx2, __attribute__((target("avx2"))))

static void add_vector_variants(void) {
#define HAS __builtin_cpu_supports
    if (HAS("avx512f") && HAS("avx512bw") && HAS("avx512vl") && HAS("avx512dq"))
        variants[variant_count++] = avx512;
    if (HAS("avx2")) variants[variant_count++] = avx2;
}
#else
static void add_vector_variants(void) {} /* on other 64-bit processors, the baseline is vectorised */
#endif

/* ---- Python ---- */

static PyObject *misfit(void) {
    return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "the kernel's arguments do not fit");
}

/* `buffers` are the plain data, the codes, the scales, and, to dequantise, the table. */
static PyObject *run_job(int variant, int plain, Job job, Py_buffer *buffers, int count) {
    Py_ssize_t width = (Py_ssize_t)bytes_of((Plain)plain), elements = buffers[2].len * BLOCK;
    int valid = variant >= 0 && variant < variant_count && plain >= F32 && buffers[1].len == elements &&
                buffers[0].len == elements * width &&
                (count == 3 ? plain <= F16 : plain <= F64 && buffers[3].len == 256 * 256 * width);
    if (valid) {
        job.data = buffers[0].buf, job.codes = buffers[1].buf, job.scales = buffers[2].buf;
        job.table = count == 3 ? NULL : buffers[3].buf;
        job.blocks = (size_t)buffers[2].len, job.plain = (Plain)plain;
        Py_BEGIN_ALLOW_THREADS
        variants[variant].run(job);
        Py_END_ALLOW_THREADS
    }
    while (count--) PyBuffer_Release(&buffers[count]);
    return valid ? Py_BuildValue("") : misfit();
}

#define FORMAT_FIELDS(f) \
    &f.smallest_normal, &f.fraction_bits, &f.largest_code, &f.sign_bit, &f.nan_codes[0], &f.nan_codes[1]

static PyObject *py_quantise(PyObject *module, PyObject *arguments) {
    int variant, plain;
    Job job = {0};
    Py_buffer b[3];
    if (!PyArg_ParseTuple(arguments, "ii(iiiiii)(ii)y*w*w*", &variant, &plain, FORMAT_FIELDS(job.format),
                          &job.rule.first_too_large, &job.rule.infinity_scale, &b[0], &b[1], &b[2]))
        return NULL;
    return run_job(variant, plain, job, b, 3);
}

static PyObject *py_dequantise(PyObject *module, PyObject *arguments) {
    int variant, plain;
    Job job = {0};
    Py_buffer b[4];
    if (!PyArg_ParseTuple(arguments, "ii(iiiiii)y*w*y*y*", &variant, &plain, FORMAT_FIELDS(job.format), &b[3],
                          &b[0], &b[1], &b[2]))
        return NULL;
    return run_job(variant, plain, job, b, 4);
}

static PyObject *py_cast(PyObject *module, PyObject *arguments) {
    int variant;
    Cast job = {0};
    Py_buffer b[3];
    if (!PyArg_ParseTuple(arguments, "iii(iiiiii)py*y*w*", &variant, &job.source, &job.to, FORMAT_FIELDS(job.format),
                          &job.keeps_nan_sign, &b[0], &b[1], &b[2]))
        return NULL;
    job.table = b[0].buf, job.data = b[1].buf, job.results = b[2].buf;
    job.count = (size_t)b[1].len / width_of(job.source);
    int valid = variant >= 0 && variant < variant_count && job.source >= F32 && job.source <= UI32 &&
                job.source != BOOL && job.to >= F32 && job.to <= I32 && job.to != F64 &&
                (job.source != F8 || b[0].len == 256 * 4) && (size_t)b[2].len == job.count * width_of(job.to);
    if (valid) {
        Py_BEGIN_ALLOW_THREADS
        variants[variant].run_cast(job);
        Py_END_ALLOW_THREADS
    }
    for (int i = 0; i < 3; i++) PyBuffer_Release(&b[i]);
    return valid ? Py_BuildValue("") : misfit();
}

#define ROUNDING "(iiiiidd)"
#define ROUNDING_FIELDS(r) \
    &r.type, &r.mode, &r.overflow, &r.flush, &r.fraction_bits, &r.smallest_normal, &r.largest

static int read_operation(PyObject *fields, Operation *o) {
    Add *add = &o->add;
    Alignment *a = &o->alignment;
    return PyArg_ParseTuple(fields, "iiii(iiiiiiii)(iiiiiii)(" ROUNDING ROUNDING ")", &o->kind, &o->side,
                            &o->terms_per_block, &o->rounding_count, &add->span, &add->interleave,
                            &add->is_reversed, &add->shape, &add->step, &add->negative_zero,
                            &add->starts_from_positive_zero, &add->takes_addend, &a->bits, &a->cut,
                            &a->by_leading_bit, &a->lowest, &a->total_bits, &a->total_lowest, &a->total_reach,
                            ROUNDING_FIELDS(o->roundings[0]), ROUNDING_FIELDS(o->roundings[1]));
}

/* The tables are `bytes`, so they stay where they are for as long as `fields` lives. */
static int read_unit(PyObject *fields, Unit *u, Operation *operations) {
    PyObject *list;
    Py_ssize_t sizes[3];
    Elements *a = &u->elements[SIDE_A], *b = &u->elements[SIDE_B];
    if (!PyArg_ParseTuple(fields, "((y#dd)(y#dd))y#iiiiIiiiiid" ROUNDING "iO",
                          &a->values, &sizes[0], &a->lowest, &a->highest,
                          &b->values, &sizes[1], &b->lowest, &b->highest, &u->scales, &sizes[2],
                          &u->scale_sum, &u->lowest_scale_sum, &u->highest_scale_sum, &u->scale_offset,
                          &u->lanes_left_out, &u->scales_products, &u->rounds_operands,
                          &u->has_operand_exponents, &u->zeros_have_exponents, &u->drops_nan_products,
                          &u->nan_result, ROUNDING_FIELDS(u->operand_rounding), &u->operation_count, &list))
        return 0;
    int valid = u->operation_count <= MAX_OPERATIONS && u->operation_count == PyTuple_Size(list);
    for (int i = 0; i < 3; i++) valid &= sizes[i] == 256 * sizeof(double);
    if (!valid) return misfit() != NULL;
    for (int i = 0; i < u->operation_count; i++)
        if (!read_operation(PyTuple_GetItem(list, i), &operations[i])) return 0;
    u->operations = operations;
    return 1;
}

static int read_rows(const Py_buffer *codes, const Py_buffer *scales, size_t length, Rows *rows) {
    *rows = (Rows){codes->buf, scales->buf, (size_t)codes->len / length};
    return rows->count && (size_t)scales->len == rows->count * blocks_in(length);
}

/* A stride of 0 asks for rows in pairs. The addends and the results may run on past the last that is used. */
static PyObject *py_dot_products(PyObject *module, PyObject *arguments) {
    int variant, has_memory = 1;
    PyObject *fields;
    Py_ssize_t length, stride;
    Py_buffer b[6];
    if (!PyArg_ParseTuple(arguments, "iOnny*y*y*y*z*w*", &variant, &fields, &length, &stride,
                          &b[0], &b[1], &b[2], &b[3], &b[4], &b[5]))
        return NULL;
    Unit unit;
    Operation operations[MAX_OPERATIONS];
    Products job = {.length = (size_t)length, .stride = (size_t)stride, .in_pairs = !stride,
                    .addends = b[4].buf, .results = b[5].buf};
    int valid = read_unit(fields, &unit, operations) && variant >= 0 && variant < variant_count &&
                length > 0 && stride >= 0 && read_rows(&b[0], &b[1], job.length, &job.a) &&
                read_rows(&b[2], &b[3], job.length, &job.b) && (stride || job.a.count == job.b.count) &&
                (size_t)b[5].len / sizeof(double) >= (job.a.count - 1) * job.stride + job.b.count &&
                (!job.addends || b[4].len == b[5].len);
    if (valid) {
        Py_BEGIN_ALLOW_THREADS
        has_memory = variants[variant].run_products(&unit, &job);
        Py_END_ALLOW_THREADS
    }
    for (int i = 0; i < 6; i++) PyBuffer_Release(&b[i]);
    return !valid ? misfit() : has_memory ? Py_BuildValue("") : PyErr_NoMemory();
}

static PyObject *py_instruction_sets(PyObject *module, PyObject *unused) {
    const char *pattern = variant_count == 1 ? "(s)" : variant_count == 2 ? "(ss)" : "(sss)";
    return Py_BuildValue(pattern, variants[0].name, variants[1].name, variants[2].name);
}

static PyMethodDef methods[] = {
    {"quantise", py_quantise, METH_VARARGS, NULL},
    {"dequantise", py_dequantise, METH_VARARGS, NULL},
    {"cast", py_cast, METH_VARARGS, NULL},
    {"dot_products", py_dot_products, METH_VARARGS, NULL},
    {"instruction_sets", py_instruction_sets, METH_NOARGS, NULL},
    {0},
};
static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};
static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = methods, .m_slots = slots,
};

PyMODINIT_FUNC PyInit__kernel(void) {
    if (!variant_count) {
        add_vector_variants();
        variants[variant_count++] = baseline;
    }
    return PyModuleDef_Init(&definition);
}
