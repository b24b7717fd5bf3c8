"""Groups the choices in which a fit differs from the design, and gives each group a name."""

from functools import cache
from typing import NamedTuple

from tosa_mx.designs import Changes, Conversion, assignment
from tosa_mx.designs.converter import KEYS, Choices
from tosa_mx.diagnosis.casts.changes import differing, holds, value_of
from tosa_mx.diagnosis.casts.names import (
    Named,
    bias_error,
    filled_in,
    known_names,
    lanes_left_out,
    scale_meaning,
)


class NamedChange(NamedTuple):
    """One named way in which a fit differs from the design."""

    name: str
    description: str
    keys: tuple[str, ...]
    synonyms: tuple[str, ...]  # other names for the very same changes, in this conversion


def named_changes(conversion: Conversion, choices: Choices, declared: Choices) -> list[NamedChange]:
    """Name all the differences, in the table's order. A name that covers more keys is preferred."""
    changes = differing(choices, declared)
    measured = [_worded(conversion, key, choices, declared) for key in changes]
    listed = _by_key(conversion)
    candidates = [each for key in changes for each in listed.get(key, ())]
    candidates += [(named, variant) for named in measured for variant in named.variants]
    fitting = [(named, variant.keys()) for named, variant in candidates if holds(choices, variant)]
    found, left = [], set(changes)
    while left:
        named, keys = max(fitting, key=lambda entry: (len(left & entry[1]), -len(entry[1] - left)))
        same = {
            each.name: None for each, others in fitting if others == keys and each not in (named, *measured)
        }
        taken = tuple(key for key in changes if key in left & keys)
        found.append(NamedChange(named.name, named.description, taken, tuple(same)))
        left -= keys
    return sorted(found, key=lambda change: list(changes).index(change.keys[0]))


@cache
def _by_key(conversion: Conversion) -> dict[str, list[tuple[Named, Changes]]]:
    """Return, for each key, the variants of named faults that change it."""
    index: dict[str, list[tuple[Named, Changes]]] = {}
    for named in known_names(conversion):
        for variant in named.variants:
            for key in variant:
                index.setdefault(key, []).append((named, variant))
    return index


def _worded(conversion: Conversion, key: str, choices: Choices, declared: Choices) -> Named:
    """Name a key's value, whether or not the list of named faults has it."""
    value = value_of(choices, key)
    if key not in KEYS:
        return scale_meaning(int(key.partition(".")[2]), value, conversion)
    if key == "maximum_without":
        return lanes_left_out(value)
    if key in ("highest_scale", "above_highest") and choices.above_highest != "clamped":
        return _past_the_highest(choices)
    changes, name, description = {key: value}, f"{key}={str(value).lower()}", assignment(key, value)
    if isinstance(value, str | bool) or value == KEYS[key].default:
        description += f", where the design has {assignment(key, value_of(declared, key))}"
    elif wording := KEYS[key].wording.get(...):
        return filled_in(KEYS[key].wording.get(value, wording), key, (value,), conversion)
    elif key == "bias_error":
        return bias_error(value, conversion)
    elif key == "scale_rule":
        verb = "passes" if choices.on_threshold == "stays" else "reaches"
        name, changes["on_threshold"] = f"step-at-{value!r}", choices.on_threshold
        description = f"a scale that steps up where the maximum's significand {verb} {value!r}"
    elif key in ("lowest_scale", "highest_scale"):
        end, side = ("low", "above") if key == "lowest_scale" else ("high", "below")
        name, description = f"{end}-clamp-{value}", f"a scale that is held at byte {value} or {side}"
        if end == "low" and choices.below_lowest != "clamped":
            description = f"a lowest scale of byte {value}"
        description += ", before the bias error" if choices.bias_error else ""
    return Named(name, description, (changes,))


def _past_the_highest(choices: Choices) -> Named:
    """Name the highest scale together with what happens above it, for a scale that is not clamped there."""
    highest, beyond = choices.highest_scale, choices.above_highest
    outcomes: dict[str | int, str] = {"nan": "becomes NaN", "wraps": "is not clamped"}
    outcome = outcomes.get(beyond, f"becomes byte {beyond}, with zero elements,")
    changes = {"highest_scale": highest, "above_highest": beyond}
    return Named(f"above-{highest}-{beyond}", f"a scale that {outcome} above byte {highest}", (changes,))
