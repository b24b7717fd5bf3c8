"""The stimulus goes to the design's own edges. Those are worked out here with `support.oracle`."""

from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from support import oracle
from support.designs import DTYPES, encoding, failing_cases
from support.field_converters import Encoder, magnitudes
from tosa_mx import Design
from tosa_mx.designs import choices_of
from tosa_mx.designs.conversions import conversions
from tosa_mx.vectors.stimulus import stimuli

FP4 = "f4E2M1FN"


def operands(design, source, value_type, only=None):
    """By case, as rows of float64."""
    conversion = conversions()[encoding(source, value_type)]
    made = {
        each.name: each.operand(conversion, 0)
        for each in stimuli(conversion, choices_of(design, conversion))
        if only in (None, each.name)
    }
    with np.errstate(invalid="ignore"):
        return {
            name: x.data.view(DTYPES[source]).astype(np.float64).reshape(-1, 32) for name, x in made.items()
        }


def maxima(blocks):
    return blocks[np.arange(len(blocks)), np.abs(blocks).argmax(axis=1)]


def last_before_the_step(value_type, rule, source):
    """The largest input of [1, 2) with the same scale as 1."""
    scale = cache(lambda step: oracle.scale_of(value_type, 1 + Fraction(step, count), rule))
    count = 1 << oracle.FLOATS[source].fraction_bits
    low, high = 0, count
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if scale(middle) == scale(0) else (low, middle)
    return 1 + low / count, 1 + high / count


@pytest.mark.parametrize("rule", oracle.RULES)
@pytest.mark.parametrize("value_type", oracle.VALUE_TYPES)
def test_both_sides_of_every_step_are_maxima(value_type, rule):
    for source, exponents in (("f32", (-110, 127)), ("bf16", (-110, 127)), ("f16", (-14, 15))):
        sides = np.outer(last_before_the_step(value_type, rule, source), 2.0 ** np.arange(*exponents))
        found = maxima(operands(Design(scale_rule=rule), source, value_type, "thresholds")["thresholds"])
        assert np.isin(sides, found).all() and np.isin(-sides, found).all()


@pytest.mark.parametrize("rule", oracle.RULES)
@pytest.mark.parametrize("value_type", oracle.VALUE_TYPES)
def test_a_maximum_sent_to_the_wrong_side_of_the_step_is_caught(value_type, rule):
    def failing(step):
        encoder = Encoder(step_at=step) if step <= 2 else Encoder(step_at=step - 1, scale_offset=-1)
        return list(failing_cases(Design(scale_rule=rule), encoder, "f32", value_type, only=["lanes"]))

    before, at = last_before_the_step(value_type, rule, "f32")
    assert (failing(before), failing(at), failing(at + 2.0**-23)) == (["lanes"], [], ["lanes"])


@pytest.mark.parametrize("step", [1.0000001, 1.2345678, 1.6, 1.9999999])
def test_three_rounds_close_in_on_a_step(step):
    step, design = float(np.float32(step)), Design()
    for _ in range(3):
        found = np.abs(np.concatenate([maxima(x) for x in operands(design, "f32", FP4).values()]))
        significands = 2 * np.frexp(found[np.isfinite(found) & (found > 1e-30)])[0]
        low, high = significands[significands < step].max(), significands[significands >= step].min()
        design = Design(scale_rule=float(high), scale_rule_bracket=[float(low), float(high)])
    assert (low, high) == (step - 2.0**-23, step)


@pytest.mark.parametrize(
    ("design", "nearly"),
    [
        (Design(lowest_scale=94), Encoder(lowest_scale=93)),
        (Design(highest_scale=200), Encoder(highest_scale=201)),
        (Design(scale_rule=1.3), Encoder(step_at=1.3000002)),
        (Design(scale_rule="floor", log2_type="f32"), Encoder(rule="floor")),
        (Design(tie_window=1e-4), Encoder(tie_window=1.001e-4)),
        (Design(rounding="away-from-zero", sticky_bits=21), Encoder(rounding="away")),
        (Design(largest_element=4), Encoder()),
    ],
    ids=lambda value: "" if isinstance(value, Encoder) else "+".join(value.as_dict()),
)
def test_a_near_miss_of_a_parameter_is_caught(design, nearly):
    assert any(failing_cases(design, nearly, "f32", FP4))


@pytest.mark.parametrize("value_type", oracle.VALUE_TYPES)
def test_a_directed_rounding_meets_every_level_in_every_lane(value_type):
    blocks = operands(Design(rounding="toward-zero"), "f32", value_type, "levels")["levels"]
    levels = magnitudes(value_type)[1:-1].astype(np.float32)
    wanted = np.concatenate([np.nextafter(levels, 0), levels, np.nextafter(levels, np.inf)])
    assert all(np.isin(wanted, lane).all() and np.isin(-wanted, lane).all() for lane in blocks.T)


@pytest.mark.parametrize("offset", [-255, -20, 20, 255])
def test_no_case_is_empty_under_an_offset_that_leaves_no_element(offset):
    design = Design(scale_offset=offset, rounding="downward", tie_window=0.1)
    assert all(len(blocks) for blocks in operands(design, "f32", FP4).values())
