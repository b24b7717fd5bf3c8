"""Finds the accumulators that give the same results as the fit, and yet differ from it on other data."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from tosa_mx.designs.accumulator import KEYS, Accumulator, DotOperands, DotProduct, all_results
from tosa_mx.diagnosis.addressing import unequal
from tosa_mx.diagnosis.dot_products.edits import levels_of
from tosa_mx.diagnosis.dot_products.key_changes import ADDING_KEYS, EDGE_KEYS, READING_KEYS
from tosa_mx.diagnosis.dot_products.moves import Moves
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.diagnosis.dot_products.trials import aimed_trials
from tosa_mx.diagnosis.search import AsGoodAs
from tosa_mx.numerics import Array

# The trials hold no NaN and no infinity, so they cannot show that two values of these keys differ.
_NAN_AND_INFINITY_KEYS = "nan_scale", "nan_element", "infinite_element", "nan_product", "nan_result"
_CASE_OF_EXTREMES = "extremes"  # This is the name of the aimed trial that is near overflow and underflow.
_MOST_FOR_THE_SAME_KEYS, _MOST_ALTERNATIVES = 3, 12


class Alternative(NamedTuple):
    """Other choices than the fit's, which the results allow too."""

    changes: dict[str, object]  # what it has in place of the fit's choices, by the paths of `choices_by_path`
    shows_on_ordinary_data: bool  # If not, it differs from the fit only at the extremes.


def choices_by_path(accumulator: Accumulator) -> dict[str, object]:
    """Return the value of every key that has an effect in any level, by paths such as `terms.bits`."""
    return {
        "terms." * depth + key: value
        for depth, level in enumerate(levels_of(accumulator))
        for key, value in level.choices().items()
        if key != "terms"
    }


def depth_and_key(path: str) -> tuple[int, str]:
    """Split a key's path, such as `terms.bits`, into its level's depth (0 is the outermost) and its name."""
    return path.count("."), path.rpartition(".")[2]


def value_or_default(choices: dict[str, object], path: str) -> object:
    """Return the value that `choices` has for a key's path, such as `terms.bits`, or that key's default."""
    return choices.get(path, KEYS[depth_and_key(path)[1]].default)


def alternatives_to(
    fit: Accumulator, declared: Accumulator, moves: Moves, survey: DotSample, sample: DotSample
) -> list[Alternative]:
    """Return a few small changes to the fit that explain the sample as well, but differ on other data.

    The other data is the random cases that a suite generated from the fit would add. Each change is tried
    first on `survey`, which is a small part of the sample. The results that `declared`, the design's
    accumulator, gets wrong tell most. A change is left out if it adds to one that is already listed.
    """
    is_as_good_on_survey = AsGoodAs(fit, survey, telling=survey.wrong(declared))
    is_as_good_on_sample = AsGoodAs(fit, sample, telling=sample.wrong(declared))
    next_suite, fitted, found = _NextSuite(fit, sample.product), choices_by_path(fit), list[Alternative]()
    for other in dict.fromkeys(_neighbours(fit, declared, moves)):
        # This is a quick test on a few results. The full test is slow, and comes last.
        if not (is_as_good_on_survey.is_plausible(other) and is_as_good_on_sample.is_plausible(other)):
            continue
        choices = choices_by_path(other).items()
        changes = {path: value for path, value in choices if value != value_or_default(fitted, path)}
        if not changes or _is_covered(changes, found):
            continue
        # Those cases hold no NaN or infinity, so a change in how these are treated is taken to show.
        is_about_nan = not changes.keys().isdisjoint(_NAN_AND_INFINITY_KEYS)
        separating_case = _CASE_OF_EXTREMES if is_about_nan else next_suite.first_case_that_separates(other)
        if separating_case and is_as_good_on_survey(other) and is_as_good_on_sample(other):
            found.append(Alternative(changes, shows_on_ordinary_data=separating_case != _CASE_OF_EXTREMES))
            if len(found) == _MOST_ALTERNATIVES:
                break
    return found


def _is_covered(changes: dict[str, object], found: list[Alternative]) -> bool:
    """Return whether a report needs no more alternatives that change these keys.

    It needs none if one already changes only some of the keys, or if several change exactly these.
    """
    same_keys = sum(each.changes.keys() == changes.keys() for each in found)
    return same_keys >= _MOST_FOR_THE_SAME_KEYS or any(each.changes.keys() < changes.keys() for each in found)


def _neighbours(fit: Accumulator, declared: Accumulator, moves: Moves) -> Iterator[Accumulator]:
    """Return the accumulators that are one move from the fit: in a key, in its levels, or in where it scales.

    A key about NaN or infinity is moved only if the fit differs there from `declared`, the design's.
    """
    all_keys = dict.fromkeys([*ADDING_KEYS, *EDGE_KEYS, *READING_KEYS])
    keys = [key for key in all_keys if key not in _NAN_AND_INFINITY_KEYS]
    nan_keys = [key for key in _NAN_AND_INFINITY_KEYS if getattr(fit, key) != getattr(declared, key)]
    lists = (
        moves.of_keys(keys, fit),
        moves.of_levels(fit),
        moves.of_scaling(fit),
        moves.of_keys(nan_keys, fit),
    )
    return (neighbour for each in lists for move in each if (neighbour := move(fit)) != fit)


class _NextSuite:
    """The cases that a suite generated from the fit would add, and the fit's results on them."""

    def __init__(self, fit: Accumulator, product: DotProduct) -> None:
        """Keep the fit and its dot product. The cases aimed at the fit are made when first needed."""
        self._fit, self._product = fit, product

    @cached_property
    def _cases(self) -> dict[str, tuple[DotOperands, Array]]:
        """Return, by name, the operands of each case that the suite would add, and the fit's results on them.

        A trial is the recipe for one such case: random sums whose small terms lie about as far below the
        large ones as the fit's adders are wide, so that a slightly different adder gives other results.
        """
        trials = aimed_trials(self._fit, self._product)
        operands = {
            name: each.operands(self._product) for name, each in trials.items() if each.suits(self._product)
        }
        return {name: (each, all_results(self._fit, self._product, each)) for name, each in operands.items()}

    def first_case_that_separates(self, other: Accumulator) -> str | None:
        """Return the name of the first case in which another accumulator differs from the fit, or None."""
        for name, (operands, results) in self._cases.items():
            if unequal(all_results(other, self._product, operands), results).any():
                return name
        return None
