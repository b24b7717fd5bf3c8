"""The ways in which a unit may ignore its scales, or take them for other numbers."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT
from tosa_mx.diagnosis.addressing.blocks import in_tail, in_whole_steps
from tosa_mx.diagnosis.addressing.cases import Matrices, Operand
from tosa_mx.diagnosis.addressing.misreads import SIDES, BlockChoice, Misread
from tosa_mx.numerics import Array

_Meaning = Callable[[Array], Array]

_MEANINGS: dict[str, tuple[str, _Meaning]] = {
    "ignored": ("ignores the scales of {}", np.ones_like),
    "as-bytes": (
        "multiplies by the raw scale bytes of {}, without decoding them",
        lambda scales: np.log2(scales) + E8M0.bias,
    ),
    "as-exponents": ("multiplies by the exponents of the scales of {}, not by their values", np.log2),
    "twice": ("applies the scales of {} twice", np.square),
    "divide": ("divides by the scales of {}", np.reciprocal),
}


def scale_faults() -> Iterator[Misread]:
    """Yield the hypotheses. A kernel's main loop and its remainder loop may each have the fault alone."""
    for suffix, place, chosen in _loops():
        for name, (words, meaning) in _MEANINGS.items():
            for operand, sides in SIDES.items():
                read = partial(_reinterpreted, meaning, sides, chosen)
                yield Misread(f"scales-of-{sides}-{name}{suffix}", words.format(operand) + place, read)
    for operand, sides in SIDES.items():
        words = f"takes a new scale of {operand} every 16 elements, and not every 32"
        yield Misread(f"scales-of-{sides}-every-16", words, partial(_scaled_by_halves, sides))
    for own, other, side in (("arg0", "arg1", "a"), ("arg1", "arg0", "b")):
        words = f"applies the scales of {own} in place of those of {other} too"
        yield Misread(f"scales-of-{side}-for-both", words, partial(_for_both, side))


def _loops() -> Iterator[tuple[str, str, BlockChoice]]:
    """Yield a suffix for a name, words, and the blocks that one loop of a kernel may cover."""
    yield "", "", lambda k, _: k >= 0
    yield "-in-last-block", ", in the last block only", lambda k, n: k == n - 1
    yield "-after-first-block", ", in every block but the first", lambda k, _: k > 0
    yield "-before-last-block", ", in every block but the last", lambda k, n: k < n - 1
    for step in (2, 4, 8, 16):
        steps = f"{step * LANE_COUNT} elements"
        yield f"-in-steps-of-{step}", f", in each whole step of {steps}", partial(in_whole_steps, step, 0)
        yield (
            f"-before-last-{step}",
            f", in each step of {steps} but the last",
            partial(in_whole_steps, step, 1),
        )
        yield f"-in-tail-of-{step}", f", after the last whole step of {steps}", partial(in_tail, step)


def _reinterpreted(meaning: _Meaning, sides: str, chosen: BlockChoice, matrices: Matrices) -> Matrices:
    mask = chosen(np.arange(matrices.blocks), matrices.blocks)
    return matrices.with_each(sides, lambda x: x._replace(scales=np.where(mask, meaning(x.scales), x.scales)))


def _for_both(side: str, matrices: Matrices) -> Matrices:
    squared = matrices.with_each(side, lambda x: x._replace(scales=x.scales**2))
    return squared.with_each("ab".replace(side, ""), lambda x: x._replace(scales=np.ones_like(x.scales)))


def _scaled_by_halves(sides: str, matrices: Matrices) -> Matrices:
    """Return the matrices with a scale for each half block. Those run out halfway along the row."""

    def rescaled(operand: Operand) -> Operand:
        elements, scales = operand
        halves = np.arange(elements[0, 0].size).reshape(elements.shape[2:]) // 16
        offsets = np.arange(scales.size).reshape(scales.shape)[..., :1, None] + halves
        read = np.where(offsets < scales.size, scales.take(offsets, mode="clip"), np.nan)
        return Operand(elements * read, np.ones_like(scales))

    return matrices.with_each(sides, rescaled)
