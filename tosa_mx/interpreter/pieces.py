"""Cuts a kernel's work into pieces, since a whole tensor is too large to decode at 8 bytes an element."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from tosa_mx.interpreter.failures import FailedRequire

PIECE_ELEMENTS = 1 << 19  # a kernel holds about ten arrays of this many numbers at most

Box: TypeAlias = tuple[slice, ...]  # a start and a stop for each axis


def per_piece(cost: int) -> int:
    """Return how many items fit in one piece, if computing each takes `cost` numbers."""
    return max(PIECE_ELEMENTS // cost, 1)


def boxes(shape: Sequence[int], most: int) -> Iterator[Box]:
    """Cover a shape with runs of at most `most` elements, in C order."""
    cuts = []
    for length in reversed(shape):
        cuts.append(spans(length, max(most, 1)))
        most //= length
    return itertools.product(*reversed(cuts))


def spans(length: int, most: int) -> list[slice]:
    """Return slices of at most `most` elements that cover `length`.

    They have nearly equal sizes, because numpy and BLAS would sum a thin last piece in a different order.
    """
    count = -(-length // most)
    ends = (length * index // count for index in range(count + 1))
    return list(itertools.starmap(slice, itertools.pairwise(ends)))


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in box)


def with_span(box: Box, axis: int, span: slice) -> Box:
    return (*box[:axis], span, *box[axis + 1 :])


def for_each(pieces: Iterable[Box], work: Callable[[Box], None]) -> None:
    """Call `work` on each piece.

    If REQUIREs fail, raise the failure that comes first in the whole tensor, however it was cut.
    """
    failures = []
    for box in pieces:
        try:
            work(box)
        except FailedRequire as failure:
            index = tuple(span.start + offset for span, offset in zip(box, failure.index, strict=True))
            failures.append((index, failure.reason))
    if failures:
        index, reason = min(failures)
        raise FailedRequire(reason, index)
