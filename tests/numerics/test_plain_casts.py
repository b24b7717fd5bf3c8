"""The 52 rows of CAST that have no block-scaled side, against the oracle and Arm's model."""

from fractions import Fraction

import numpy as np
import pytest

from support import casting, oracle
from support.arm_model import cast_on_arm
from support.casting import assert_same_bits
from support.oracle import FLOATS, as_codes, as_stored, bits_of
from support.outside import missing
from tosa_mx.formats import FORMATS, BlockFormat
from tosa_mx.numerics import encode, kernel, round_results
from tosa_mx.spec.operators import operator

ALL_ROWS = [row.types for row in operator("tosa.cast").rows]
ROWS = [(a.name, b.name) for a, b in ALL_ROWS if BlockFormat not in (type(a), type(b))]
CASES = [(*row, False) for row in ROWS] + [(a, b, True) for a, b in ROWS if a[0] == "i" and a != "i1"]


def inputs(source, to, count):
    """Every pattern if there are no more than `count`; else edges, ties and seeded random bits."""
    width = bits_of(source)
    if 1 << width <= max(count, 256):
        return as_stored(np.arange(1 << width), source)
    random = casting.random_codes(source, count)
    if source in FLOATS:
        ties = [Fraction(2 * n + 1, 2) for n in (0, 1, 2, 126, 127, 128, 32766, 32767, 32768)] + [2**31]
        ties += casting.ties_of(to) if to.startswith("f8") else []
        edges = [*casting.with_neighbours(source, ties), *as_codes(casting.special_blocks(source)).ravel()]
    else:
        random >>= np.arange(count, dtype=np.uint64) % width
        edges = [
            sign * ((1 << n) + d) % (1 << width) for n in range(width) for d in (-1, 0, 1) for sign in (1, -1)
        ]
    # Clearing the low bits of a random pattern, and setting the highest of them, makes a tie.
    places = np.arange(count, dtype=np.uint64) % min(width, 25)
    ties = (random >> places | 1) << places
    edges = np.array(edges, np.uint64)
    return as_stored(np.concatenate([edges, random, ties - 1, ties, ties + 1]), source)


def test_the_rows_are_all_here():
    assert (len(ROWS), len(ALL_ROWS)) == (52, 52 + 2 * len(oracle.PLAIN_FLOATS) * len(oracle.VALUE_TYPES))


@pytest.mark.parametrize("count", [60, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("source", "to", "unsigned"), CASES)
def test_equals_the_oracle(source, to, unsigned, count):
    case = (source, inputs(source, to, count), to)
    casting.assert_every_kernel_gives(oracle.cast(*case, unsigned), *case, unsigned)


@pytest.mark.parametrize("count", [1 << 12, pytest.param(1 << 19, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("source", "to", "unsigned"), CASES)
def test_the_compiled_kernel_equals_numpy(source, to, unsigned, count):
    case = (source, inputs(source, to, count)[::-1], to, unsigned)
    with casting.using("numpy"):
        expected = casting.cast(*case)
    casting.assert_every_kernel_gives(expected, *case)


def test_the_compiled_kernel_has_the_plain_casts():
    if not kernel.INSTRUCTION_SETS:
        missing("the compiled kernel")
    with casting.using("baseline"):
        codes = kernel.cast_elements(np.float32([1]), FORMATS["f32"], FORMATS["bf16"], keeps_nan_sign=True)
    assert codes is not None
    assert codes.tolist() == [0x3F80]


@pytest.mark.parametrize("to", ["f32", "f16", "bf16", "f8E4M3FN", "f8E5M2"])
def test_every_kernel_rounds_a_float64_result_once(to):
    with np.errstate(invalid="ignore"):
        near_ties = np.append(inputs("f32", to, 1 << 12).astype(np.float64), [2.0**128, -(2.0**128), -1e300])
        halfway = (near_ties.view(np.int64) + (1 << 28)).view(np.float64)  # the ties of f32 itself
        numbers = np.concatenate([near_ties, halfway])
        numbers = np.concatenate([numbers, np.nextafter(numbers, np.inf), np.nextafter(numbers, -np.inf)])
    expected = encode(np.where(np.isnan(numbers), np.nan, numbers), FORMATS[to])
    for name in casting.KERNELS:
        with casting.using(name):
            assert_same_bits(round_results(numbers, FORMATS[to]), expected, name)


@pytest.mark.parametrize(("source", "to", "unsigned"), CASES)
def test_equals_arm(source, to, unsigned):
    data = inputs(source, to, 1 << 16)
    if (source, to) == ("i32", "bf16"):  # Arm's model rounds these through f32, so twice
        integers = as_codes(data) if unsigned else data
        data = data[integers == integers.astype(np.float32).astype(np.float64)]
    (expected,) = cast_on_arm([(source, data, to)], "{input_unsigned = true}" * unsigned)
    assert_same_bits(casting.cast(source, data, to, unsigned), expected)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)])
def test_scalars_and_empty_tensors_keep_their_shape(shape):
    for source, to in ROWS:
        result = casting.cast(source, as_stored(np.ones(shape, int), source), to)
        assert isinstance(result, np.ndarray)
        assert result.shape == shape
