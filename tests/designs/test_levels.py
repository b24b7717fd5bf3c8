"""Accumulators whose terms are sums, and `Design.matmul_t`. The expected values come from numpy's f32."""

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from support.recordings import same_bits

RANDOM = np.random.default_rng(0)
A, B = (
    tosa_mx.to_block_scaled(RANDOM.normal(size=shape) * np.exp2(RANDOM.integers(-9, 9, shape)), "f8E5M2")
    for shape in [(2, 5, 160), (2, 3, 160)]
)
C = RANDOM.normal(size=(2, 5, 3)).astype(np.float32) * 1000
PRODUCTS = tosa_mx.from_block_scaled(A)[:, :, None] * tosa_mx.from_block_scaled(B)[:, None]
IN_SEQUENCE = {"sum": "sequence"}


def chain(terms):
    return np.cumsum(terms, axis=-1, dtype=terms.dtype)[..., -1]


def split(terms, *sizes):
    return terms.reshape(*terms.shape[:-1], *sizes)


def by_halves(terms):
    while (half := terms.shape[-1] // 2) > 0:
        terms = terms[..., :half] + terms[..., half:]
    return terms[..., 0]


CASES = {
    "reversed": ({"order": "reversed"}, chain(PRODUCTS[..., ::-1])),
    "blocks": ({"terms": {"length": 32, **IN_SEQUENCE}}, chain(chain(split(PRODUCTS, 5, 32)))),
    "a short last span": (
        {"terms": {"length": 64, **IN_SEQUENCE}},
        chain(np.stack([chain(PRODUCTS[..., at : at + 64]) for at in (0, 64, 128)], axis=-1)),
    ),
    "four lanes": (
        {"terms": {"length": "row", "interleave": 4, **IN_SEQUENCE}},
        chain(chain(split(PRODUCTS, 40, 4).mT)),
    ),
    "even and odd lanes of each block": (
        {"terms": {"length": 32, "interleave": 2, **IN_SEQUENCE}},
        chain(chain(split(PRODUCTS, 5, 16, 2).mT).reshape(2, 5, 3, 10)),
    ),
    "halves": (
        {"terms": {"length": 32, "sum": "blocks", "join": "halves"}},
        chain(by_halves(split(PRODUCTS, 5, 32))),
    ),
    "rounded products": (
        {"terms": {"length": 1, "type": "e8m1"}},
        chain((lambda m, e: np.ldexp(np.rint(m * 4) / 4, e))(*np.frexp(PRODUCTS))),
    ),
    "three levels": (
        {"terms": {"length": 32, **IN_SEQUENCE, "terms": {"length": 4, "type": "bf16", **IN_SEQUENCE}}},
        chain(chain(chain(split(PRODUCTS, 5, 8, 4).astype(ml_dtypes.bfloat16)).astype(np.float32))),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_levels(name, tmp_path):
    choices, expected = CASES[name]
    design = tosa_mx.Design(accumulator=IN_SEQUENCE | choices)
    assert same_bits(expected, design.matmul_t(A, B)).all()
    assert not same_bits(expected, chain(PRODUCTS)).all()
    design.save(tmp_path / "design.toml")
    assert tosa_mx.Design(tmp_path / "design.toml") == design == tosa_mx.Design(design.as_dict())


def test_the_addend_comes_first_or_last():
    first, last = (tosa_mx.Design(accumulator={"addend": each, **IN_SEQUENCE}) for each in ("first", "last"))
    assert same_bits(chain(np.concatenate([C[..., None], PRODUCTS], axis=-1)), first.matmul_t(A, B, C)).all()
    assert same_bits(chain(PRODUCTS) + C, last.matmul_t(A, B, C)).all()


def test_an_exact_inner_sum_keeps_more_bits_than_float64_has():
    a = np.zeros((1, 1, 32), ml_dtypes.float8_e5m2)
    a[..., :2] = 2.0**15, 2.0**-16
    design = tosa_mx.Design(accumulator={"sum": "sequence", "terms": {"length": 32}})
    assert design.matmul_t(a, a, np.float32([[[-(2.0**30)]]])).item() == 2.0**-32


@pytest.mark.parametrize(("overflow", "expected"), [("ieee", 7.75), ("wraps", -7), ("infinity", np.inf)])
def test_fixed_point_overflow(overflow, expected):
    a = np.full((1, 1, 9), 1, ml_dtypes.float4_e2m1fn)
    design = tosa_mx.Design(accumulator={"sum": "sequence", "type": "q4.2", "overflow": overflow})
    assert design.matmul_t(a, a).item() == expected


@pytest.mark.parametrize(
    ("accumulator", "message"),
    [
        ({"terms": {"sum": "sequence"}}, "needs a length"),
        ({"terms": {"length": 32, "bitz": 3}}, "unknown key 'bitz'"),
        ({"terms": {"length": 32, "bits": 3}}, "has no effect"),
        ({"terms": {"length": 32, "operands": "bf16"}}, "belongs in the outermost table"),
        ({"length": 32}, "belongs in a table of terms"),
        ({"terms": {"length": 64, "apply_scales": "both"}}, "divides a block"),
        ({"terms": {"length": 32, "interleave": 3}}, "interleave must divide"),
        ({"terms": {"length": 16, "terms": {"length": 32}}}, "must be a multiple"),
        ({"sum": "sequence", "overflow": "wraps"}, "needs a fixed-point type"),
    ],
)
def test_levels_that_make_no_unit(accumulator, message):
    with pytest.raises(tosa_mx.Error, match=message):
        tosa_mx.Design(accumulator=accumulator)


@pytest.mark.parametrize(
    ("design", "arguments", "message"),
    [
        ("tosa", (A, C), "must be a BlockScaled"),
        ("tosa", (A, tosa_mx.to_block_scaled(np.ones((2, 3, 32)), "f8E5M2")), "must have the shapes"),
        ("tosa", (A, B, C[0]), "the result's shape"),
        ("tosa", (A, B, C, "bf16"), "numbers that bf16 does not have"),
        ("tosa", (A, B, None, "i32"), "f32, bf16 or f16"),
        ("ocp", (A, B), "does not say how"),
    ],
)
def test_wrong_arguments(design, arguments, message):
    with pytest.raises(tosa_mx.Error, match=message):
        tosa_mx.Design(design).matmul_t(*arguments)
