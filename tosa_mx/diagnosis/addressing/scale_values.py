"""The ways in which a unit may ignore its scales, or take them for other numbers."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT
from tosa_mx.diagnosis.addressing.blocks import all_blocks, before_last_step, in_tail, in_whole_steps
from tosa_mx.diagnosis.addressing.matrices import Matrices, Operand
from tosa_mx.diagnosis.addressing.misreads import SIDES_BY_WORDS, BlockChoice, Misread
from tosa_mx.numerics import Array

_Meaning = Callable[[Array], Array]  # It gives the numbers that a unit takes some scales for.

_WRONG_MEANINGS: dict[str, tuple[str, _Meaning]] = {
    "ignored": ("ignores the scales of {}", np.ones_like),
    "as-bytes": (
        "multiplies by the raw scale bytes of {}, without decoding them",
        lambda scales: np.log2(scales) + E8M0.bias,
    ),
    "as-exponents": ("multiplies by the exponents of the scales of {}, not by their values", np.log2),
    "twice": ("applies the scales of {} twice", np.square),
    "divide": ("divides by the scales of {}", np.reciprocal),
}


def scale_misreads() -> Iterator[Misread]:
    """Yield the ways in which a unit may ignore its scales, take them for other numbers, or misapply them.

    A kernel's main loop and its remainder loop may each have such a fault alone, so each wrong meaning is
    tried in each part of a row. An example is "scales-of-a-ignored-in-last-block", whose words are "ignores
    the scales of arg0, in the last block only".
    """
    for suffix, where, chosen in _parts_of_a_row():
        for name, (words, meaning) in _WRONG_MEANINGS.items():
            for operand, sides in SIDES_BY_WORDS.items():
                read = partial(_reinterpreted, meaning, sides, chosen)
                yield Misread(f"scales-of-{sides}-{name}{suffix}", words.format(operand) + where, read)
    for operand, sides in SIDES_BY_WORDS.items():
        words = f"takes a new scale of {operand} every 16 elements, and not every 32"
        yield Misread(f"scales-of-{sides}-every-16", words, partial(_scaled_by_halves, sides))
    for own, other, side in (("arg0", "arg1", "a"), ("arg1", "arg0", "b")):
        words = f"applies the scales of {own} in place of those of {other} too"
        yield Misread(f"scales-of-{side}-for-both", words, partial(_for_both, side))


def _parts_of_a_row() -> Iterator[tuple[str, str, BlockChoice]]:
    """Yield each part of a row that one loop of a kernel may cover, starting with the whole row.

    Each comes as a suffix for a misread's identifier, a suffix for its description, and a function that marks
    the part's blocks, given the block numbers `k` and their count `n`.
    """
    yield "", "", all_blocks
    yield "-in-last-block", ", in the last block only", lambda k, n: k == n - 1
    yield "-after-first-block", ", in every block but the first", lambda k, _: k > 0
    yield "-before-last-block", ", in every block but the last", lambda k, n: k < n - 1
    for step in (2, 4, 8, 16):
        steps = f"{step * LANE_COUNT} elements"
        yield f"-in-steps-of-{step}", f", in each whole step of {steps}", partial(in_whole_steps, step)
        yield (
            f"-before-last-{step}",
            f", in each step of {steps} but the last",
            partial(before_last_step, step),
        )
        yield f"-in-tail-of-{step}", f", after the last whole step of {steps}", partial(in_tail, step)


def _reinterpreted(meaning: _Meaning, sides: str, chosen: BlockChoice, matrices: Matrices) -> Matrices:
    """Return the matrices with `meaning(scale)` in place of the scale of each block that `chosen` marks.

    The scales are numbers, not bytes. `sides` names the operands that are changed: "a", "b" or "ab".
    """
    mask = chosen(np.arange(matrices.blocks), matrices.blocks)
    return matrices.with_each(sides, lambda x: x._replace(scales=np.where(mask, meaning(x.scales), x.scales)))


def _for_both(side: str, matrices: Matrices) -> Matrices:
    """Return matrices that give the sums of a unit which uses the scales of `side`, "a" or "b", for both.

    That operand's scales are squared, and the other's become 1.
    """
    squared = matrices.with_each(side, lambda x: x._replace(scales=x.scales**2))
    return squared.with_each("ab".replace(side, ""), lambda x: x._replace(scales=np.ones_like(x.scales)))


def _scaled_by_halves(sides: str, matrices: Matrices) -> Matrices:
    """Return the matrices as a unit sees them if it moves on to the next scale every 16 elements, and not 32.

    Halfway along a row it runs on into the next row's scales. `sides` names the operands: "a", "b" or "ab".
    """

    def rescaled(operand: Operand) -> Operand:
        """Return an operand with each 16 elements multiplied by the next scale in memory, and scales of 1."""
        # This numbers the half block that holds each element of a row, by block and lane.
        halves = np.arange(operand.elements[0, 0].size).reshape(operand.elements.shape[2:]) // 16
        scales = operand.scales_at(operand.row_offsets()[..., None, None] + halves)
        return Operand(operand.elements * scales, np.ones_like(operand.scales))

    return matrices.with_each(sides, rescaled)
