"""Descriptors, passed through code that MLIR compiled, and to and from MLIR's own Python runtime."""

import ctypes
import gc
import weakref

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from support import outside
from tosa_mx.memref import empty_descriptor, to_descriptor, to_numpy

UPSTREAM = {  # MLIR's name: dtype, bits
    "bf16": (ml_dtypes.bfloat16, 16),
    "f8E5M2": (ml_dtypes.float8_e5m2, 8),
    "f8E4M3": (ml_dtypes.float8_e4m3, 8),
    "f8E3M4": (ml_dtypes.float8_e3m4, 8),
    "f16": (np.float16, 16),
    "f32": (np.float32, 32),
    "f64": (np.float64, 64),
    "i1": (np.bool_, 1),
    "i8": (np.int8, 8),
    "i64": (np.int64, 64),
}
TYPES = UPSTREAM | {
    "f8E4M3FN": (ml_dtypes.float8_e4m3fn, 8),
    "f8E8M0FNU": (ml_dtypes.float8_e8m0fnu, 8),
    "f6E2M3FN": (ml_dtypes.float6_e2m3fn, 6),
    "f6E3M2FN": (ml_dtypes.float6_e3m2fn, 6),
    "f4E2M1FN": (ml_dtypes.float4_e2m1fn, 4),
    "i4": (ml_dtypes.int4, 4),
}
VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "strided": lambda a: a[1::2, 2::3],
    "reversed": lambda a: a[::-1, 14:1:-2],
    "broadcast": lambda a: np.broadcast_to(a[3], (4, 16)),
    "empty": lambda a: a[:0],
}

# `T` is the element type, and `ANY` any layout.
KERNELS = """
func.func @copy_T(%from: memref<?x?xT, ANY>, %to: memref<?x?xT, ANY>) attributes {llvm.emit_c_interface} {
  linalg.copy ins(%from : memref<?x?xT, ANY>) outs(%to : memref<?x?xT, ANY>)
  return
}
func.func @unranked_copy_T(%from: memref<*xT>, %to: memref<*xT>) attributes {llvm.emit_c_interface} {
  %0 = memref.cast %from : memref<*xT> to memref<?x?xT, ANY>
  %1 = memref.cast %to : memref<*xT> to memref<?x?xT, ANY>
  call @copy_T(%0, %1) : (memref<?x?xT, ANY>, memref<?x?xT, ANY>) -> ()
  return
}
func.func @scalar_copy_T(%from: memref<T>, %to: memref<*xT>) attributes {llvm.emit_c_interface} {
  %0 = memref.cast %to : memref<*xT> to memref<T>
  %1 = memref.load %from[] : memref<T>
  memref.store %1, %0[] : memref<T>
  return
}
func.func @window_T(%a: memref<?x?xT, ANY>) -> memref<2x3xT, ANY> attributes {llvm.emit_c_interface} {
  %0 = memref.subview %a[1, 2] [2, 3] [2, 1] : memref<?x?xT, ANY> to memref<2x3xT, ANY>
  return %0 : memref<2x3xT, ANY>
}
func.func @unranked_window_T(%a: memref<?x?xT, ANY>) -> memref<*xT> attributes {llvm.emit_c_interface} {
  %0 = call @window_T(%a) : (memref<?x?xT, ANY>) -> memref<2x3xT, ANY>
  %1 = memref.cast %0 : memref<2x3xT, ANY> to memref<*xT>
  return %1 : memref<*xT>
}
"""
# MLIR's own reading of each code, which ties a dtype to the type of the same name.
WIDEN = """
func.func @widen_T(%from: memref<?xT>, %to: memref<?xf32>) attributes {llvm.emit_c_interface} {
  linalg.map {arith.extf} ins(%from : memref<?xT>) outs(%to : memref<?xf32>)
  return
}
"""
WIDENED = ["bf16", "f16", "f4E2M1FN", "f8E8M0FNU"]  # those that MLIR lowers without a runtime library
LOWERING = """builtin.module(convert-linalg-to-loops, convert-scf-to-cf,
  arith-expand{include-bf16 include-f4e2m1 include-f8e8m0},
  expand-strided-metadata, lower-affine, convert-to-llvm, reconcile-unrealized-casts)"""


@pytest.fixture(scope="module")
def invoke():
    ir, passes, execution = (
        outside.library(f"torch_mlir.{name}") for name in ("ir", "passmanager", "execution_engine")
    )
    text = "".join(
        (KERNELS + WIDEN * (name in WIDENED)).replace("T", name).replace("ANY", "strided<[?, ?], offset: ?>")
        for name in TYPES
    )
    with ir.Context():
        module = ir.Module.parse(text)
        passes.PassManager.parse(LOWERING).run(module.operation)
        engine = execution.ExecutionEngine(module, opt_level=0)
    return lambda name, *descriptors: engine.invoke(
        name, *(ctypes.pointer(ctypes.pointer(d)) for d in descriptors)
    )


def codes(array):
    return array.view(f"u{array.itemsize}")


def sample(name):
    """16 by 16 elements, with every code of a type of 8 bits or fewer."""
    dtype, bits = TYPES[name]
    numbers = np.random.default_rng(0).permutation(256).astype(np.uint64) * np.uint64(0x0101010101010101)
    return (
        (numbers & np.uint64(2**bits - 1)).astype(f"u{np.dtype(dtype).itemsize}").view(dtype).reshape(16, 16)
    )


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(codes(actual), codes(expected), strict=True)


@pytest.mark.parametrize("ranked", [True, False])
@pytest.mark.parametrize("name", TYPES)
def test_compiled_code_reads_and_writes_any_layout_in_place(invoke, name, ranked):
    for view in VIEWS.values():
        source = view(sample(name))
        canvas = np.zeros((33, 33), codes(source).dtype)
        window = np.s_[2 * source.shape[0] : 0 : -2, 1 : 1 + source.shape[1]]
        expected = canvas.copy()
        expected[window] = codes(source)
        descriptors = [to_descriptor(a, ranked=ranked) for a in (source, canvas.view(source.dtype)[window])]
        invoke(f"copy_{name}" if ranked else f"unranked_copy_{name}", *descriptors)
        np.testing.assert_array_equal(canvas, expected)


@pytest.mark.parametrize("name", TYPES)
def test_rank_0(invoke, name):
    source = sample(name)[0, 0, ...]
    result = to_descriptor(np.zeros((), source.dtype), ranked=False)
    invoke(f"scalar_copy_{name}", to_descriptor(source), result)
    assert_same(to_numpy(result), source)


@pytest.mark.parametrize("view", ["whole", "reversed"])
@pytest.mark.parametrize("rank", [2, None])
@pytest.mark.parametrize("name", TYPES)
def test_a_returned_memref_has_an_offset_and_shares_memory(invoke, name, rank, view):
    source, result = VIEWS[view](sample(name)), empty_descriptor(name, rank)
    invoke(f"window_{name}" if rank else f"unranked_window_{name}", result, to_descriptor(source))
    assert_same(to_numpy(result), source[1:4:2, 2:5])
    assert np.shares_memory(to_numpy(result), source)


@pytest.mark.parametrize("name", WIDENED)
def test_compiled_code_sees_the_same_numbers(invoke, name):
    source = sample(name).ravel()
    if name == "f8E8M0FNU":
        source = source[codes(source) > 0]  # MLIR's expansion turns 2^-127 into zero
    result = np.empty(source.shape, np.float32)
    invoke(f"widen_{name}", to_descriptor(source), to_descriptor(result))
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(result, source.astype(np.float32))


@pytest.mark.parametrize("name", [*UPSTREAM, "complex"])
def test_descriptors_pass_to_and_from_mlirs_runtime(name):
    runtime = outside.library("torch_mlir.runtime")
    array = (np.arange(256, dtype=np.complex64).reshape(16, 16) * 1j if name == "complex" else sample(name))[
        1::2
    ].T
    theirs = runtime.get_ranked_memref_descriptor(array)
    assert bytes(to_descriptor(array)) == bytes(theirs)
    assert_same(to_numpy(theirs), array)
    unranked = runtime.get_unranked_memref_descriptor(array)
    assert_same(to_numpy(ctypes.pointer(unranked), array.dtype), array)
    with pytest.raises(tosa_mx.Error, match="pass element_type"):
        to_numpy(unranked)
    ours = ctypes.pointer(to_descriptor(array, ranked=False))
    assert_same(runtime.unranked_memref_to_numpy(ours, array.dtype), array)


@pytest.mark.parametrize("ranked", [True, False])
@pytest.mark.parametrize("wrap", [lambda d: d, lambda d: ctypes.pointer(ctypes.pointer(d))])
def test_the_array_lives_as_long_as_the_descriptor_or_a_view_of_it(ranked, wrap):
    array = np.arange(6).astype(ml_dtypes.float6_e2m3fn)
    watched, descriptor = weakref.ref(array), wrap(to_descriptor(array, ranked=ranked))
    del array
    view = to_numpy(descriptor)[1:]
    del descriptor
    gc.collect()
    assert watched() is not None
    assert view.tolist() == [1, 2, 3, 4, 5]
    del view
    assert watched() is None


@pytest.mark.parametrize("ranked", [True, False])
def test_a_view_is_writable_only_if_the_array_was(ranked):
    array = np.zeros(2, np.float32)
    to_numpy(to_descriptor(array, ranked=ranked))[1] = 5
    assert array.tolist() == [0, 5]
    frozen = np.frombuffer(bytes(8), np.float32)
    assert not to_numpy(ctypes.pointer(to_descriptor(frozen, ranked=ranked))).flags.writeable


def test_codes_can_be_reinterpreted():
    descriptor = to_descriptor(np.array([0x2, 0xF], np.uint8))
    assert to_numpy(descriptor, "f4E2M1FN").tolist() == [1, -6]
    with pytest.raises(tosa_mx.Error, match="unlike bfloat16"):
        to_numpy(descriptor, "bf16")
    with pytest.raises(tosa_mx.Error, match="no memref element type"):
        to_numpy(to_descriptor(np.zeros(2)), np.object_)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ([1.0], "numpy array"),
        (np.zeros(2, np.dtype(np.float32).newbyteorder()), "byte order"),
        (np.zeros(2, object), "no memref element type"),
        (np.zeros(2, "V1"), "no memref element type"),
        (np.zeros(2, "i1, f4")["f1"], "aligned"),
        (np.zeros(2, "f4, c8")["f1"], "whole elements"),
    ],
)
def test_an_array_that_would_need_a_copy_is_refused(array, message):
    with pytest.raises(tosa_mx.Error, match=message):
        to_descriptor(array)


@pytest.mark.parametrize("rank", [0, 2, None])
def test_a_descriptor_that_was_never_filled_in_is_refused(rank):
    with pytest.raises(tosa_mx.Error, match="not been filled in"):
        to_numpy(empty_descriptor("f32", rank))


def test_a_corrupt_descriptor_is_refused():
    ranked, unranked = to_descriptor(np.zeros(2)), to_descriptor(np.zeros(2), ranked=False)
    ranked.shape[0], unranked.rank = -1, 1 << 40
    for descriptor in (ranked, unranked, ctypes.POINTER(type(ranked))(), np.zeros(2), None):
        with pytest.raises(tosa_mx.Error):
            to_numpy(descriptor)
