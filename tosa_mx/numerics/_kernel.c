/* The loops of block_casts.h, compiled for each instruction set, as a Python module. */

#include <Python.h>

#include "block_casts.h"

static void run_baseline(Job job) { run(job); }

static struct { const char *name; void (*run)(Job); } variants[3]; /* those this CPU has, fastest first */
static int variant_count;

static void add_variant(const char *name, void (*function)(Job)) {
    variants[variant_count].name = name;
    variants[variant_count++].run = function;
}

#if defined(__x86_64__) && defined(__GNUC__)
__attribute__((target("avx512f,avx512bw,avx512vl,avx512dq"))) static void run_avx512(Job job) { run(job); }
__attribute__((target("avx2"))) static void run_avx2(Job job) { run(job); }

static void add_vector_variants(void) {
#define HAS __builtin_cpu_supports
    if (HAS("avx512f") && HAS("avx512bw") && HAS("avx512vl") && HAS("avx512dq"))
        add_variant("avx512", run_avx512);
    if (HAS("avx2")) add_variant("avx2", run_avx2);
}
#else
static void add_vector_variants(void) {} /* on other 64-bit processors, the baseline is vectorised */
#endif

/* ---- Python ---- */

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
    return valid ? Py_BuildValue("") : PyErr_Format(PyExc_ValueError, "the kernel's arguments do not fit");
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

static PyObject *py_instruction_sets(PyObject *module, PyObject *unused) {
    const char *pattern = variant_count == 1 ? "(s)" : variant_count == 2 ? "(ss)" : "(sss)";
    return Py_BuildValue(pattern, variants[0].name, variants[1].name, variants[2].name);
}

static PyMethodDef methods[] = {
    {"quantise", py_quantise, METH_VARARGS, NULL},
    {"dequantise", py_dequantise, METH_VARARGS, NULL},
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
        add_variant("baseline", run_baseline);
    }
    return PyModuleDef_Init(&definition);
}
