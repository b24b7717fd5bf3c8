"""Finds the units that give the same results as the fit, and yet are not the same unit."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.accumulator import KEYS, Accumulator, DotOperands, all_results
from tosa_mx.diagnosis.addressing import unequal
from tosa_mx.diagnosis.dot_products.edits import levels_of
from tosa_mx.diagnosis.dot_products.key_changes import ADDING_KEYS, EDGE_KEYS, READING_KEYS
from tosa_mx.diagnosis.dot_products.moves import Moves
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.diagnosis.dot_products.trials import aimed_trials
from tosa_mx.diagnosis.search import AsGoodAs

# The trials hold no NaN and no infinity, so they cannot show that two values of these keys differ.
_ABOUT_SPECIALS = "nan_scale", "nan_element", "infinite_element", "nan_product", "nan_result"
_MOST_FOR_A_KEY, _MOST_RIVALS = 3, 12


class Rival(NamedTuple):
    """Another unit that the results allow."""

    changes: dict[str, object]  # what it has in place of the fit's choices, by the names of `choices_by_name`
    is_ordinary: bool  # whether it differs from the fit on ordinary data, and not only at the extremes


def choices_by_name(unit: Accumulator) -> dict[str, object]:
    """Return every choice that has an effect. An inner level's are named as in `terms.bits`."""
    return {
        "terms." * depth + key: value
        for depth, level in enumerate(levels_of(unit))
        for key, value in level.choices().items()
        if key != "terms"
    }


def rivals(
    unit: Accumulator, declared: Accumulator, moves: Moves, survey: DotSample, sample: DotSample
) -> list[Rival]:
    """Return neighbours of the unit that give the whole sample too, but differ on the trials aimed at it."""
    on_survey = AsGoodAs(unit, survey, survey.wrong(declared))
    on_sample = AsGoodAs(unit, sample, sample.wrong(declared))
    trials, own, found = _Trials(unit, sample), choices_by_name(unit), list[Rival]()
    for other in dict.fromkeys([*_neighbours(unit, moves), *_with_other_specials(unit, declared, moves)]):
        if other == unit or not (on_survey.is_plausible(other) and on_sample.is_plausible(other)):
            continue
        changes = {
            name: value for name, value in choices_by_name(other).items() if _is_news(name, value, own)
        }
        related = [rival for rival in found if rival.changes.keys() <= changes.keys()]
        if len(related) >= _MOST_FOR_A_KEY or any(rival.changes.keys() < changes.keys() for rival in related):
            continue
        is_special = not changes.keys().isdisjoint(_ABOUT_SPECIALS)
        trial = None if is_special else trials.first_that_separates(other)
        if changes and (is_special or trial) and on_survey(other) and on_sample(other):
            found.append(Rival(changes, is_ordinary=trial not in (None, "extremes")))
            if len(found) == _MOST_RIVALS:
                break
    return found


def _is_news(name: str, value: object, own: dict[str, object]) -> bool:
    """Return whether a rival's choice differs from the fit's, or from the default if the fit has none."""
    return bool(value != own.get(name, KEYS[name.rpartition(".")[2]].default))


def _neighbours(unit: Accumulator, moves: Moves) -> Iterator[Accumulator]:
    keys = [
        key for key in dict.fromkeys([*ADDING_KEYS, *EDGE_KEYS, *READING_KEYS]) if key not in _ABOUT_SPECIALS
    ]
    return (
        move(unit) for move in (*moves.of_keys(keys, unit), *moves.of_levels(unit), *moves.of_scaling(unit))
    )


def _with_other_specials(unit: Accumulator, declared: Accumulator, moves: Moves) -> Iterator[Accumulator]:
    keys = [key for key in _ABOUT_SPECIALS if getattr(unit, key) != getattr(declared, key)]
    return (move(unit) for move in moves.of_keys(keys, unit))


class _Trials:
    """The trials that a suite generated from the unit's design would have, and the unit's results on them."""

    def __init__(self, unit: Accumulator, sample: DotSample) -> None:
        self._unit, self._product = unit, sample.product

    @cached_property
    def _cases(self) -> dict[str, tuple[DotOperands, np.ndarray]]:
        operands = {
            name: each.operands(self._product)
            for name, each in aimed_trials(self._unit, self._product).items()
            if each.suits(self._product)
        }
        return {name: (each, all_results(self._unit, self._product, each)) for name, each in operands.items()}

    def first_that_separates(self, other: Accumulator) -> str | None:
        """Return the name of the first trial on which another unit gives other results."""
        for name, (operands, results) in self._cases.items():
            if unequal(all_results(other, self._product, operands), results).any():
                return name
        return None
