"""Groups the choices in which a fit differs from the design, and gives each group a name."""

from typing import NamedTuple

from tosa_mx.designs import Conversion, assignment
from tosa_mx.designs.converter import KEYS, Choices
from tosa_mx.diagnosis.casts.changes import differing, holds, value_of
from tosa_mx.diagnosis.casts.names import (
    ANY_NUMBER,
    Named,
    bias_error_fault,
    fault_from_template,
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
    """Group the keys in which `choices` differs from the design, `declared`, and name each group as a fault.

    A fault has variants, each a set of choices that amounts to it. The faults to choose from are the known
    ones of which `choices` has a variant, and one made up for each single key.
    The fault that covers the most keys which still lack a name is taken first, and among equals the one with
    the fewest other keys. Known faults with just the same keys become its synonyms.
    """
    changes = differing(choices, declared)
    made_up = [_fault_for_key(conversion, key, choices, declared) for key in changes]
    present = [
        (fault, variant.keys())
        for fault in (*known_names(conversion), *made_up)
        for variant in fault.variants
        if not changes.keys().isdisjoint(variant) and holds(choices, variant)
    ]
    found, unnamed = [], set(changes)
    while unnamed:
        best, keys = max(present, key=lambda pair: (len(unnamed & pair[1]), -len(pair[1] - unnamed)))
        synonyms = [fault.name for fault, own in present if own == keys and fault not in (best, *made_up)]
        covered = tuple(key for key in changes if key in unnamed & keys)
        found.append(NamedChange(best.name, best.description, covered, tuple(dict.fromkeys(synonyms))))
        unnamed -= keys
    return sorted(found, key=lambda change: list(changes).index(change.keys[0]))


def _fault_for_key(conversion: Conversion, key: str, choices: Choices, declared: Choices) -> Named:
    """Return a fault, with an identifier and a description, for the value that `choices` gives one key.

    Numbers, lanes, the meaning of a scale byte and a scale that is not clamped at the top get words of their
    own, from the table of keys or from here. Any other word, a flag, or a number that is the key's default is
    stated as `key = value`, beside the value in the design, `declared`.
    """
    value = value_of(choices, key)
    if key not in KEYS:  # It is the meaning of one scale byte, such as `scale_meanings.255`.
        return scale_meaning(int(key.partition(".")[2]), value, conversion)
    if key == "maximum_without":
        return lanes_left_out(value)
    if key in ("highest_scale", "above_highest") and choices.above_highest != "clamped":
        return _unclamped_top_fault(choices)
    changes, name, description = {key: value}, f"{key}={str(value).lower()}", assignment(key, value)
    if isinstance(value, str | bool) or value == KEYS[key].default:
        description += f", where the design has {assignment(key, value_of(declared, key))}"
    elif ANY_NUMBER in (templates := KEYS[key].wording):
        template = templates.get(value, templates[ANY_NUMBER])  # Some numbers have words of their own.
        return fault_from_template(template, key, (value,), conversion)
    elif key == "bias_error":
        return bias_error_fault(value, conversion)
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


def _unclamped_top_fault(choices: Choices) -> Named:
    """Return the fault of an encoder whose scale is not clamped at its highest byte.

    Its identifier and description give that byte, and what becomes of a scale above it. It may turn into NaN.
    It may wrap, which is worded as "is not clamped". Or it may turn into a fixed byte, and all the block's
    elements then become zero.
    """
    highest, beyond = choices.highest_scale, choices.above_highest
    outcomes: dict[str | int, str] = {"nan": "becomes NaN", "wraps": "is not clamped"}
    outcome = outcomes.get(beyond, f"becomes byte {beyond}, with zero elements,")
    changes = {"highest_scale": highest, "above_highest": beyond}
    return Named(f"above-{highest}-{beyond}", f"a scale that {outcome} above byte {highest}", (changes,))
