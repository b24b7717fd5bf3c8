"""Fits choices to a converter's results, by telling the search where to start and which moves to try.

An encoder's scales are fitted first. Its elements are then fitted under the scales that it really gave.
"""

from collections.abc import Sequence
from functools import cache, partial
from itertools import product

import numpy as np

from tosa_mx.designs import Changes, Conversion, Stage, keys_in
from tosa_mx.designs.converter import KEYS, TOSA, Choices
from tosa_mx.diagnosis.casts.changes import applied, differing, holds, undone, undotted_key
from tosa_mx.diagnosis.casts.element_measures import (
    has_random_signs,
    measured_elements,
    with_lane_order_and_bias,
)
from tosa_mx.diagnosis.casts.names import known_names
from tosa_mx.diagnosis.casts.sample import AFFECTING_ONLY_THE_SCALE, AFFECTING_THE_SCALE, Sample, ScalesOnly
from tosa_mx.diagnosis.casts.scale_measures import measured_scales
from tosa_mx.diagnosis.search import AsGoodAs, Move, Pass, closest, descend, minimise, score
from tosa_mx.formats import F32
from tosa_mx.numerics import Array

_MOST_STICKY_BITS = 8  # the largest number for `sticky_bits` that is tried with each rounding mode


def best_fit(sample: Sample, declared: Choices, known: Sequence[Choices], wrong: Array) -> Choices:
    """Return the choices that explain most of a converter's results, with the fewest changes to the design.

    `declared` is the design, and `wrong` marks the rows of `sample` that it does not give. The search starts
    from the closest of the `known` choices, such as the fits of the converter's other conversions. In case
    those mislead, it starts again from the design if any result is left unexplained.
    """
    passes = [Pass(sample, partial(moves, sample)) for moves in (_element_moves, _rounding_and_sticky_moves)]
    if sample.encodes:
        passes.insert(0, Pass(ScalesOnly(sample), partial(_scale_moves, sample)))
    best = closest(sample, known, wrong)
    for start in dict.fromkeys([best, declared]):
        if score(sample, best):
            best = min(
                best, descend(with_lane_order_and_bias(sample, start), passes), key=partial(score, sample)
            )
    return simplified(sample, best, declared, wrong)


def simplified(sample: Sample, choices: Choices, declared: Choices, wrong: Array) -> Choices:
    """Return `choices` after putting each key back to the design's value, if no row gets worse by that.

    `declared` is the design. `wrong` marks the rows of `sample` that it does not give, and a few of those are
    checked first, for speed. Each key is put back alone, and also together with the keys that it
    `moves_with`, as `rounding` does with `sticky_bits`, because one of those can hide the other.
    """

    def undoing_moves(current: Choices) -> list[Move[Choices]]:
        """Return functions that each put back one changed key, alone or with the keys that it moves with."""
        changed = differing(current, declared)
        groups: list[tuple[str, ...]] = [(key,) for key in changed]
        groups += [(key, *KEYS[key].moves_with) for key in changed if key in KEYS and KEYS[key].moves_with]
        return [partial(undone, keys=keys, base=declared) for keys in groups]

    return minimise(AsGoodAs(fit=choices, results=sample, telling=wrong), undoing_moves)


def _scale_moves(sample: Sample, choices: Choices) -> list[Move[Choices]]:
    """Return the changes to `choices` that the search should try, to explain more of an encoder's scales.

    They are those that the wrong scales in `sample` suggest, a fixed list of common ones, and those that put
    a key back to TOSA's value. Any that would change nothing, or would make a misleading finding, is dropped.
    """
    listed = listed_changes(sample.conversion, of_scales=True)
    return _useful_moves(sample, choices, [*measured_scales(sample, choices), *listed])


def _element_moves(sample: Sample, choices: Choices) -> list[Move[Choices]]:
    """Return the changes to `choices` that the search should try, to explain more of a converter's elements.

    They are those that the wrong elements in `sample` suggest, a fixed list of common ones, and those that
    put a key back to TOSA's value. Any that would change nothing, or would make a misleading finding, is
    dropped. The fixed list is left out if the results are noise, since it would match a few by chance.
    """
    changes = list(measured_elements(sample, choices))
    if not has_random_signs(sample):
        changes += listed_changes(sample.conversion, of_scales=False)
    return _useful_moves(sample, choices, changes)


def _rounding_and_sticky_moves(sample: Sample, choices: Choices) -> list[Move[Choices]]:
    """Return changes for the search to try: each rounding mode together with each value of `sticky_bits`.

    That key is how many bits below the last place the rounding sees. Either key can hide the other, so
    changing one at a time may not find them. Each change resets the other keys of rounding and precision to
    TOSA's. The list is empty unless `choices` already differs from TOSA in such a key, and still misses some
    results of finite inputs.
    """
    as_tosa = {key: getattr(TOSA, key) for key in keys_in(KEYS, Stage.ROUNDING, Stage.PRECISION)}
    wrong = sample.misses(choices).elements & np.isfinite(sample.input_values)
    if holds(choices, as_tosa) or not wrong.any():
        return []
    pairs = product(KEYS["rounding"].words, ("all", *range(1, _MOST_STICKY_BITS + 1)))
    return _useful_moves(
        sample, choices, [as_tosa | {"rounding": mode, "sticky_bits": n} for mode, n in pairs]
    )


def _useful_moves(sample: Sample, choices: Choices, changes: Sequence[Changes]) -> list[Move[Choices]]:
    """Return the search's moves for some changes to `choices`: a function that makes each, simplest first.

    A move is added for each key that could go back to TOSA's value. A change is dropped if `choices` already
    has it, or if it would make a misleading finding, such as "NaN taken for infinity" for an encoder that
    gets the scale of Inf wrong too.
    """
    restoring = [{key: tosa_value} for key, tosa_value in differing(TOSA, choices).items()]
    useful = [each for each in (*restoring, *changes) if is_worth_trying(sample, choices, each)]

    def complexity(change: Changes) -> int:
        """Count the values that the change alters. A float can imitate many faults, so it counts as five."""
        new_values = [value for key, value in change.items() if not holds(choices, {key: value})]
        return sum(5 if isinstance(value, float) else 1 for value in new_values)

    return [partial(applied, changes=change) for change in sorted(useful, key=complexity)]


@cache
def listed_changes(conversion: Conversion, of_scales: bool) -> tuple[Changes, ...]:
    """Return the changes to a design that the search tries without measuring anything, shortest first.

    They are the choices of every named fault, and every listed value of every key that the conversion has.
    `of_scales` selects those that can change an encoder's scales, and otherwise those that change elements.
    """

    def is_relevant(change: Changes) -> bool:
        """Return whether the change makes sense for this input type, and affects what `of_scales` selects."""
        keys = set(map(undotted_key, change))  # `scale_meanings.255` counts as `scale_meanings`.
        # The value "input" stands for the input's own type. For f32, that repeats "f32" or "exact".
        if conversion.source is F32 and "input" in change.values():
            return False
        if conversion.source.bits == 8 and change.get("half_added_in") == "input":  # Nobody adds in fp8.
            return False
        if of_scales:
            return not keys.isdisjoint(AFFECTING_THE_SCALE)
        return not (conversion.has_scales("result") and keys <= AFFECTING_ONLY_THE_SCALE)

    changes = [variant for named in known_names(conversion) for variant in named.variants]
    changes += [{key.name: word} for key in KEYS.values() if key.applies_to(conversion) for word in key.words]
    distinct = {tuple(sorted(change.items())): change for change in changes}
    return tuple(sorted(filter(is_relevant, distinct.values()), key=len))


def is_worth_trying(sample: Sample, choices: Choices, change: Changes) -> bool:
    """Return whether a change would alter `choices`, and would make a finding that does not mislead.

    To say that an encoder treats NaN as Inf suggests that it treats Inf as TOSA does, and the same goes for
    the reverse. Either change is therefore tried only while the keys that decide the scale of the other
    special value are as in TOSA.
    """
    if holds(choices, change):
        return False
    if sample.encodes and change.get("nan") == "infinity":  # NaN is treated as Inf.
        return choices.infinity_scale == TOSA.infinity_scale
    if sample.encodes and change.get("infinity") == "nan":  # Inf is treated as NaN.
        keys_for_nan = {"nan", "nan_scale", "specials_found"}
        return keys_for_nan.isdisjoint(differing(choices, TOSA))
    return True
