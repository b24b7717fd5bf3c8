"""Operands for casts from block-scaled."""

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, LANES, Conversion, every_value, tensor_of
from tosa_mx.formats import F32, FloatFormat
from tosa_mx.numerics import NAN_SCALE, Array, Tensor, cast, exponent_of, power_of_two, spacing
from tosa_mx.vectors.stimulus.draws import Draws
from tosa_mx.vectors.stimulus.lanes import in_every_lane, rolled, rows_of
from tosa_mx.vectors.stimulus.magnitudes import nearest_codes
from tosa_mx.vectors.stimulus.recipe import BLOCK_SHAPES, Stimulus


def decoding_stimuli(conversion: Conversion) -> list[Stimulus]:
    value, result = conversion.source, conversion.result
    assert isinstance(result, FloatFormat)
    codes = np.arange(1 << value.bits)
    sizes = np.nan_to_num(np.abs(every_value(value)), nan=value.largest, posinf=value.largest)
    # Codes of similar size share a block, so that one scale keeps the whole block in the result's range.
    by_size = rows_of(np.argsort(sizes, kind="stable"))
    in_range = np.arange(max(result.min_exponent, -100), min(result.max_exponent, 100))

    def scale_bytes(exponents: Array) -> Array:
        return (exponents + E8M0.bias).clip(0, E8M0.largest_code)

    def every_code(draws: Draws) -> Tensor:
        scales = np.repeat(np.arange(NAN_SCALE + 1), len(by_size))
        blocks = np.tile(rows_of(codes), (NAN_SCALE + 1, 1))
        order = draws.shuffled(np.arange(len(scales)))  # so that neighbouring blocks differ
        return tensor_of(rolled(blocks, scales)[order], value, scales[order])

    def lanes(draws: Draws) -> Tensor:
        maxima = sizes[by_size].max(axis=1)
        half_the_smallest = result.min_exponent - result.fraction_bits - 1
        exponents = [
            4 - exponent_of(maxima),  # comfortably in range
            half_the_smallest - exponent_of(spacing(maxima * 0.99, value)),  # ties among the subnormals
            half_the_smallest - exponent_of(maxima),  # all bits but the first are sticky
            result.max_exponent + 1 - exponent_of(maxima),  # partly past the largest value
        ]
        # A set removes the repeats that arise where the scale is clamped.
        pairs = {(row, byte) for each in exponents for row, byte in enumerate(scale_bytes(each).tolist())}
        # Scale the smallest codes across the subnormal results, to toggle every output bit in each lane.
        depths = half_the_smallest + np.arange(1, result.fraction_bits + 1, 3) - exponent_of(sizes[1])
        pairs |= {(0, byte) for byte in scale_bytes(depths).tolist()}
        rows, scales = np.array(sorted(pairs)).T
        return tensor_of(in_every_lane(by_size[rows]), value, np.repeat(scales, LANE_COUNT))

    def special_scales(draws: Draws) -> Tensor:
        special = np.repeat([0, 1, E8M0.largest_code, NAN_SCALE], len(by_size) + 2)
        blocks = np.tile(np.concatenate([by_size, [LANES * 0, LANES * 0 + len(codes) // 2]]), (4, 1))
        ordinary = _quantised(conversion, draws.gaussian(blocks.shape))
        assert ordinary.scales is not None
        interleaved = np.stack([blocks, ordinary.data], axis=1)
        return tensor_of(interleaved, value, np.column_stack([special, ordinary.scales]))

    def gaussian(draws: Draws) -> Tensor:
        return _quantised(conversion, draws.gaussian((64, LANE_COUNT)))

    def heavy_tailed(draws: Draws, count: int = 80) -> Tensor:
        block_sizes = power_of_two(draws.choice(in_range, (count, 1)) - 4)
        return _quantised(conversion, draws.heavy_tailed((count, LANE_COUNT)) * block_sizes)

    def constant(draws: Draws) -> Tensor:
        return heavy_tailed(draws, 6)

    shapes = BLOCK_SHAPES
    stimuli = [
        Stimulus("every-code", "every code under every scale byte", every_code, shapes[4]),
        Stimulus("lanes", "every code in each lane: in range, subnormal and overflowing", lanes, shapes[1]),
        Stimulus(
            "scales", "scale bytes 0, 1, 254 and 255, between ordinary blocks", special_scales, shapes[2]
        ),
    ]
    if not conversion.deprecated:
        stimuli += [Stimulus("gaussian", "Gaussian data", gaussian, shapes[6], seeded=True)]
    purpose = "heavy-tailed data, of a new size in each block"
    stimuli += [Stimulus("heavy-tailed", purpose, heavy_tailed, shapes[5], seeded=True)]
    purpose = "an operand that is a constant"
    return [*stimuli, Stimulus("constant", purpose, constant, shapes[3], seeded=True, constant=True)]


def _quantised(conversion: Conversion, values: Array) -> Tensor:
    return cast(tensor_of(nearest_codes(values, F32), F32), conversion.element("operand"))
