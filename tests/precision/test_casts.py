"""The tolerances at their edges. Each verdict is worked out from the specification's pseudocode."""

import math

import numpy as np
import pytest

from tools.fault_coverage import suite_trials
from tosa_mx.designs.conversions import CastKind, conversions
from tosa_mx.formats import F4E2M1FN, F8E8M0FNU, F32, MX, BlockFormat
from tosa_mx.numerics.rounding import encode
from tosa_mx.numerics.tensor import Tensor
from tosa_mx.precision import cast_violations
from tosa_mx.precision.casts import cast_allowance

NAN, INF = math.nan, math.inf


def tensor(format, value, lanes):
    """`value` in every lane; a pair is a value and its scale byte."""
    value, *scale = value if isinstance(value, tuple) else (value,)
    return Tensor(
        MX[format] if scale else format,
        encode(np.full(lanes, value), format),
        np.array(scale, np.uint8) if scale else None,
    )


@pytest.mark.parametrize(
    ("name", "given", "actual", "conforms"),
    [
        ("f32-to-mxf4E2M1FN", 7.0, (6.0, 127), True),  # the OCP rule
        ("f32-to-mxf4E2M1FN", 4.0, (2.0, 128), True),
        ("f32-to-mxf4E2M1FN", 4.0, (1.0, 129), False),  # the right value, two steps away
        ("f32-to-mxf4E2M1FN", 1000.0, (6.0, 0), False),  # the letter allows this
        ("f32-to-mxf4E2M1FN", 4.0, (2.0, 127), True),  # one ulp, of 2
        ("f32-to-mxf4E2M1FN", 4.0, (1.5, 127), False),
        ("f32-to-mxf4E2M1FN", 4.0, (-4.0, 127), False),
        ("f32-to-mxf4E2M1FN", -0.0, (0.0, 0), True),
        ("f32-to-mxf4E2M1FN", 0.0, (0.5, 0), False),
        ("f32-to-mxf4E2M1FN", 0.0, (0.0, 127), False),
        ("f32-to-mxf8E4M3FN", 256.0, (320.0, 127), True),  # two ulps
        ("f32-to-mxf8E4M3FN", 256.0, (352.0, 127), False),
        ("f32-to-mxf8E4M3FN", 448.0, (NAN, 127), True),  # within the bound lies overflow
        ("f32-to-mxf8E4M3FN", NAN, (0.0, 255), True),
        ("f32-to-mxf8E4M3FN", INF, (1.0, 3), True),
        ("f32-to-mxint8", 0.0, (1 / 64, 0), True),
        ("f32-to-mxint8", 3e38, (1.0, 255), False),
        ("mxf8E5M2-to-f16", (1.0, 127), 1 + 2**-10, False),  # half an ulp is allowed, not one
        ("mxf8E5M2-to-f16", (1.0, 127), 1 - 2**-11, True),
        ("mxf4E2M1FN-to-bf16", (1.5, 127), 1.5 + 2**-7, False),
        ("mxint8-to-f8E4M3FN", (17 / 16, 127), 1.125, True),  # a tie may go either way
        ("mxint8-to-f8E4M3FN", (71 / 64, 127), 1.0, False),  # truncation
        ("mxf4E2M1FN-to-f16", (1.0, 114), 2.0**-14, False),  # the floor is one subnormal step
        ("mxf4E2M1FN-to-f16", (1.0, 107), 2.0**-20 + 2.0**-24, True),
        ("mxf4E2M1FN-to-f16", (1.0, 107), 2.0**-20 + 2.0**-23, False),
        ("mxf4E2M1FN-to-f8E4M3FN", (1.0, 121), 0.0, False),
        ("mxf8E5M2-to-f16", (1.0, 112), 0.0, True),
        ("mxf8E5M2-to-f16", (1.0, 143), 65504.0, True),
        ("mxf8E5M2-to-f16", (1.0, 144), 65504.0, False),
        ("mxf8E5M2-to-f16", (1.0, 255), INF, False),
        ("mxf8E5M2-to-f32", (57344.0, 0), 0.0, False),
        ("f32-to-f16", 1 + 0.9 * 2**-10, 1.0, True),  # toward zero
        ("f32-to-f16", 1 + 0.4 * 2**-10, 1 + 2**-10, False),
        ("f32-to-f16", 2.0**-20, 0.0, True),
        ("f32-to-f16", -(2.0**-30), 0.0, False),  # the sign of zero
        ("f16-to-f32", 2.0**-20, 0.0, True),  # a flushed input
        ("f32-to-f8E5M2", 2.0**-15, 0.0, False),
        ("f32-to-f8E4M3FN", 1000.0, 448.0, False),
        ("f32-to-f8E4M3FN", 479.0, 448.0, True),  # toward zero
        ("f32-to-f8E4M3FN", 480.0, 448.0, False),  # which here gives 480, an overflow
        ("f32-to-f8E4M3FN", 480.0, NAN, True),
        ("f32-to-f8E5M2", 65535.0, 57344.0, True),
        ("f32-to-f8E5M2", 65536.0, 57344.0, False),
        ("f32-to-f8E5M2", -73728.0, -57344.0, False),
        ("f32-to-f8E5M2", -65536.0, -INF, True),
        ("f32-to-f16", 65535.0, 65504.0, True),
        ("f32-to-f16", 65536.0, 65504.0, False),
        ("f32-to-f16", 65568.0, 65504.0, False),
        ("i32-to-f16", 2049, 2050.0, True),  # half an ulp, either way
        ("i32-to-bf16", 16842753, 16777216.0, False),
        ("f32-to-i8", 2.5, 3, False),
    ],
)
def test_tolerance(name, given, actual, conforms):
    conversion = conversions()[name]
    operand = tensor(conversion.source, given, conversion.lanes)
    result = tensor(conversion.result, actual, conversion.lanes)
    assert cast_violations(operand, result).any() != conforms


@pytest.mark.parametrize(
    ("name", "given", "actual", "is_free"),
    [
        ("f32-to-i8", NAN, 5, True),
        ("f32-to-i8", 5.0, 5, False),
        ("f32-to-mxf4E2M1FN", INF, (1.0, 3), True),
        ("f32-to-mxf4E2M1FN", 4.0, (4.0, 127), False),
        ("mxf8E5M2-to-f8E4M3FN", (2.0**-16, 147), 0.0, True),  # 16, with a bound of 1,024
        ("mxf8E5M2-to-f8E4M3FN", (1.0, 255), NAN, False),
    ],
)
def test_an_element_that_its_bound_cannot_vouch_for_is_marked(name, given, actual, is_free):
    conversion = conversions()[name]
    operand = tensor(conversion.source, given, conversion.lanes)
    allowance = cast_allowance(operand, tensor(conversion.result, actual, conversion.lanes), False)
    assert not allowance.violations.any()
    assert (allowance.inaccuracy is not None or np.isposinf(allowance.above).all()) == is_free


def test_inputs_are_flushed_all_or_none():
    conversion = conversions()["f16-to-f32"]
    operand = tensor(conversion.source, 2.0**-20, 2)
    half_flushed = Tensor(conversion.result, np.array([0, 2.0**-20], np.float32))
    assert cast_violations(operand, half_flushed).any()


def test_a_wrong_scale_marks_its_own_block_of_any_size():
    fours = encode(np.full(32, 4.0), F4E2M1FN)
    actual = Tensor(BlockFormat(F4E2M1FN, F8E8M0FNU, 16), fours, np.array([127, 129], np.uint8))
    assert cast_violations(tensor(F32, 4.0, 32), actual).tolist() == [False] * 16 + [True] * 16


@pytest.mark.slow
def test_every_expected_value_conforms():
    for conversion in conversions().values():
        if conversion.kind is not CastKind.NVVM:
            for given, right in suite_trials(conversion):
                assert not cast_violations(given, right, input_unsigned=conversion.unsigned).any()
