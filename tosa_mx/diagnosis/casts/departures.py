"""Sorts the settings in which a fit differs from the design into departures that have a name each."""

from functools import cache
from typing import NamedTuple

from tosa_mx.designs import CastKind, Conversion, assignment
from tosa_mx.designs.converter import CHOICES, TOSA, Changes, Choices
from tosa_mx.diagnosis.casts.element_names import sticky_bits
from tosa_mx.diagnosis.casts.named import Named
from tosa_mx.diagnosis.casts.names import named_departures
from tosa_mx.diagnosis.casts.scale_names import bias_error, lanes_left_out, scale_meaning, zero_block
from tosa_mx.diagnosis.casts.settings import differing, holds, setting


class Departure(NamedTuple):
    name: str
    description: str
    keys: tuple[str, ...]
    synonyms: tuple[str, ...]  # other names for the very same changes, in this conversion


def departures(conversion: Conversion, choices: Choices, declared: Choices) -> list[Departure]:
    """The name that covers most is taken first. They come in the order of a design's keys."""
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
        found.append(Departure(named.name, named.description, taken, tuple(same)))
        left -= keys
    return sorted(found, key=lambda departure: list(changes).index(departure.keys[0]))


@cache
def _by_key(conversion: Conversion) -> dict[str, list[tuple[Named, Changes]]]:
    index: dict[str, list[tuple[Named, Changes]]] = {}
    for named in named_departures(conversion):
        for variant in named.variants:
            for key in variant:
                index.setdefault(key, []).append((named, variant))
    return index


def _worded(conversion: Conversion, key: str, choices: Choices, declared: Choices) -> Named:
    """For any value of any setting."""
    value = setting(choices, key)
    if key not in CHOICES:
        return scale_meaning(int(key.partition(".")[2]), value, conversion.kind is CastKind.ENCODE)
    if key == "maximum_without":
        return lanes_left_out(value)
    if key in ("highest_scale", "above_highest") and choices.above_highest != "clamped":
        return _past_the_highest(choices)
    if isinstance(value, str | bool) or value == getattr(TOSA, key):
        description = (
            f"{assignment(key, value)}, where the design has {assignment(key, setting(declared, key))}"
        )
        return Named(f"{key}={str(value).lower()}", description, ({key: value},))
    if key == "zero_block_scale":
        return zero_block(value)
    if key == "sticky_bits":
        return sticky_bits(value)
    if key == "bias_error":
        return bias_error(value, conversion)
    if key == "scale_rule":
        verb = "passes" if choices.on_threshold == "stays" else "reaches"
        description = f"a scale that steps up where the maximum's significand {verb} {value!r}"
        return Named(f"step-at-{value!r}", description, ({key: value, "on_threshold": choices.on_threshold},))
    unbiased = ", before the bias error" if choices.bias_error else ""
    lowest = f"a scale that is held at byte {value} or above"
    if choices.below_lowest != "clamped":
        lowest = f"a lowest scale of byte {value}"
    name, description = {
        "scale_offset": (
            f"scale{value:+}",
            f"a scale that is {abs(value)} steps too {'high' if value > 0 else 'low'}",
        ),
        "lowest_scale": (f"low-clamp-{value}", lowest + unbiased),
        "highest_scale": (f"high-clamp-{value}", f"a scale that is held at byte {value} or below{unbiased}"),
        "nan_scale": (f"nan-scale-{value}", f"scale byte {value} for a block with NaN"),
        "infinity_scale": (f"infinity-scale-{value}", f"scale byte {value} for a block with Inf"),
        "largest_element": (f"largest-{value:.9g}", f"elements that saturate at {value:.9g}"),
        "tie_window": (f"tie-window-{value!r}", f"anything within {value!r} of a tie taken for a tie"),
    }.get(key, (f"{key}={value}", assignment(key, value)))
    return Named(name, description, ({key: value},))


def _past_the_highest(choices: Choices) -> Named:
    """The scale is not held there, so the limit and what lies beyond it are one departure."""
    highest, beyond = choices.highest_scale, choices.above_highest
    outcomes: dict[str | int, str] = {"nan": "becomes NaN", "wraps": "is not clamped"}
    outcome = outcomes.get(beyond, f"becomes byte {beyond}, with zero elements,")
    changes = {"highest_scale": highest, "above_highest": beyond}
    return Named(f"above-{highest}-{beyond}", f"a scale that {outcome} above byte {highest}", (changes,))
