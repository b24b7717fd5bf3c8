"""The lowered casts give the bits of the casts that they replace."""

from itertools import product

import numpy as np
import pytest

import tosa_mx
from support import oracle
from support.lowering import (
    FORMATS,
    PLAIN_TYPES,
    RULES,
    STRICT_1_0,
    bits_of,
    chains_of_casts,
    in_arm,
    in_iree,
    in_run,
    numbers_in,
    vector_blocks,
    without_nan_signs,
)
from support.models import tosa_opt_errors
from tosa_mx.text import write_text

EXPONENTS = [-130, -128, -127, -126, -125, -119, -112, -1, 0, 1, 2, 8, 15, 16, 126, 127]


def assert_same_floats(found, expected, name):
    np.testing.assert_array_equal(without_nan_signs(found, name), without_nan_signs(expected, name))


@pytest.mark.parametrize(("name", "rule"), list(product(FORMATS, RULES)))
def test_a_cast_to_blocks_gives_the_oracles_bits(name, rule):
    source, mx = PLAIN_TYPES[(FORMATS.index(name) + RULES.index(rule)) % 5], f"mx:{name}"
    data = without_nan_signs(vector_blocks(source, f"mx:{name}", count=8)[0], source)
    model = chains_of_casts([(data.shape, source, mx), (data.shape, source, mx, "f32")])
    codes, scales, numbers = in_run(tosa_mx.lower(model, scale_rule=rule), [data, data])
    expected = oracle.to_blocks(source, data, name, rule)
    np.testing.assert_array_equal(codes, expected[0])
    np.testing.assert_array_equal(scales, expected[1])
    assert_same_floats(numbers, oracle.from_blocks(name, *expected, "f32"), "f32")


@pytest.mark.parametrize("name", FORMATS)
def test_the_scale_steps_exactly_where_each_rule_says(name):
    """Each f32 near a limit is the maximum of a block, in many binades, and so are zero and infinity."""
    significands = [1, 1.5, 1.625, 1.75, 1.8125, 1.875, 1.9375, 127 / 64, 255 / 128]
    limits = np.ldexp(np.array(significands)[:, None], EXPONENTS).astype(np.float32).view(np.int32)
    maxima = np.append(limits[..., None] + [-1, 0, 1], [0, 1, 0x7F7FFFFF, 0x7F800000, 0x7FC00000])
    data = np.zeros((len(maxima), 32), np.float32)
    data[:, 5] = maxima.astype(np.int32).view(np.float32)
    model = chains_of_casts([(data.shape, "f32", f"mx:{name}")])
    for rule in RULES:
        lowered = tosa_mx.lower(model, scale_rule=rule)
        scales = in_run(lowered, [data])[1]
        np.testing.assert_array_equal(
            scales, bits_of(tosa_mx.to_block_scaled(data, name, scale_rule=rule).scales)
        )


@pytest.mark.parametrize("name", FORMATS)
def test_a_cast_from_blocks_gives_the_oracles_bits(name):
    operands = [vector_blocks(f"mx:{name}", to, count=8) for to in PLAIN_TYPES]
    for _, scales in operands:
        scales[:4, 0] = 0, 1, 254, 255
    model = chains_of_casts([((8, 32), f"mx:{name}", to) for to in PLAIN_TYPES])
    results = in_run(tosa_mx.lower(model), [plane for planes in operands for plane in planes])
    for to, planes, result in zip(PLAIN_TYPES, operands, results, strict=True):
        assert_same_floats(result, oracle.from_blocks(name, *planes, to), to)


@pytest.mark.parametrize("name", FORMATS)
def test_a_cast_takes_at_most_150_operators_of_tosa_1_0(name):
    for chain in (("bf16", f"mx:{name}"), (f"mx:{name}", "f8E5M2")):
        lowered = tosa_mx.lower(chains_of_casts([((2, 64), *chain)]))
        assert tosa_mx.check(lowered, tosa_mx.Target(spec_version="1.0")).ok
        assert sum("const" not in each.name for each in lowered.functions[0].body.operations) <= 150


def has_subnormals(numbers):
    return ((numbers != 0) & (np.abs(numbers) < 2.0**-126)).any(axis=1)


def assert_matches_run(device, chains, planes, rule="tosa"):
    """Check a device's results for the lowered casts against `run`'s results for the original ones."""
    model = chains_of_casts(chains)
    expected = in_run(model, planes, scale_rule=rule)
    names = [each for *_, to in chains for each in (["codes", "scales"] if to.startswith("mx:") else [to])]
    results = device(tosa_mx.lower(model, scale_rule=rule), planes)
    for name, found, wanted in zip(names, results, expected, strict=True):
        if name in PLAIN_TYPES:
            assert_same_floats(found, wanted, name)
        else:
            np.testing.assert_array_equal(found, wanted)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rule"), list(zip(FORMATS, RULES, strict=True)))
@pytest.mark.parametrize(("device", "count"), [(in_run, None), (in_arm, 400)])
def test_the_vectors(device, count, name, rule):
    mx, chains, planes = f"mx:{name}", [], []
    for plain in PLAIN_TYPES:
        data = without_nan_signs(vector_blocks(plain, mx, rule, count)[0], plain)
        codes, scales = vector_blocks(mx, plain, count=count)
        chains += [(data.shape, plain, mx), (codes.shape, mx, plain)]
        planes += [data, codes, scales]
    assert_matches_run(device, chains, planes, rule)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rule"), list(zip(FORMATS, reversed(RULES), strict=True)))
def test_the_vectors_without_subnormals_in_iree(name, rule):
    mx = f"mx:{name}"
    data = without_nan_signs(vector_blocks("f32", mx, rule)[0], "f32")
    data = data[~has_subnormals(numbers_in(data, "f32"))]
    chains, planes = [(data.shape, "f32", mx)], [data]
    for plain in PLAIN_TYPES:
        codes, scales = vector_blocks(mx, plain)
        (decoded,) = in_run(chains_of_casts([(codes.shape, mx, "f32")]), [codes, scales])
        is_normal = ~has_subnormals(numbers_in(decoded, "f32"))
        chains.append((codes[is_normal].shape, mx, plain))
        planes += [codes[is_normal], scales[is_normal]]
    assert_matches_run(in_iree, chains, planes, rule)


@pytest.mark.slow
def test_strict_tosa_opt_accepts_every_cast_at_version_1_0():
    models = [
        chains_of_casts([((2, 64), plain, f"mx:{name}"), ((2, 64), f"mx:{name}", plain)])
        for name, plain in product(FORMATS, PLAIN_TYPES)
    ]
    assert tosa_opt_errors([write_text(tosa_mx.lower(each)) for each in models], *STRICT_1_0) == []
    assert tosa_opt_errors([write_text(models[0])], *STRICT_1_0)
