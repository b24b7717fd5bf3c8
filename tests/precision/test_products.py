"""REDUCE_PRODUCT. The results that must pass come from multiplying in numpy's own f16 and f32."""

from functools import reduce

import numpy as np
import pytest

from tosa_mx.formats import F16, F32
from tosa_mx.precision.products import product_allowance

INF, NAN = np.inf, np.nan


def judged(factors, results, format=F16):
    with np.errstate(all="ignore"):
        return product_allowance(np.float64(factors), 1, np.float64(results).reshape(-1, 1), format)


@pytest.mark.parametrize(
    ("factors", "allowed"),
    [
        ([512, 512, 2**-10], [256, INF]),
        ([-512, 512, 2**-10], [-256, -INF]),
        ([2**-10, 2**-10, 2**14, 2**14], [256, 0, INF, NAN]),
        ([2**-13, 2**-13, 2**13, 2**13], [1, 0, INF, NAN]),
        ([2**-10, 2**-5, 2**15], [1, 0]),
        ([2**-7, 2**-7, 2**14], [1]),  # the smallest partial product is just normal
        ([16, 16, 1], [256]),
        ([0, 512, 512], [0, NAN]),
        ([0, 2, 3], [0]),
        ([INF, 2, -3], [-INF]),
        ([INF, 2**-10, 2**-10], [INF, NAN]),
        ([INF, 0, 1], [NAN]),
        ([NAN, 512, 512, 2**-10, 2**-10], [NAN]),
    ],
)
def test_only_what_some_order_gives_is_allowed(factors, allowed):
    results = np.array([0, 1, -1, 1.25, 5, 128, 256, -256, 300, 65504, INF, -INF, NAN])
    violations = judged([factors] * len(results), results).violations.ravel()
    np.testing.assert_array_equal(np.sort(results[~violations]), np.sort(allowed))


@pytest.mark.parametrize("flushes", [False, True])
@pytest.mark.parametrize(("dtype", "format", "spread"), [(np.float16, F16, 14), (np.float32, F32, 126)])
@pytest.mark.parametrize("count", [2, 3, 5, 9, 40])
def test_every_order_conforms(count, dtype, format, spread, flushes):
    rng = np.random.default_rng(count)
    exponents = rng.uniform(-1, 1, (5000, count)) * rng.uniform(0, spread, (5000, 1))
    factors = (np.exp2(exponents) * rng.choice([-1, 1], exponents.shape)).astype(dtype)
    partials = list(factors.T)
    while len(partials) > 1:
        first, second = (partials.pop(rng.integers(len(partials))) for _ in range(2))
        with np.errstate(all="ignore"):
            partial = first * second
        partials.append(np.where(flushes & (abs(partial) < np.finfo(dtype).tiny), 0, partial))
    assert not judged(factors, partials[0], format).violations.any()


@pytest.mark.parametrize("count", [3, 6, 20])
def test_the_order_that_loses_most_conforms(count):
    """The smallest factors come first, so the product stays subnormal for as long as it can."""
    rng = np.random.default_rng(count)
    factors = np.sort(np.exp2(rng.uniform(-60, 60, (20000, count)).clip(-14 * count, 15 * count) / count))
    factors = factors.astype(np.float16)
    with np.errstate(all="ignore"):
        assert not judged(factors, reduce(np.multiply, factors.T)).violations.any()


def test_a_subnormal_partial_product_may_lose_its_low_bits_but_no_more():
    factors = np.float16([1.3 * 2**-11, 1.3 * 2**-11, 2**15])
    in_sequence = factors[0] * factors[1] * factors[2]  # 6.76 steps round to 7, which is 3.6% high
    allowance = judged([factors] * 3, [in_sequence, in_sequence * 1.25, -in_sequence])
    assert allowance.violations.ravel().tolist() == [False, True, True]


def test_a_partial_product_beyond_float64_does_not_free_the_result():
    allowance = judged([[2.0**120] * 10 + [2.0**-120] * 10] * 2, [1, 7], F32)
    assert allowance.violations.ravel().tolist() == [False, True]


def test_a_far_result_that_the_range_cannot_exclude_is_not_judged():
    allowance = judged([[0.75] * 96 + [1.5] * 68] * 2, [0.955, 3])
    assert not allowance.violations.any()
    assert allowance.inaccuracy.elements.ravel().tolist() == [False, True]
