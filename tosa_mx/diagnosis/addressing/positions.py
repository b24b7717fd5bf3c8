"""Describes a set of results by their rows, columns and batches, and by the shapes of their cases."""

from collections.abc import Iterator, Sequence

import numpy as np

from tosa_mx.designs import LANE_COUNT, count
from tosa_mx.diagnosis.addressing.cases import Case
from tosa_mx.diagnosis.symptoms import Kind
from tosa_mx.numerics import Array

_TILES = (2, 4, 8, 16, 32, 64, 128)
_MULTIPLES = [1 << power for power in range(1, 13)]
_MOST_CONDITIONS = 4
_FEWEST_RULED_OUT = 3  # right results, for a condition to be stated
_LEAST_RULED_OUT = 0.3  # cases, unless that is half of what is left
_ABOUT_AS_MANY = 0.85  # A plainer condition is preferred if it rules out this share of what the best does.


class Positions:
    """The position of each result, and the shape of its case."""

    def __init__(self, cases: Sequence[Case]) -> None:
        shapes = [case.operands.result_shape for case in cases]
        indices = np.hstack([np.indices(shape, np.int32).reshape(3, -1) for shape in shapes])
        self._batch, self._row, self._column = indices
        facts = [
            (*case.operands.result_shape, case.operands.length, case.operands.b.shape[0]) for case in cases
        ]
        columns = np.repeat(np.array(facts, np.int32).T, np.prod(shapes, axis=1), axis=1)
        self._batches, self._rows, self._columns, self._length, self._batches_of_b = columns

    def region(self, wrong: Array, right: Array) -> list[Kind]:
        """Return a few conditions that every wrong result meets, and that rule out the most right ones."""
        # Every case counts alike, however many results it has.
        weights = right / (self._batches * self._rows * self._columns)
        chosen: list[Kind] = []
        candidates = self.conditions(wrong, right)
        while candidates and len(chosen) < _MOST_CONDITIONS:
            total = weights.sum()
            ruled_out = total - np.array([weights @ kind.mask for kind in candidates])
            # A condition that leaves no right result is preferred even to a plainer one.
            is_final = np.isclose(ruled_out, total, rtol=1e-9)
            is_good = is_final if is_final.any() else ruled_out >= _ABOUT_AS_MANY * ruled_out.max()
            best = candidates[int(is_good.argmax())]
            is_telling = ruled_out.max() >= min(total / 2, max(_LEAST_RULED_OUT, total / 20))
            if not is_telling or count((weights > 0) & ~best.mask) < _FEWEST_RULED_OUT:
                break
            chosen.append(best)
            weights = weights * best.mask
        for kind in list(chosen):  # Later conditions may have made an earlier one needless.
            others = [each for each in chosen if each is not kind]
            if others and not (right & self.meeting(others) & ~kind.mask).any():
                chosen = others
        return chosen

    def meeting(self, conditions: Sequence[Kind]) -> Array:
        """Return a mask of the results that meet all the conditions."""
        return np.asarray(np.all([self._row >= 0, *(kind.mask for kind in conditions)], axis=0))

    def conditions(self, wrong: Array, right: Array) -> list[Kind]:
        """Return the conditions that every wrong result meets, the plainer ones first."""
        kinds = [*self._of_shapes(), *self.of_lengths(wrong, right), *self._of_places(wrong, right)]
        numbers = np.flatnonzero(wrong)
        return [kind for kind in kinds if kind.mask[numbers].all()]

    def of_lengths(self, wrong: Array, right: Array) -> Iterator[Kind]:
        """Yield the conditions on the length of the rows."""
        length = self._length
        is_odd = -(-length // LANE_COUNT) % 2 == 1
        yield Kind("have an odd number of blocks", is_odd)
        yield Kind("have an even number of blocks", ~is_odd)
        # Where the suite's lengths cannot tell two multiples apart, the larger claims less.
        multiples = [each for each in _MULTIPLES if (length % (2 * each) == each).any()]
        for multiple in multiples:
            yield Kind(f"have a length that is not a multiple of {multiple}", length % multiple != 0)
        lowest, highest = length[wrong].min(), length[wrong].max()
        if below := length[right & (length < lowest)].max(initial=0):
            yield Kind(
                f"have a length above {below} (the next that was tried is {length[length > below].min()})",
                length > below,
            )
        yield Kind(f"have a length of at most {highest}", length <= highest)
        for multiple in multiples:
            yield Kind(f"have a length that is a multiple of {multiple}", length % multiple == 0)
        yield Kind(f"have a length of {lowest}", length == lowest)

    def _of_shapes(self) -> Iterator[Kind]:
        rows, columns = self._rows, self._columns
        yield Kind("come from a matrix-vector product in which arg0 has one row", rows == 1)
        yield Kind(
            "come from a matrix-vector product in which arg1 has one row (one column of results)",
            columns == 1,
        )
        yield Kind("come from a matrix-vector product (one row or one column)", (rows == 1) | (columns == 1))
        yield Kind("come from a case with several batches", self._batches > 1)
        yield Kind("lie in a batch after the first", self._batch > 0)
        yield Kind(
            "lie in the last of several batches", (self._batch > 0) & (self._batch == self._batches - 1)
        )
        yield Kind("share one arg1 among batches", self._batches > self._batches_of_b)
        yield Kind("have a batched arg1", self._batches_of_b > 1)
        yield Kind("have operands with unequal numbers of rows", rows != columns)
        yield Kind("have operands with equal numbers of rows", rows == columns)
        yield Kind("have more rows in arg0 than in arg1", rows > columns)
        yield Kind("have fewer rows in arg0 than in arg1", rows < columns)

    def _of_places(self, wrong: Array, right: Array) -> Iterator[Kind]:
        """Yield the conditions on rows, those on columns, and those that a row or a column may meet."""
        axes = ("row", self._row, self._rows), ("column", self._column, self._columns)
        for noun, index, size in axes:
            yield from _at_edges(noun, index, size)
            yield from _within(noun, index, wrong, right)
            for tile in _TILES:
                place = index[wrong.argmax()] % tile
                yield Kind(f"lie in a {noun} whose number is {place} modulo {tile}", index % tile == place)
                yield Kind(f"lie in the second half of a tile of {tile} {noun}s", index % tile >= tile // 2)
        yield Kind("lie above the diagonal", self._column > self._row)
        yield Kind("lie below the diagonal", self._column < self._row)
        yield from _within("batch", self._batch, wrong, right)
        for in_rows, in_columns in zip(
            *(_at_edges("row or column", *axis[1:]) for axis in axes), strict=True
        ):
            yield Kind(in_rows.words, in_rows.mask | in_columns.mask)
        yield from _within("row or column", np.maximum(self._row, self._column), wrong, right, only_from=True)
        for noun, _, size in axes:
            if below := size[right & (size < size[wrong].min())].max(initial=0):
                yield Kind(
                    f"come from a case with more than {below} {noun}{'s' * int(below > 1)}", size > below
                )
            yield Kind(
                f"come from a case with at most {size[wrong].max()} {noun}s", size <= size[wrong].max()
            )
            for tile in _TILES:
                yield Kind(
                    f"come from a case whose number of {noun}s is not a multiple of {tile}", size % tile != 0
                )


def _at_edges(noun: str, index: Array, size: Array) -> Iterator[Kind]:
    yield Kind(f"lie in the last {noun}", index == size - 1)
    for tile in _TILES:
        yield Kind(f"lie in a {noun} past the last whole tile of {tile}", index >= size // tile * tile)


def _within(noun: str, index: Array, wrong: Array, right: Array, only_from: bool = False) -> Iterator[Kind]:
    lowest, highest = index[wrong].min(), index[wrong].max()
    if lowest == highest and not only_from:
        yield Kind(f"lie in {noun} {lowest}", index == lowest)
    first = index[right & (index < lowest)].max(initial=-1) + 1
    yield Kind(f"lie in {noun} {first} or later", index >= first)
    if not only_from:
        yield Kind(f"lie in {noun} {highest} or earlier", index <= highest)


def all_of(conditions: Sequence[Kind]) -> str:
    """Return the words of the conditions as one list."""
    *others, last = (kind.words for kind in conditions)
    return f"{', '.join(others)} and {last}" if others else last
