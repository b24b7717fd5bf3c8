"""A design's results, against converters that share no code with it."""

import numpy as np
import pytest

import tosa_mx
from support import field_converters, real_converters
from support.designs import (
    as_decoder,
    as_encoder,
    blocks_that_differ,
    decoding,
    design_of,
    encoding,
    failing_cases,
    unseen_blocks,
)
from support.field_converters import REPORTED, Encoder, mixture
from support.oracle import VALUE_TYPES
from tosa_mx import Design
from tosa_mx.designs.conversions import conversions
from tosa_mx.designs.converter import TOSA
from tosa_mx.designs.converter.casting import modelled
from tosa_mx.vectors.stimulus import stimuli

FP4 = "f4E2M1FN"


def in_fp4(**choices):
    """With the quotient rounded to the input's type."""
    return {f"{source}-to-mxf4*": {"results_through": source, **choices} for source in ("f32", "bf16")}


WITHOUT_PRESET = {
    "gfloat-f32": Design("gfloat", log2_type="f32"),
    "microxcaling-nearest": Design("microxcaling", rounding="ties-away"),
    "triton": Design(scale_rule="floor", tie_window=5e-7, infinity_scale=255),
    "modelopt": Design(
        {
            "*-to-mxf4*": {
                "rounding": "ties-toward-zero",
                "negative_zero": "set-on-zero",
                "results_through": "f32",
            }
        },
        scale_rule="rceil",
        ratio_type="f32",
        log2_type="f32",
        log2_of="ratio",
        nan_scale="any",
        infinity_scale="any",
    ),
    "compressed-tensors": Design(
        in_fp4(negative_zero="lost-on-zero", highest_scale=252) | {"*-to-mxf8*": {"highest_scale": 246}},
        scale_rule=1.75,
        above_highest=127,
        nan_scale="any",
        infinity_scale="any",
    ),
    "quark": Design(
        {"*-to-mxf4*": {"rounding": "ties-away"}},
        scale_rule="rceil",
        ratio_type="f32",
        lowest_scale=1,
        zero_block_scale=0,
        ratio_underflow="zero-block",
        scale_meanings={0: "infinity"},
        nan_scale="any",
        infinity_scale=255,
    ),
}


def test_the_model_with_tosas_choices_is_the_ordinary_cast():
    for conversion in conversions().values():
        operand = stimuli(conversion)[0 if conversion.lanes < 32 else -2].operand(conversion, 0)
        ours, ordinary = modelled(TOSA, conversion, operand), conversion.expected(operand)
        assert np.array_equal(ours.data, ordinary.data, equal_nan=True), conversion.name
        assert np.array_equal(ours.scales, ordinary.scales), conversion.name


@pytest.mark.parametrize("name", [name for name, (each, _) in REPORTED.items() if isinstance(each, Encoder)])
def test_each_reported_converter_can_be_declared(name):
    encoder, value_types = REPORTED[name]
    for value_type in value_types:
        assert not blocks_that_differ(
            design_of(encoder, value_type), encoder, unseen_blocks("f32", 0), value_type
        )


@pytest.mark.parametrize("seed", range(12))
def test_a_mixture_of_faults_can_be_declared(seed):
    value_type, source = VALUE_TYPES[seed % 6], ("f32", "bf16")[seed // 6]
    encoder = mixture(seed, value_type)
    assert not list(failing_cases(design_of(encoder, value_type), encoder, source, value_type))


def test_a_decoder_that_adds_exponents_can_be_declared():
    decoder = as_decoder(field_converters.decode_by_adding_exponents, "bf16")
    assert tosa_mx.verify(decoder, decoding(FP4, "bf16"), Design(scale_applied="wraps"))


def test_choices_that_only_outside_libraries_make():
    """The values are those of modelopt 0.49 and compressed-tensors 0.21."""
    x = np.pad(np.float32([[6, 0, -0.0, 0.1, -0.1], [3e38, -1e38, 0, 0, 0]]), ((0, 0), (0, 27)))
    assert Design(negative_zero="set-on-zero").to_block_scaled(x, FP4).values[0, :5].tolist() == [
        7,
        8,
        8,
        0,
        8,
    ]
    overflowed = Design(highest_scale=252, above_highest=127).to_block_scaled(x, FP4)
    assert (overflowed.scales[1, 0], overflowed.values[1, :2].tolist()) == (127, [0, 8])


@pytest.mark.parametrize(
    ("choices", "allowed", "forbidden"),
    [
        ({"zero_block_scale": "any"}, {"zero_block_scale": 127}, {"zero_block_scale": 255}),
        ({"nan_scale": "any"}, {"ignores_nan": True}, {"infinity_saturates": True}),
        ({"rounding": "any"}, {"rounding": "down"}, {"codes_unused": 2}),
        ({"negative_zero": "any"}, {"negative_zero": False}, {"flushes_elements": True}),
        ({"scale_rule": "any"}, {"rule": "ceil"}, {"scale_offset": 2}),
        ({"below_lowest": "any"}, {"tiny_scales_wrap": True}, {"lowest_scale": 3}),
    ],
    ids=lambda choices: next(iter(choices)),
)
def test_any_opens_its_own_choice_and_no_other(choices, allowed, forbidden):
    def passes(faults):
        return not any(failing_cases(Design(**choices), Encoder(**faults), "f32", FP4))

    assert passes({}) and passes(allowed) and not passes(forbidden)


def test_one_value_of_an_open_key_must_give_the_whole_block():
    def with_lanes(sources):
        def encode(x):
            mx = tosa_mx.to_block_scaled(x, FP4)
            return mx.values.reshape(-1, 32)[:, sources].reshape(x.shape), mx.scales

        return tosa_mx.verify(encode, f"f32-to-mx{FP4}", Design(lane_order="any"))

    assert with_lanes(np.arange(32) ^ 1).passed
    # Each lane is right under some order here, but half of the elements are lost.
    assert not with_lanes(np.arange(32) | 1).passed


@pytest.mark.parametrize(("byte", "passes"), [(1, True), (2, False)])
def test_a_clamp_further_in_than_any_allows_is_named(byte, passes):
    encoder = Encoder(lowest_scale=byte)
    report = tosa_mx.verify(lambda x: encoder(x, FP4), f"f32-to-mx{FP4}", Design(lowest_scale="any"))
    assert report.passed == passes
    assert passes or "matches a scale that is held at byte 2 or above" in str(report)


@pytest.mark.parametrize(("value_type", "given", "held"), [(FP4, 5.5, 4), ("mxint8", 1.51, 1.5)])
def test_the_largest_element_is_rounded_down_to_a_value_of_its_type(value_type, given, held):
    design = Design(largest_element=given, scale_rule="floor")
    x = np.float32([6 if value_type == FP4 else 1.75] * 32)
    assert design.from_block_scaled(design.to_block_scaled(x, value_type))[0] == held


@pytest.mark.slow
@pytest.mark.parametrize("name", real_converters.ENCODERS)
def test_each_library_encodes_as_the_manual_says(name):
    library, design = real_converters.ENCODERS[name], WITHOUT_PRESET.get(name) or Design(name)
    for source in library.plain_types:
        for value_type in library.value_types:
            assert tosa_mx.verify(
                as_encoder(library.convert, value_type), encoding(source, value_type), design
            )
            assert not blocks_that_differ(design, library.convert, unseen_blocks(source, 1), value_type)


@pytest.mark.slow
@pytest.mark.parametrize("name", real_converters.DECODERS)
def test_a_preset_decodes_as_its_library(name):
    library, preset = real_converters.DECODERS[name], name.replace("torchao", "torchao-floor")
    for result in library.plain_types:
        for value_type in library.value_types:
            assert tosa_mx.verify(as_decoder(library.convert, result), decoding(value_type, result), preset)
