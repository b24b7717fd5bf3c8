"""What the search needs to know about a converter: where to start, and which moves to try.

An encoder's scales are fitted first. Its elements are then fitted under the scales that it really gave.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product

import numpy as np

from tosa_mx.designs import Changes, Conversion, Stage, keys_in
from tosa_mx.designs.converter import KEYS, TOSA, Choices
from tosa_mx.diagnosis.casts.changes import applied, choice_key, differing, holds, undone
from tosa_mx.diagnosis.casts.element_measures import aligned, has_random_signs, measured_elements
from tosa_mx.diagnosis.casts.names import known_names
from tosa_mx.diagnosis.casts.sample import AFFECTING_THE_SCALE, CHOOSING_THE_SCALE, Sample, ScalesOnly
from tosa_mx.diagnosis.casts.scale_measures import measured_scales
from tosa_mx.diagnosis.search import Move, Pass
from tosa_mx.formats import F32

SPECIALS_KEYS = frozenset(name for name, key in KEYS.items() if key.is_about_specials)
_MOST_GUARD_BITS = 8  # that are tried with each rounding mode


@dataclass(frozen=True)
class CastMeasurements:
    """The search's `Measurements` of one conversion."""

    sample: Sample
    declared: Choices

    def starts(self) -> list[Callable[[Choices], list[Choices]]]:
        """Start from the closest known fit, and then from the design in case that fit misleads."""
        return [
            lambda closest: [aligned(self.sample, closest)],
            lambda _: [aligned(self.sample, self.declared)],
        ]

    def passes(self, _: Choices) -> list[Pass[Choices]]:
        """Return a pass for an encoder's scales, one for the elements, and one for their guard bits."""
        scales = [Pass(ScalesOnly(self.sample), self._scale_moves)] if self.sample.encodes else []
        return [*scales, Pass(self.sample, self._element_moves), Pass(self.sample, self._guard_bit_moves)]

    def simplifications(self, choices: Choices) -> list[Move[Choices]]:
        """Return moves that undo each changed key: alone, and with the keys that can hide it."""
        changed = differing(choices, self.declared)
        groups: list[tuple[str, ...]] = [(key,) for key in changed]
        groups += [(key, *KEYS[key].moves_with) for key in changed if key in KEYS and KEYS[key].moves_with]
        return [partial(undone, keys=keys, base=self.declared) for keys in groups]

    def _scale_moves(self, choices: Choices) -> list[Move[Choices]]:
        """Return the moves that may explain more of an encoder's scales."""
        listed = listed_changes(self.sample.conversion, of_scales=True)
        return self._moves(choices, [*measured_scales(self.sample, choices), *listed])

    def _element_moves(self, choices: Choices) -> list[Move[Choices]]:
        """Return the moves that may explain more of the elements."""
        changes = list(measured_elements(self.sample, choices))
        if not has_random_signs(self.sample):  # No choice explains noise, and it is the slowest to search.
            changes += listed_changes(self.sample.conversion, of_scales=False)
        return self._moves(choices, changes)

    def _guard_bit_moves(self, choices: Choices) -> list[Move[Choices]]:
        """Return moves to each rounding mode with each number of guard bits, since either can hide the other.

        They are worth trying only if the fit rounds in a way of its own, and finite results are still wrong.
        """
        plain = {key: getattr(TOSA, key) for key in keys_in(KEYS, Stage.ROUNDING, Stage.PRECISION)}
        wrong = self.sample.misses(choices).elements & np.isfinite(self.sample.numbers)
        if holds(choices, plain) or not wrong.any():
            return []
        pairs = product(KEYS["rounding"].words, ("all", *range(1, _MOST_GUARD_BITS + 1)))
        return self._moves(choices, [plain | {"rounding": mode, "sticky_bits": bits} for mode, bits in pairs])

    def _moves(self, choices: Choices, changes: Sequence[Changes]) -> list[Move[Choices]]:
        """Return moves that make the given changes or restore one of TOSA's choices, simplest first."""
        restoring = [{key: value} for key, value in differing(TOSA, choices).items()]
        useful = [each for each in (*restoring, *changes) if is_worth_trying(self.sample, choices, each)]
        if not self.sample.errors(choices)[self.sample.has_specials].any():
            useful = [change for change in useful if not SPECIALS_KEYS.issuperset(change)]

        def complexity(change: Changes) -> int:
            # An arbitrary number can imitate many things, so it counts for more than a word.
            new_values = [value for key, value in change.items() if not holds(choices, {key: value})]
            return sum(5 if isinstance(value, float) else 1 for value in new_values)

        return [partial(applied, changes=change) for change in sorted(useful, key=complexity)]


@cache
def listed_changes(conversion: Conversion, of_scales: bool) -> tuple[Changes, ...]:
    """Return the changes that need no measuring: every named finding, and every word of every key.

    `of_scales` selects those that can change an encoder's scales, and otherwise those that change elements.
    """

    def is_relevant(change: Changes) -> bool:
        keys = set(map(choice_key, change))
        if conversion.source is F32 and "input" in change.values():  # That is the same as "f32" or "exact".
            return False
        if conversion.source.bits == 8 and change.get("half_added_in") == "input":  # Nobody adds in fp8.
            return False
        if of_scales:
            return not keys.isdisjoint(AFFECTING_THE_SCALE)
        return not (conversion.has_scales("result") and keys <= CHOOSING_THE_SCALE)

    changes = [variant for named in known_names(conversion) for variant in named.variants]
    changes += [{key.name: word} for key in KEYS.values() if key.applies_to(conversion) for word in key.words]
    distinct = {tuple(sorted(change.items())): change for change in changes}
    return tuple(sorted(filter(is_relevant, distinct.values()), key=len))


def is_worth_trying(sample: Sample, choices: Choices, change: Changes) -> bool:
    """Return whether the change is new to these choices, and would make a finding that does not mislead.

    It would mislead to say that an encoder takes NaN for Inf if it mishandles Inf too, or the reverse.
    """
    if holds(choices, change):
        return False
    if sample.encodes and change.get("nan") == "infinity":
        return choices.infinity_scale == TOSA.infinity_scale
    if sample.encodes and change.get("infinity") == "nan":
        return differing(choices, TOSA).keys().isdisjoint({"nan", "nan_scale", "specials_found"})
    return True
