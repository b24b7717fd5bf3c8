"""Fits an accumulator to results, in stages: how terms are formed, how they are added, then the rest.

Units are tried on a small probe. The best is tried on everything, and what it gets wrong joins the probe.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosa_mx.designs import spread
from tosa_mx.designs.accumulator import ACCUMULATOR_CHOICES, EXACT, LENGTH, READING, Accumulator
from tosa_mx.diagnosis.dot_products.measures import Measures
from tosa_mx.diagnosis.dot_products.moves import DETAILS, EDGES, EVERY_KEY, STRUCTURE, Moves
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.numerics import Array

_FROM_EACH_CASE = 12  # right results for the probe, and as many wrong ones
_SUSPECTS = 48
_STARTS = 4
_ROUNDS = 5
_NEARLY_ALL = 0.03  # a unit that gets no more than this share wrong is near the truth


class Search:
    def __init__(self, sample: DotSample, measures: Measures, declared: Accumulator) -> None:
        self.sample, self.measures, self.declared = sample, measures, declared
        self.moves = Moves(sample.product, measures)

    def best(self, earlier: Sequence[Accumulator]) -> Accumulator:
        sample, best = self.sample, self.declared
        ordinary = self.measures.is_ordinary & (self.measures.term_counts > 1)
        chosen = picks(sample, np.ones(len(sample), bool))
        probe = sample.take(chosen)
        for unit in dict.fromkeys(reversed(earlier)):
            if probe.fits(unit) and sample.fits(unit):
                return unit
        unit = self._from_lone_products()
        for round_ in range(_ROUNDS):
            chosen = np.union1d(chosen, picks(sample, sample.wrong(unit)))
            probe = sample.take(chosen)
            if round_:
                unit = self._descend(unit, probe, EVERY_KEY)
            if round_ < 2 and not probe.fits(unit):
                sums = chosen[ordinary[chosen]]
                unit = self._from_each_start(unit, sample.take(sums) if len(sums) else probe, probe)
            if _loss(sample, unit) < _loss(sample, best):
                best = unit
            elif round_:
                break
            if sample.fits(unit):
                break
        if 0 < sample.wrong(best).mean() < _NEARLY_ALL:
            best = self._across_alignments(best, chosen)
        # Among so many units, one will always mend a few results by chance.
        return best if 2 * _loss(sample, best) < _loss(sample, self.declared) else self.declared

    def _from_lone_products(self) -> Accumulator:
        """One product is the same sum in any order, so it shows how a unit reads its operands."""
        lone = self.measures.term_counts <= 1
        wrong = self.sample.wrong(self.declared)
        if not (lone & wrong).any():
            return self.declared
        probe = self.sample.take(np.union1d(picks(self.sample, lone & wrong, 4), picks(self.sample, lone, 4)))
        keys = ("lanes_left_out", "scale_offset", "rounding", *READING, *EDGES)
        return self._descend(self.declared, probe, keys)

    def _from_each_start(self, unit: Accumulator, sums: DotSample, probe: DotSample) -> Accumulator:
        """The way of adding is sought among ordinary sums, where overflow and the like cannot mislead."""
        found = [unit]
        if sums.fits(unit) and probe.fits(mended := self._descend(unit, probe, EVERY_KEY)):
            return mended
        ranked = sorted([unit, *self.moves.starts(unit)], key=lambda each: sums.wrong(each).sum())
        ways = {(each.sum, each.join): each for each in reversed(ranked)}
        ends: list[Accumulator] = []
        for start in [each for each in ranked if each in ways.values()][:_STARTS]:
            end = self._descend(start, sums, (*STRUCTURE, *DETAILS))
            if end not in ends:
                ends.append(end)
                if sums.fits(end) and probe.fits(mended := self._descend(end, probe, EVERY_KEY)):
                    return mended
        best = min(ends, key=lambda each: sums.wrong(each).sum())
        found += [self._descend(end, probe, EVERY_KEY) for end in ends if end == best or sums.fits(end)]
        return min(found, key=lambda each: probe.wrong(each).sum())

    def _across_alignments(self, unit: Accumulator, chosen: Array) -> Accumulator:
        """A narrow result hides most of what alignment does, so no single step may lead to it."""
        sample, wrong = self.sample, picks(self.sample, self.sample.wrong(unit))
        suspects, probe = sample.take(spread(wrong, _SUSPECTS // 2)), sample.take(np.union1d(chosen, wrong))
        ranked = sorted(self.moves.alignments(unit), key=lambda each: suspects.wrong(each).sum())
        start = min([unit, *ranked[:_SUSPECTS]], key=lambda each: probe.wrong(each).sum())
        end = unit if start == unit else self._descend(start, probe, EVERY_KEY)
        return min(unit, end, key=lambda each: _loss(sample, each))

    def _descend(self, unit: Accumulator, probe: DotSample, keys: Sequence[str]) -> Accumulator:
        """Change a choice at a time, while that brings more results out right."""
        unchanged = turn = 0
        while unchanged < len(keys) and (wrong := probe.wrong(unit)).any():
            # A unit that mends none of these is not worth a trial on the whole probe.
            suspects = probe.part(spread(np.flatnonzero(wrong), _SUSPECTS))
            others = self.moves.along(keys[turn % len(keys)], unit)
            promising = [other for other in others if not suspects.wrong(other).all()]
            better = min([unit, *promising], key=lambda each: probe.wrong(each).sum())
            if better == unit:
                unchanged, turn = unchanged + 1, turn + 1
            else:
                unit, unchanged = better, 0
        return unit


def picks(sample: DotSample, mask: Array, share: int = 1) -> Array:
    """Some marked results of each case. Long rows are slow to try, so they are the last resort."""
    short = mask & (sample.lengths <= LENGTH)
    numbers = np.flatnonzero(short if short.any() else mask)
    cases = np.split(numbers, np.flatnonzero(np.diff(sample.cases[numbers])) + 1)
    return np.concatenate([spread(case, share * _FROM_EACH_CASE * (1 + 8 // len(cases))) for case in cases])


def _loss(sample: DotSample, unit: Accumulator) -> float:
    """Each case counts alike, however large."""
    return float((1 / np.bincount(sample.cases)[sample.cases[sample.wrong(unit)]]).sum())


class Witnesses:
    """Results that a unit reproduces, and what else would reproduce them."""

    def __init__(self, sample: DotSample, unit: Accumulator, moves: Moves) -> None:
        self._sample, self._moves, self._unit = sample, moves, unit
        self._chosen = picks(sample, np.ones(len(sample), bool))
        self._probe = sample.take(self._chosen)

    def allow(self, unit: Accumulator) -> bool:
        if unit == self._unit:
            return True
        if not self._probe.fits(unit):
            return False
        if (wrong := self._sample.wrong(unit)).any():  # what refutes one rival often refutes the next
            self._chosen = np.union1d(self._chosen, spread(np.flatnonzero(wrong), _FROM_EACH_CASE))
            self._probe = self._sample.take(self._chosen)
        return not wrong.any()

    def plainest(self, declared: Accumulator) -> Accumulator:
        """The unit, with the declared choice or else the default wherever the results allow it."""
        unit = self._unit
        for way in self._moves.along("sum", unit):
            ways = ACCUMULATOR_CHOICES["sum"].words
            if unit.sum != declared.sum and ways.index(way.sum) < ways.index(unit.sum) and self.allow(way):
                unit = way
        # Twice, since one departure may only have made up for another, as overflow can for a rounding.
        for key in 2 * [*reversed(ACCUMULATOR_CHOICES)]:
            if getattr(unit, key) == getattr(declared, key):
                continue
            for source in (declared, EXACT):
                other = replace(unit, **{key: getattr(source, key)}).tidied()
                if not other.conflict() and self.allow(other):
                    unit = other
                    break
        return unit

    def rivals(self, unit: Accumulator, key: str) -> list[object]:
        """The other values of a choice that fit as well."""
        values: list[object] = []
        for other in self._moves.along(key, unit):
            value = getattr(other, key)
            if value != getattr(unit, key) and value not in values and self.allow(other):
                values.append(value)
        return values
