"""Holds a design against a converter of `real_converters` or `field_converters`."""

import ml_dtypes
import numpy as np

import tosa_mx
from support.field_converters import floor_log2, magnitudes
from tosa_mx.designs import choices_of
from tosa_mx.designs.codes import codes_of, tensor_of
from tosa_mx.designs.conversions import conversions
from tosa_mx.designs.converter import convert, deviations
from tosa_mx.vectors.stimulus import stimuli

DTYPES = {"f32": np.float32, "bf16": ml_dtypes.bfloat16, "f16": np.float16}


def encoding(source, value_type):
    return f"{source}-to-mx{value_type.removeprefix('mx')}"


def decoding(value_type, result):
    return f"mx{value_type.removeprefix('mx')}-to-{result}"


def as_encoder(encoder, value_type):
    return lambda x: encoder(x, value_type)


def as_decoder(decoder, result):
    return lambda mx: decoder(mx.values, mx.scales, mx.value_type, DTYPES[result])


def failing_cases(design, encoder, source, value_type, only=None):
    """As `verify` judges them, without the time that a diagnosis takes."""
    conversion = conversions()[encoding(source, value_type)]
    choices = choices_of(design, conversion)
    for stimulus in stimuli(conversion, choices):
        if stimulus.name in (only or [stimulus.name]):
            operand = stimulus.operand(conversion, 0)
            codes, scales = encoder(codes_of(operand).view(DTYPES[source]), value_type)
            expected, actual = (
                convert(choices, conversion, operand),
                tensor_of(codes, conversion.result, scales),
            )
            if deviations(choices, conversion, operand, expected, actual).any():
                yield stimulus.name


def unseen_blocks(source, seed, count=4096):
    """Finite blocks from no suite: of every size, with few bits set or nearly all, so that ties are many."""
    draw = np.random.default_rng(seed)
    info, shape = ml_dtypes.finfo(DTYPES[source]), (count, 32)
    coarse = draw.integers(0, 128, shape) >> draw.integers(0, 8, shape) << draw.integers(0, 7, shape) & 127
    nudges = draw.choice([-1, 0, 0, 1], shape) * draw.random(shape) * 2.0 ** -draw.integers(0, 24, shape)
    tops = draw.integers(info.minexp - info.nmant, info.maxexp, (count, 1))
    sizes = (1 + coarse / 128 + nudges / 128) * 2.0 ** (tops - draw.geometric(0.25, shape) + 1)
    signed = np.minimum(sizes, float(info.max)) * (draw.random(shape) > 0.05) * draw.choice([-1, 1], shape)
    return signed.astype(np.float32).astype(DTYPES[source])


def blocks_that_differ(design, encoder, x, value_type):
    """By their raw bytes, with nothing left open."""
    codes, scales = encoder(x, value_type)
    ours = design.to_block_scaled(x, value_type)
    return np.flatnonzero((codes != ours.values).any(axis=1) | (scales != ours.scales)[:, 0]).tolist()


def design_of(encoder, value_type):
    """A `field_converters.Encoder`, as its author would declare it after reading docs/designs.md."""
    grid = magnitudes(value_type)
    emax = int(floor_log2(grid[-1]))
    rules = {
        "floor-without-emax": {"scale_rule": "floor", "scale_offset": emax},
        "floor-of-ratio": {"scale_rule": "rceil", "on_threshold": "steps", "scale_offset": -1},
    }
    choices = {"scale_offset": 0} | rules.get(encoder.rule, {"scale_rule": encoder.rule})
    if encoder.step_at is not None:
        choices["scale_rule"] = encoder.step_at
    if encoder.f32_log2:
        choices |= {"scale_rule": "floor", "log2_type": "f32"}
    choices["scale_offset"] += encoder.scale_offset + encoder.ieee_top_exponent
    if encoder.ieee_top_exponent:
        grid = grid[grid < 2.0**emax]
    if encoder.codes_unused or encoder.ieee_top_exponent:
        choices["largest_element"] = float(grid[-1 - encoder.codes_unused])
    if encoder.zero_block_scale is not None:
        choices["zero_block_scale"] = (encoder.zero_block_scale + encoder.stored_offset) % 256
    highest = (encoder.highest_scale + encoder.stored_offset) % 256
    roundings = {"ties-up": "ties-upward", "away": "away-from-zero", "down": "downward"}
    return tosa_mx.Design(
        **choices,
        bias_error=encoder.stored_offset,
        bias_error_wraps=bool(encoder.stored_offset),
        lowest_scale=encoder.lowest_scale,
        highest_scale=encoder.highest_scale,
        below_lowest="wraps" if encoder.tiny_scales_wrap else "clamped",
        infinity_scale=highest if encoder.infinity_saturates else 255,
        nan="zero" if encoder.ignores_nan else "nan",
        subnormal_inputs="flushed" if encoder.flushes_inputs else "kept",
        rounding=roundings.get(encoder.rounding, encoder.rounding),
        tie_window=encoder.tie_window,
        half_added_in="f32" if encoder.adds_half_in_f32 else "exact",
        subnormal_results="flushed" if encoder.flushes_elements else "kept",
        negative_zero="kept" if encoder.negative_zero else "lost",
        integer_range="symmetric" if encoder.symmetric else "full",
    )
