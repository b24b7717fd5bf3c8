"""Mistakes of the bench around a converter, and the results as they would be without them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, CastKind, Conversion, codes_of, count, tensor_of
from tosa_mx.designs.converter import TOSA, Choices, convert
from tosa_mx.diagnosis.casts.evidence import Evidence, gathered
from tosa_mx.diagnosis.casts.sample import Sample, StuckBits
from tosa_mx.numerics import NAN_SCALE, Array, Tensor, real_values

_DELAYS = (1, 2, 3, 4, 5, 6, 7, 8, -1, -2)
_BLOCKS_READ = 24  # of each case
_CLEARLY_BETTER = 0.3  # in the share of results that resemble the expected ones
_FEWEST_STUCK = 4  # results that should have differed
_FEWEST_RESEMBLING = 16


class Mistake(NamedTuple):
    name: str
    description: str
    mended: Callable[[Evidence], Evidence] | None = None  # None if the results say nothing of the converter


def bench_mistake(conversion: Conversion, declared: Choices, cases: Sequence[Evidence]) -> Mistake | None:
    """This needs no fit: it looks for the arrangement in which the results resemble the expected ones."""
    rows = [gathered([case], conversion.lanes) for case in cases]
    if stuck := _stuck(conversion, rows):
        return stuck
    length = _BLOCKS_READ * LANE_COUNT // conversion.lanes
    starts = [max(len(case.operand.data) - length, 0) // 2 for case in rows]
    parts = [_cut(case, slice(start, start + length)) for case, start in zip(rows, starts, strict=True)]
    to_beat, best = _resemblance(conversion, parts) + _CLEARLY_BETTER, None
    if to_beat >= 1:
        return None
    for mistake in _rearrangements(conversion, declared):
        assert mistake.mended
        if (resemblance := _resemblance(conversion, list(map(mistake.mended, parts)))) > to_beat:
            to_beat, best = resemblance, mistake
    return best


def _stuck(conversion: Conversion, cases: Sequence[Evidence]) -> Mistake | None:
    def is_stuck(part: Callable[[Tensor], Array]) -> bool:
        moving = sum(count((part(case.expected) != part(case.expected)[0]).any(axis=1)) for case in cases)
        return moving >= _FEWEST_STUCK and all(
            (part(case.actual) == part(case.actual)[0]).all() for case in cases
        )

    def scales(tensor: Tensor) -> Array:
        assert tensor.scales is not None
        return tensor.scales

    encodes = conversion.kind is CastKind.ENCODE
    elements_stick, scales_stick = is_stuck(codes_of), encodes and is_stuck(scales)
    if elements_stick and (scales_stick or not encodes):
        noun = conversion.row_noun
        return Mistake("stuck", f"a stuck output: every {noun} of a case is the same, whatever the input")
    if elements_stick:
        return Mistake(
            "stuck-elements", "stuck elements: they are the same in every block, whatever the input"
        )
    if scales_stick and any(scales(case.actual).any() for case in cases):  # byte 0 is a design's clamp
        return Mistake("stuck-scale", "a stuck scale byte: it is the same in every block, whatever the input")
    return None


def stuck_bit(
    sample: Sample, choices: Choices, lanes: Sequence[int] | slice = slice(None)
) -> tuple[Mistake, StuckBits] | None:
    """One bit that never changes in these lanes, though it does in the results of the fit, or in TOSA's."""
    outputs = sample.results(choices)[:, lanes]
    ones, zeros = (int(np.bitwise_or.reduce(codes, axis=None)) for codes in (outputs, ~outputs))
    bits = [bit for bit in range(sample.conversion.result.bits) if not ((ones & zeros) >> bit) & 1]
    wanted = [sample.predicted(each)[1][:, lanes] for each in (choices, TOSA)] if bits else []
    for bit in bits:
        level, mask = (ones >> bit) & 1, 1 << bit
        if any(count((codes >> bit) & 1 != level) >= _FEWEST_RESEMBLING for codes in wanted):
            mistake = Mistake(f"bit-{bit}-stuck-at-{level}", f"bit {bit} of every result stuck at {level}")
            return mistake, StuckBits(high=mask) if level else StuckBits(low=mask)
    return None


def _rearrangements(conversion: Conversion, declared: Choices) -> Iterator[Mistake]:
    noun = conversion.row_noun
    for delay in _DELAYS:
        size, side = abs(delay), "late" if delay > 0 else "early"
        amount = f"{'one' if size == 1 else size} {noun}{'' if size == 1 else 's'} {side}"
        yield Mistake(
            f"{side}-{size}", f"an output that is {amount}", partial(_in_time, conversion, delay, delay)
        )
        if conversion.kind is CastKind.ENCODE and size <= 2:
            description = f"a scale byte that comes {amount}, beside elements that are on time"
            yield Mistake(f"scale-{side}-{size}", description, partial(_in_time, conversion, 0, delay))
            description = f"elements that come {amount}, beside a scale byte that is on time"
            yield Mistake(f"elements-{side}-{size}", description, partial(_in_time, conversion, delay, 0))
    if conversion.lanes == LANE_COUNT:
        description = "swapped fields: the scale byte is at the low end of the word, and belongs on top"
        yield Mistake("fields-swapped", description, partial(_fields_swapped, conversion, declared))


def _cut(case: Evidence, rows: slice) -> Evidence:
    return Evidence(*(_rows_of(tensor, rows, rows) for tensor in case))


def _rows_of(tensor: Tensor, elements: slice, scales: slice) -> Tensor:
    return Tensor(
        tensor.element, tensor.data[elements], None if tensor.scales is None else tensor.scales[scales]
    )


def _in_time(conversion: Conversion, element_delay: int, scale_delay: int, case: Evidence) -> Evidence:
    """Without the rows whose results were never written."""
    operand, expected, actual = gathered([case], conversion.lanes)
    first = -min(element_delay, scale_delay, 0)
    length = max(len(operand.data) - max(element_delay, scale_delay, 0) - first, 0)
    inputs, elements, scales = (
        slice(first + each, first + each + length) for each in (0, element_delay, scale_delay)
    )
    return Evidence(
        _rows_of(operand, inputs, inputs),
        _rows_of(expected, inputs, inputs),
        _rows_of(actual, elements, scales),
    )


def _fields_swapped(conversion: Conversion, declared: Choices, case: Evidence) -> Evidence:
    operand, expected, actual = case
    if conversion.kind is CastKind.ENCODE:
        return Evidence(operand, expected, _with_low_byte_as_scale(actual))
    as_read = _with_low_byte_as_scale(operand)
    return Evidence(as_read, convert(declared, conversion, as_read), actual)


def _with_low_byte_as_scale(tensor: Tensor) -> Tensor:
    assert tensor.scales is not None
    width = tensor.format.bits
    lanes = np.unpackbits(codes_of(tensor).reshape(-1, LANE_COUNT, 1), axis=2, count=width, bitorder="little")
    top = np.unpackbits(tensor.scales.reshape(-1, 1), axis=1, bitorder="little")
    words = np.hstack([lanes.reshape(len(top), -1), top])
    codes = np.packbits(words[:, E8M0.bits :].reshape(-1, LANE_COUNT, width), axis=2, bitorder="little")
    scales = np.packbits(words[:, : E8M0.bits], axis=1, bitorder="little")
    return tensor_of(codes.reshape(tensor.shape), tensor.format, scales.reshape(tensor.scales.shape))


def _resemblance(conversion: Conversion, cases: Sequence[Evidence]) -> float:
    """The share of nonzero results that are near the expected ones, but for one common power of two."""
    _, expected, actual = gathered(cases, conversion.lanes)
    wanted, got = (np.asarray(real_values(tensor), np.float64) for tensor in (expected, actual))
    telling = np.isfinite(wanted) & (wanted != 0)
    if count(telling) < _FEWEST_RESEMBLING:
        return 0
    if conversion.lanes != LANE_COUNT:  # neighbouring inputs are near each other here
        return count(wanted[telling] == got[telling]) / count(telling)
    doublings = np.log2(got[telling] / wanted[telling])
    near = np.rint(
        doublings[(np.abs(doublings - np.rint(doublings)) < 0.2) & (np.abs(doublings) < NAN_SCALE)]
    )
    return int(np.bincount(near.astype(np.int64) + NAN_SCALE, minlength=1).max()) / count(telling)
