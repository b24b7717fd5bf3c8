"""Describes a set of results by their rows, columns and batches, and by the shapes of their cases."""

from collections.abc import Iterator, Sequence

import numpy as np

from tosa_mx.designs import LANE_COUNT, count
from tosa_mx.diagnosis.addressing.cases import DotEvidence
from tosa_mx.diagnosis.symptoms import Kind
from tosa_mx.numerics import Array

_TILES = (2, 4, 8, 16, 32, 64, 128)
_POWERS_OF_TWO = [1 << power for power in range(1, 13)]
_MOST_CONDITIONS = 4
_FEWEST_RESULTS_RULED_OUT = 3  # right ones, for a condition to be stated
_FEWEST_CASES_RULED_OUT = 0.3  # A case can be ruled out in part.
_ABOUT_AS_MANY = 0.85  # A plainer condition is preferred if it rules out this share of what the best does.


class Positions:
    """The position of each result, and the shape of its case. A condition is a `Kind` that these decide."""

    def __init__(self, cases: Sequence[DotEvidence]) -> None:
        """Record the batch, row and column of each result of the cases, and the sizes of its case."""
        shapes = [case.operands.result_shape for case in cases]
        indices = np.hstack([np.indices(shape, np.int32).reshape(3, -1) for shape in shapes])
        self._batch, self._row, self._column = indices
        case_sizes = [
            (*case.operands.result_shape, case.operands.length, case.operands.b.shape[0]) for case in cases
        ]
        sizes_by_result = np.repeat(np.array(case_sizes, np.int32).T, np.prod(shapes, axis=1), axis=1)
        self._batches, self._rows, self._columns, self._length, self._batches_of_b = sizes_by_result

    def separating_conditions(self, wrong: Array, right: Array) -> list[Kind]:
        """Return a few conditions that all the `wrong` results meet, and that rule out the most `right` ones.

        A condition is on a result's position or its case's shape, such as "lie in the last row". They are
        chosen greedily, for as long as one rules out enough to be worth stating. Of those that rule out about
        as much, the plainest is chosen.
        """
        # Every case counts alike, however many results it has, so the weights count cases.
        weights = right / (self._batches * self._rows * self._columns)
        chosen: list[Kind] = []
        plainest_first = self.shared_conditions(wrong, right)
        while plainest_first and len(chosen) < _MOST_CONDITIONS:
            cases_left = weights.sum()
            ruled_out = cases_left - np.array([weights @ condition.mask for condition in plainest_first])
            # A condition that leaves no right result is preferred even to a plainer one.
            is_final = np.isclose(ruled_out, cases_left, rtol=1e-9)
            is_good = is_final if is_final.any() else ruled_out >= _ABOUT_AS_MANY * ruled_out.max()
            best = plainest_first[int(is_good.argmax())]
            # A condition is worth stating if it rules out half of what is left, or else both a twentieth of
            # that and a fair part of a case.
            rules_out_half = ruled_out.max() >= cases_left / 2
            rules_out_enough = ruled_out.max() >= max(_FEWEST_CASES_RULED_OUT, cases_left / 20)
            results_ruled_out = count((weights > 0) & ~best.mask)
            if not (rules_out_half or rules_out_enough) or results_ruled_out < _FEWEST_RESULTS_RULED_OUT:
                break
            chosen.append(best)
            weights = weights * best.mask
        for condition in list(chosen):  # Later conditions may have made an earlier one needless.
            others = [each for each in chosen if each is not condition]
            if others and not (right & self.meeting(others) & ~condition.mask).any():
                chosen = others
        return chosen

    def meeting(self, conditions: Sequence[Kind]) -> Array:
        """Return a mask of the results that meet all the conditions. With no conditions, it marks all."""
        everything = np.ones(len(self._row), bool)
        return np.asarray(np.all([everything, *(condition.mask for condition in conditions)], axis=0))

    def shared_conditions(self, wrong: Array, right: Array) -> list[Kind]:
        """Return each condition on position or shape that all the `wrong` results meet, the plainer first.

        The results marked `right` help to set the limits in conditions such as "have a length above 64".
        """
        conditions = [*self._on_shapes(), *self.on_lengths(wrong, right), *self._on_places(wrong, right)]
        conditions += self._on_sizes(wrong, right)
        indices = np.flatnonzero(wrong)
        return [condition for condition in conditions if condition.mask[indices].all()]

    def on_lengths(self, wrong: Array, right: Array) -> Iterator[Kind]:
        """Yield conditions on the length of a result's rows, each as words and a mask of the results.

        Limits are taken from the lengths of the results marked `wrong`, and of those marked `right`.
        """
        length = self._length
        block_count = -(-length // LANE_COUNT)  # This rounds up.
        is_odd = block_count % 2 == 1
        yield Kind("have an odd number of blocks", is_odd)
        yield Kind("have an even number of blocks", ~is_odd)
        # Unless some length is a multiple of m but not of 2m, the two mark the same results. Only the larger
        # is then kept, since "not a multiple of 64" claims less than "not a multiple of 32".
        multiples = [m for m in _POWERS_OF_TWO if ((length % m == 0) & (length % (2 * m) != 0)).any()]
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

    def _on_shapes(self) -> Iterator[Kind]:
        """Yield conditions on batches and on the shape of a result's case, each as words and a mask."""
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

    def _on_places(self, wrong: Array, right: Array) -> Iterator[Kind]:
        """Yield conditions on a result's row, column or batch, each as words and a mask of the results.

        Their numbers are taken from the positions of the results marked `wrong`, and of those marked `right`.
        """
        axes = ("row", self._row, self._rows), ("column", self._column, self._columns)
        for noun, index, size in axes:
            yield from _at_edges(noun, index, size)
            yield from _within(noun, index, wrong, right)
            for tile in _TILES:
                offset = index[wrong.argmax()] % tile  # of the first wrong result, within its tile
                yield Kind(f"lie in a {noun} whose number is {offset} modulo {tile}", index % tile == offset)
                yield Kind(f"lie in the second half of a tile of {tile} {noun}s", index % tile >= tile // 2)
        yield Kind("lie above the diagonal", self._column > self._row)
        yield Kind("lie below the diagonal", self._column < self._row)
        yield from _within("batch", self._batch, wrong, right)
        edges = (_at_edges("row or column", index, size) for _, index, size in axes)
        for in_rows, in_columns in zip(*edges, strict=True):
            yield Kind(in_rows.words, in_rows.mask | in_columns.mask)
        yield _from_first_wrong("row or column", np.maximum(self._row, self._column), wrong, right)

    def _on_sizes(self, wrong: Array, right: Array) -> Iterator[Kind]:
        """Yield conditions on how many rows or columns a result's case has, each as words and a mask.

        Limits are taken from the cases of the results marked `wrong`, and of those marked `right`.
        """
        for noun, size in (("row", self._rows), ("column", self._columns)):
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
    """Yield the conditions that a result lies at the far edge of an axis: last, or past the last whole tile.

    `noun` names the axis. `index` has each result's position on it, and `size` its length in that case.
    """
    yield Kind(f"lie in the last {noun}", index == size - 1)
    for tile in _TILES:
        yield Kind(f"lie in a {noun} past the last whole tile of {tile}", index >= size // tile * tile)


def _within(noun: str, index: Array, wrong: Array, right: Array) -> Iterator[Kind]:
    """Yield bounds on where the `wrong` results lie on an axis: at one index, from one, up to one.

    `noun` names the axis, and `index` has each result's position on it.
    """
    lowest, highest = index[wrong].min(), index[wrong].max()
    if lowest == highest:
        yield Kind(f"lie in {noun} {lowest}", index == lowest)
    yield _from_first_wrong(noun, index, wrong, right)
    yield Kind(f"lie in {noun} {highest} or earlier", index <= highest)


def _from_first_wrong(noun: str, index: Array, wrong: Array, right: Array) -> Kind:
    """Return a condition such as "lie in row 32 or later" that all the results marked `wrong` meet.

    `index` has each result's position on the axis that `noun` names. The limit is just past the last `right`
    result that comes before every wrong one.
    """
    first = index[right & (index < index[wrong].min())].max(initial=-1) + 1
    return Kind(f"lie in {noun} {first} or later", index >= first)


def all_of(conditions: Sequence[Kind]) -> str:
    """Return the words of one or more conditions, joined as in "A, B and C"."""
    *others, last = (kind.words for kind in conditions)
    return f"{', '.join(others)} and {last}" if others else last
