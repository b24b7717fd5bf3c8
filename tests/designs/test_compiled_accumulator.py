"""The compiled kernel gives the bits of the definition in numpy, for every accumulator."""

import numpy as np
import pytest

from support.random_accumulators import random_operands, random_product, random_unit
from tosa_mx import Design
from tosa_mx.designs import accumulators_of
from tosa_mx.designs.accumulator import (
    EXACT,
    DotOperands,
    DotProduct,
    all_results,
    defined_results,
    pair_results,
)
from tosa_mx.formats import F8E4M3FN, F8E5M2, F32, MX
from tosa_mx.numerics import Tensor, encode, kernel

pytestmark = pytest.mark.skipif(not kernel.INSTRUCTION_SETS, reason="installed without a C compiler")


def assert_kernels_agree(monkeypatch, unit, product, operands):
    pairs = operands.pairs(np.arange(np.prod(operands.result_shape)))
    defined = defined_results(unit, product, pairs)
    for name in kernel.INSTRUCTION_SETS:
        monkeypatch.setenv("TOSA_MX_KERNEL", name)
        for compiled in all_results(unit, product, operands), pair_results(unit, product, pairs):
            assert compiled.tobytes() == defined.tobytes(), (name, product.name, unit.departures())


@pytest.mark.parametrize(
    "seeds", [range(900), pytest.param(range(900, 6000), marks=pytest.mark.slow)], ids=["quick", "long"]
)
def test_random_units(seeds, monkeypatch):
    for seed in seeds:
        random = np.random.default_rng(seed)
        unit, product = random_unit(random), random_product(random)
        assert_kernels_agree(monkeypatch, unit, product, random_operands(random, product))


ZEROS_COUNT = {"sum": "aligned", "align_to": "exponents-of-zeros-too"}
NAN_IS_DROPPED = {**ZEROS_COUNT, "nan_product": "zero", "group": 64, "bits": 8}
# Random data seldom reaches these. Each has its choices, and then an element and a scale for each block.
RARE = {
    "a tie in f64 that a third term breaks": (
        {"sum": "blocks", "group": 96, "type": "f64"},
        [(1, 0), (1, -53), (1, -120), (-1, 0)],
    ),
    "the smallest scale of f32": ({"scale_sum": "f32"}, [(2, -149), (256, -150)]),
    "a total of -0 that is dropped": ({**ZEROS_COUNT, "total_reach": 9, "zero": "of-products"}, [(-0.0, 0)]),
    "the exponent of a NaN element": (NAN_IS_DROPPED, [(np.nan, 0), (1.125, -8)]),
    "the exponent of a NaN scale": (NAN_IS_DROPPED, [(1, 256), (1.125, -20)]),
    "a NaN element without an exponent": (
        NAN_IS_DROPPED | {"align_to": "exponents"},
        [(np.nan, 0), (1.125, -8)],
    ),
}


@pytest.mark.parametrize("name", RARE)
def test_rare_terms(name, monkeypatch):
    choices, blocks = RARE[name]
    elements, exponents = np.array(blocks).T
    row = np.full((1, 1, 32 * len(blocks)), -0.0)
    row[..., ::32] = elements
    halves = np.uint8([[[127 + exponents // 2]], [[127 + exponents - exponents // 2]]])
    a = Tensor(MX[F8E4M3FN], encode(row, F8E4M3FN), halves[0])
    b = Tensor(MX[F8E4M3FN], encode(np.ones_like(row), F8E4M3FN), halves[1])
    product = DotProduct(F8E4M3FN, F8E4M3FN, F32)
    assert_kernels_agree(monkeypatch, EXACT.changed(choices), product, DotOperands(a, b))


@pytest.mark.parametrize("b_batches", [1, 2])
def test_a_product_that_is_shared_among_threads(b_batches, monkeypatch):
    monkeypatch.setattr(kernel, "_TASK_PRODUCTS", 1 << 12)
    random = np.random.default_rng(0)
    a = Tensor(F8E4M3FN, random.integers(120, size=(2, 5, 163), dtype=np.uint8).mT)
    b = Tensor(F8E5M2, random.integers(120, size=(b_batches, 70, 5), dtype=np.uint8))
    c = Tensor(F32, random.normal(size=(2, 70, 163)).astype(np.float32).mT)
    product = DotProduct(F8E4M3FN, F8E5M2, F32)
    assert_kernels_agree(
        monkeypatch, accumulators_of(Design("ada")).of(product), product, DotOperands(a, b, c)
    )


def test_numpy_can_be_forced(monkeypatch):
    random = np.random.default_rng(1)
    unit, product = random_unit(random), random_product(random)
    operands = random_operands(random, product)
    compiled = all_results(unit, product, operands)
    monkeypatch.setenv("TOSA_MX_KERNEL", "numpy")
    monkeypatch.setattr(kernel, "_kernel", None)
    assert all_results(unit, product, operands).tobytes() == compiled.tobytes()
