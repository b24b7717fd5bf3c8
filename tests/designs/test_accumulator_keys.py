"""Every way to join, to align and to give a NaN, against sums in exact fractions."""

import math
import random
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest

from support.slow_converter.arithmetic import exponent_of, narrowed, number_of, power, whole
from tosa_mx import Design
from tosa_mx.designs import accumulators_of
from tosa_mx.designs.accumulator import KEYS, DotOperands, all_results, dot_products
from tosa_mx.formats import F8E5M2, MX
from tosa_mx.numerics import Tensor

LOWEST_ELEMENT_EXPONENT = -14  # This is what E5M2's exponent field says of a subnormal number or a zero.
BLOCKS = {"sum": "blocks", "group": 8, "type": "bf16"}
ALIGNED = {"sum": "aligned", "group": 8, "type": "bf16", "bits": 3}
TRIALS = [
    ("join", ["fused", "rounded", "stepwise", "pairwise", "halves"], BLOCKS),
    ("join", ["fused", "rounded", "apart", "fused-uncut"], ALIGNED | {"bits": 8}),
    (
        "align_to",
        ["exponents", "normalised-exponents", "exponents-of-zeros-too", "leading-bit", "scales"],
        ALIGNED,
    ),
    ("nan_result", ["nan", "zero", "infinity"], BLOCKS),
]


def rows_of(seed):
    """Return eight rows of 64 codes, and their scale bytes.

    They hold ordinary numbers, tiny ones, or mostly zeros. The last row has a NaN scale.
    """
    draw = random.Random(seed)
    choices = [range(0x30, 0x50), range(4), [0, 0, 0, 1, 3, 0x77], range(0x18)] * 2
    codes = [[draw.choice(some) | draw.choice([0, 0x80]) for _ in range(64)] for some in choices]
    return codes, [[draw.randrange(125, 130) for _ in range(2)] for _ in codes[1:]] + [[127, 255]]


def exponent_for(align_to, x, y, scale):
    """Return what alignment takes a product's exponent to be, or None if the product does not count."""
    if not (x and y) and align_to != "exponents-of-zeros-too":
        return None
    if align_to == "leading-bit":
        return exponent_of(x * y * scale)
    if align_to == "scales":
        return exponent_of(scale)
    if align_to == "normalised-exponents":
        return exponent_of(x) + exponent_of(y) + exponent_of(scale)
    lowest = power(LOWEST_ELEMENT_EXPONENT)
    return exponent_of(max(abs(x), lowest)) + exponent_of(max(abs(y), lowest)) + exponent_of(scale)


def next_total(choices, total, factors):
    """Return the total after one group has joined it. Each product is given as its three factors."""

    def rounded(x):
        return Fraction(narrowed(x or 0.0, choices["type"]))

    def tree(terms):
        half = len(terms) // 2
        return rounded(tree(terms[:half]) + tree(terms[half:]) if half else terms[0])

    join, terms = choices.get("join", "fused"), [x * y * scale for x, y, scale in factors]
    if choices["sum"] == "aligned":
        exponents = [exponent_for(choices.get("align_to", "exponents"), *each) for each in factors]
        if total and join in ("fused", "fused-uncut"):
            exponents.append(exponent_of(total))
        place = power(max((each for each in exponents if each is not None), default=0) - choices["bits"])
        terms = [whole(term / place, "toward-zero") * place for term in terms]
        if join == "fused":
            total = whole(total / place, "toward-zero") * place
    if join == "rounded":
        terms = [rounded(sum(terms))]
    elif join == "stepwise":
        terms = [reduce(lambda so_far, term: rounded(so_far + term), map(rounded, terms))]
    elif join == "pairwise":
        terms = [tree(terms)]
    elif join == "halves":
        terms = [tree([terms[lane] for lane in (0, 4, 2, 6, 1, 5, 3, 7)])]
    return rounded(total + sum(terms))


def dot_product(choices, a, a_scales, b, b_scales):
    if 255 in a_scales + b_scales:
        return {"nan": math.nan, "zero": 0.0, "infinity": math.inf}[choices.get("nan_result", "nan")]
    x, y = ([Fraction(number_of("f8E5M2", code)) for code in row] for row in (a, b))
    factors = [(x[n], y[n], power(a_scales[n // 32] + b_scales[n // 32] - 254)) for n in range(len(a))]
    total = Fraction(0)
    for start in range(0, len(a), choices["group"]):
        total = next_total(choices, total, factors[start : start + choices["group"]])
    return float(total)


def by_design(choices, a, b):
    product = dot_products()["dot-mxf8E5M2-mxf8E5M2-to-f32"]
    operands = (Tensor(MX[F8E5M2], np.uint8([codes]), np.uint8([scales])) for codes, scales in (a, b))
    unit = accumulators_of(Design(accumulator=choices)).of(product)
    return all_results(unit, product, DotOperands(*operands))


@pytest.mark.parametrize(("key", "values", "beside"), TRIALS, ids=[key for key, _, _ in TRIALS])
def test_each_value_gives_the_oracles_sums_and_no_other_value_does(key, values, beside):
    a, b, outcomes = rows_of(0), rows_of(1), set()
    for value in values:
        choices = beside | {key: value}
        wanted = [dot_product(choices, *x, *y) for x in zip(*a, strict=True) for y in zip(*b, strict=True)]
        assert str(by_design(choices, a, b).tolist()) == str(wanted), choices  # As text, -0 is not 0.
        outcomes.add(str(wanted))
    assert len(outcomes) == len(values), "the inputs do not tell the values apart"


@pytest.mark.parametrize("key", sorted({key for key, _, _ in TRIALS}))
def test_the_trials_have_every_value_of_their_keys(key):
    tried = {value for each, values, _ in TRIALS if each == key for value in values}
    assert tried == set(KEYS[key].words)
