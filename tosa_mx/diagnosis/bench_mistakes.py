"""Recognises mistakes of the testbench: outputs that are stuck, late or early, and stuck bits.

These checks need no fit. They take the results of a dot product as those of a plain cast to its result type.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import CastKind, Conversion, codes_of, count
from tosa_mx.diagnosis.evidence import Evidence, gathered
from tosa_mx.numerics import NAN_SCALE, Array, Tensor, real_values
from tosa_mx.support.diagnostics import plural

_LONGEST_DELAY = 8  # in rows
_LONGEST_SKEW = 2  # between a block's elements and its scale
_CLEARLY_BETTER = 0.3  # a gain in the share of results that resemble the expected ones
_FEWEST_STUCK_ROWS = 4  # that should have differed
_FEWEST_RESULTS = 16  # Fewer could share a bit, or resemble others, by chance.


class BenchMistake(NamedTuple):
    """A bug in the testbench: its identifier, its words, and a function that undoes it in one case."""

    name: str
    description: str
    corrected: Callable[[Evidence], Evidence] | None = None  # None if the true results cannot be recovered

    @property
    def can_be_undone(self) -> bool:
        """Return whether the unit's true results can be recovered from those that the bench reported."""
        return self.corrected is not None


def stuck_output(conversion: Conversion, cases: Sequence[Evidence], noun: str) -> BenchMistake | None:
    """Return a bench mistake if a unit's elements, its scales or both never change within a case, or None.

    `noun` is the message's word for one row of results, such as "block".
    """
    rows = [gathered([case], conversion.lanes) for case in cases]

    def is_stuck(outputs: Sequence[tuple[Array, Array]]) -> bool:
        """Return whether every case's actual rows are all alike, although enough expected rows differ.

        `outputs` has the expected and the actual array of each case.
        """
        should_differ = sum(count((expected != expected[0]).any(axis=1)) for expected, _ in outputs)
        return should_differ >= _FEWEST_STUCK_ROWS and all(
            (actual == actual[0]).all() for _, actual in outputs
        )

    scales = [
        (case.expected.scales, case.actual.scales)
        for case in rows
        if case.expected.scales is not None and case.actual.scales is not None
    ]
    if is_stuck([(codes_of(case.expected), codes_of(case.actual)) for case in rows]):
        if not scales or is_stuck(scales):
            description = f"a stuck output: every {noun} of a case is the same, whatever the input"
            return BenchMistake("stuck", description)
        description = "stuck elements: they are the same in every block, whatever the input"
        return BenchMistake("stuck-elements", description)
    if is_stuck(scales) and any(actual.any() for _, actual in scales):  # A design can clamp all to byte 0.
        description = "a stuck scale byte: it is the same in every block, whatever the input"
        return BenchMistake("stuck-scale", description)
    return None


def stuck_bits(actual: Array, expected: Array, width: int) -> Iterator[tuple[int, int]]:
    """Yield (bit number, 0 or 1) for each bit that has that same level in all the actual codes.

    `width` is the number of bits in a code. A bit counts only if many expected codes have the other level.
    """
    for bit in range(width):
        levels = (actual >> bit) & 1
        if levels.size and (levels == levels.flat[0]).all():
            level = int(levels.flat[0])
            if count((expected >> bit) & 1 != level) >= _FEWEST_RESULTS:
                yield bit, level


def misplaced_output(
    conversion: Conversion, cases: Sequence[Evidence], noun: str, others: Iterable[BenchMistake]
) -> BenchMistake | None:
    """Return the bench mistake whose correction brings the results closest to the expected ones.

    Every delay of the output is tried, and so are the `others`, which are particular to the kind of unit.
    Return None if no correction is clearly better than none. `noun` is the message's word for one row of
    results, such as "block".
    """
    to_beat, best = _resemblance(conversion, cases) + _CLEARLY_BETTER, None
    if to_beat >= 1:
        return None
    for mistake in (*_delays(conversion, noun), *others):
        assert mistake.corrected
        if (resemblance := _resemblance(conversion, list(map(mistake.corrected, cases)))) > to_beat:
            to_beat, best = resemblance, mistake
    return best


def _delays(conversion: Conversion, noun: str) -> Iterator[BenchMistake]:
    """Yield a possible bench mistake for each number of rows by which the output may be late or early.

    For an encoder, the scales alone or the elements alone may also be off by a few rows. Each mistake comes
    with a function that undoes it. `noun` is the message's word for one row, such as "block".
    """
    for sign, side in ((1, "late"), (-1, "early")):
        for size in range(1, _LONGEST_DELAY + 1):
            delay, amount = sign * size, f"{'one' if size == 1 else size} {plural(noun, size)} {side}"
            variants = [("", f"an output that is {amount}", delay, delay)]
            if conversion.kind is CastKind.ENCODE and size <= _LONGEST_SKEW:
                skewed_scale = f"a scale byte that comes {amount}, beside elements that are on time"
                skewed_elements = f"elements that come {amount}, beside a scale byte that is on time"
                variants += [("scale-", skewed_scale, 0, delay), ("elements-", skewed_elements, delay, 0)]
            for part, description, element_delay, scale_delay in variants:
                corrected = partial(_undelayed, conversion, element_delay, scale_delay)
                yield BenchMistake(f"{part}{side}-{size}", description, corrected)


def _undelayed(conversion: Conversion, element_delay: int, scale_delay: int, case: Evidence) -> Evidence:
    """Return the case with each actual result moved back beside the input that it belongs to.

    The delays say by how many rows the elements and the scales came late, and are negative if they came
    early. The inputs at either end that are left without a result are dropped.
    """
    first = -min(element_delay, scale_delay, 0)
    length = max(case.actual.data.size // conversion.lanes - max(element_delay, scale_delay, 0) - first, 0)

    def shifted(tensor: Tensor, elements_by: int = 0, scales_by: int = 0) -> Tensor:
        """Return `length` rows from row `first`, with the elements and scales taken so many rows later."""
        data = tensor.data.reshape(-1, conversion.lanes)[first + elements_by :][:length]
        scales = None if tensor.scales is None else tensor.scales.reshape(-1, 1)[first + scales_by :][:length]
        return Tensor(tensor.element, data, scales)

    actual = shifted(case.actual, element_delay, scale_delay)
    return Evidence(shifted(case.operand), shifted(case.expected), actual)


def _resemblance(conversion: Conversion, cases: Sequence[Evidence]) -> float:
    """Return how much a unit's results resemble the expected ones, from 0 to 1.

    That is the share of the finite, nonzero expected values that the unit gives, or 0 if there are too few to
    tell. In a block cast it is enough to be near the expected value times one common power of two, so that a
    converter with another scale rule or bias is still recognised.
    """
    _, expected, actual = gathered(cases, conversion.lanes)
    wanted, got = (np.asarray(real_values(tensor), np.float64) for tensor in (expected, actual))
    is_judged = np.isfinite(wanted) & (wanted != 0)
    if count(is_judged) < _FEWEST_RESULTS:
        return 0
    if conversion.kind not in CastKind.ENCODE | CastKind.DECODE:
        return count(wanted[is_judged] == got[is_judged]) / count(is_judged)
    # Count the results that are near each whole power of two times their expected value, and take the most.
    doublings = np.log2(got[is_judged] / wanted[is_judged])
    is_whole = (np.abs(doublings - np.rint(doublings)) < 0.2) & (np.abs(doublings) < NAN_SCALE)
    tally = np.bincount(np.rint(doublings[is_whole]).astype(np.int64) + NAN_SCALE, minlength=1)
    return int(tally.max()) / count(is_judged)
