"""Choices as flat settings, which can be changed and undone one at a time.

The meaning of each scale byte is a setting of its own, under TOML's dotted key: `scale_meanings.255`.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

from tosa_mx.designs import Conversion
from tosa_mx.designs.converter import BYTE_MEANINGS, CHOICES, Changes, Choices
from tosa_mx.formats import BOOL, MXINT8, FloatFormat, IntFormat
from tosa_mx.numerics import is_real

MEANINGS = "scale_meanings"
USUAL = "usual"  # the meaning of a byte that the design does not list
# Brackets steer the stimulus, and change no result.
BRACKETS = "scale_rule_bracket", "tie_window_bracket"
# Each moves a few results by one step, so that one of them may pass for another.
FINE_POINTS = "sticky_bits", "tie_window", "half_added_in", "inputs_through", "results_through"
_PLAIN_KEYS = tuple(key for key in CHOICES if key not in (MEANINGS, *BRACKETS))


@cache
def keys_of(conversion: Conversion) -> frozenset[str]:
    """The choices that bear on it."""
    source, result = conversion.source, conversion.result
    has_specials = isinstance(source, FloatFormat) and source.nan_code is not None
    rounds = result is not BOOL and (is_real(source) or is_real(result))
    needs = {
        "subnormal_inputs": isinstance(source, FloatFormat),
        "nan": has_specials,
        "infinity": isinstance(source, FloatFormat) and source.has_infinity,
        "mxint8": MXINT8 in (source, result),
        "integer_range": source is MXINT8 or isinstance(result, IntFormat),
        "signedness": not is_real(source),
        "true_is": source is BOOL,
        "truth": result is BOOL,
        "relu": conversion.relu,
        **dict.fromkeys(("subnormal_results", "negative_zero"), isinstance(result, FloatFormat)),
        **dict.fromkeys(("rounding", "sticky_bits", "half_added_in"), rounds),
    }
    return frozenset(key for key in CHOICES if conversion.kind in CHOICES[key].kinds and needs.get(key, True))


def meaning_key(byte: int) -> str:
    return f"{MEANINGS}.{byte}"


def choice_key(key: str) -> str:
    return key.partition(".")[0]


def setting(choices: Choices, key: str) -> Any:
    return getattr(choices, key) if key in CHOICES else _meanings(choices).get(key, USUAL)


def applied(choices: Choices, changes: Changes) -> Choices:
    if changes.keys() <= CHOICES.keys():
        return choices.changed(changes)
    meanings = _meanings(choices) | {key: value for key, value in changes.items() if key not in CHOICES}
    table = {key.partition(".")[2]: text for key, text in meanings.items() if text != USUAL}
    others = {key: value for key, value in changes.items() if key in CHOICES}
    return choices.changed(others | {MEANINGS: BYTE_MEANINGS.read(table)})


def undone(choices: Choices, keys: Iterable[str], base: Choices) -> Choices:
    return applied(choices, {key: setting(base, key) for key in keys})


def holds(choices: Choices, changes: Changes) -> bool:
    return all(setting(choices, key) == value for key, value in changes.items())


def differing(choices: Choices, base: Choices) -> dict[str, Any]:
    """The changes that make `choices` of `base`."""
    ours, theirs = vars(choices), vars(base)
    changes = {key: ours[key] for key in _PLAIN_KEYS if ours[key] != theirs[key]}
    for key in _meanings(choices) | _meanings(base):
        if setting(choices, key) != setting(base, key):
            changes[key] = setting(choices, key)
    return changes


def _meanings(choices: Choices) -> dict[str, str]:
    return {meaning_key(byte): text for byte, text in BYTE_MEANINGS.write(choices.scale_meanings).items()}
