"""Applies the checks for bench mistakes to a converter, and adds one that only block casts can have."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tosa_mx.designs import LANE_COUNT, CastKind, Conversion, codes_of, tensor_of
from tosa_mx.designs.converter import TOSA, Choices, convert
from tosa_mx.diagnosis.bench_mistakes import BenchMistake, misplaced_output, stuck_bits, stuck_output
from tosa_mx.diagnosis.casts.sample import Sample, StuckBits
from tosa_mx.diagnosis.evidence import Evidence, gathered
from tosa_mx.numerics import Tensor
from tosa_mx.packing import pack, unpack

_ELEMENTS_COMPARED = 24 * LANE_COUNT  # from the middle of each case


def bench_mistake(
    conversion: Conversion, declared: Choices, cases: Sequence[Evidence]
) -> BenchMistake | None:
    """Return the bench mistake that a converter's results show, or None if they show none.

    The output may be stuck, late or early, or the scale byte may be packed at the wrong end of a block's
    word. A stuck output is judged on all the rows. To save time, the other mistakes are judged on a few rows
    from the middle of each case, by whether undoing them brings those closer to the expected results.
    """
    lanes, noun, middles = conversion.lanes, conversion.row_noun, []
    for case in cases:
        start = max(case.operand.data.size - _ELEMENTS_COMPARED, 0) // lanes // 2
        middles.append(gathered([case], lanes, slice(start, start + _ELEMENTS_COMPARED // lanes)))
    description = "swapped fields: the scale byte is at the low end of the word, and belongs on top"
    undo_swap = partial(_with_fields_swapped, conversion, declared)
    swaps = [BenchMistake("fields-swapped", description, corrected=undo_swap)] if lanes == LANE_COUNT else []
    # `misplaced_output` tries every delay, and then the swap.
    return stuck_output(conversion, cases, noun) or misplaced_output(conversion, middles, noun, others=swaps)


def stuck_bit(
    sample: Sample, choices: Choices, lanes: Sequence[int] | slice = slice(None)
) -> tuple[BenchMistake, StuckBits] | None:
    """Find a bit that never changes in the codes that a converter gave in these lanes, although it should.

    It should if it changes in the codes of the fit, `choices`, or in TOSA's: the fit may have bent itself to
    imitate the stuck bit. Return the bench mistake with a mask of that bit, or None if there is none.
    """
    actual, width = sample.actual_codes(choices)[:, lanes], sample.conversion.result.bits
    for model in (choices, TOSA):
        for bit, level in stuck_bits(actual, sample.predicted_codes(model)[:, lanes], width):
            mistake = BenchMistake(
                f"bit-{bit}-stuck-at-{level}", f"bit {bit} of every result stuck at {level}"
            )
            return mistake, StuckBits(high=1 << bit) if level else StuckBits(low=1 << bit)
    return None


def _with_fields_swapped(conversion: Conversion, declared: Choices, case: Evidence) -> Evidence:
    """Return the case as the converter saw it, if it keeps the scale in the low byte of a block's word.

    For an encoder, the actual result is unpacked anew. For a decoder the operand is, and the expected result
    is then computed again from the design, `declared`.
    """
    operand, expected, actual = case
    if conversion.kind is CastKind.ENCODE:
        return Evidence(operand, expected, _with_low_byte_as_scale(actual))
    as_read = _with_low_byte_as_scale(operand)
    return Evidence(as_read, convert(declared, conversion, as_read), actual)


def _with_low_byte_as_scale(tensor: Tensor) -> Tensor:
    """Return a tensor as it is understood by a converter that keeps the scale in the low byte of a word.

    `tensor` is what the bench took the same words for, with the scale on top, which is the right layout. Each
    block is therefore packed into a word with its scale on top, and unpacked with the scale at the bottom.
    """
    assert tensor.scales is not None
    width, scales = tensor.format.bits, tensor.scales.reshape(-1, 1)
    word_bytes = np.hstack([pack(codes_of(tensor), width).reshape(len(scales), -1), scales])  # lowest first
    codes = unpack(word_bytes[:, 1:].ravel(), width, tensor.data.size)
    return tensor_of(
        codes.reshape(tensor.shape), tensor.format, word_bytes[:, 0].reshape(tensor.scales.shape)
    )
