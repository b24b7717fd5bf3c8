"""Applies, undoes and compares changes to a converter's choices, one key at a time.

The meaning of each scale byte counts as a key of its own here, with TOML's dotted name: `scale_meanings.255`.
"""

from collections.abc import Iterable
from typing import Any

from tosa_mx.designs import Changes, Stage, keys_in
from tosa_mx.designs.converter import BYTE_MEANINGS, KEYS, Choices

MEANINGS = "scale_meanings"
USUAL = "usual"  # the meaning of a byte that the design does not list
# These keys hold the range in which a threshold lies. They steer the stimulus, and change no result.
BRACKET_KEYS = keys_in(KEYS, Stage.STIMULUS)
_PLAIN_KEYS = tuple(key for key in KEYS if key not in (MEANINGS, *BRACKET_KEYS))


def meaning_key(byte: int) -> str:
    """Return the dotted key, such as `scale_meanings.255`, that says what a unit takes a scale byte for."""
    return f"{MEANINGS}.{byte}"


def undotted_key(key: str) -> str:
    """Return the design key that a key belongs to: `scale_meanings` for `scale_meanings.255`, say."""
    return key.partition(".")[0]


def value_of(choices: Choices, key: str) -> Any:
    """Return the value that the choices have for a key.

    A dotted key such as `scale_meanings.255` gives the text of that scale byte's meaning, or "usual".
    """
    return getattr(choices, key) if key in KEYS else _meanings(choices).get(key, USUAL)


def applied(choices: Choices, changes: Changes) -> Choices:
    """Return a copy of the choices in which each key of `changes` has its new value.

    A dotted key such as `scale_meanings.255` sets one entry in the table of what scale bytes are taken for,
    and the value "usual" removes that entry.
    """
    if changes.keys() <= KEYS.keys():
        return choices.changed(changes)
    meanings = _meanings(choices) | {key: value for key, value in changes.items() if key not in KEYS}
    table = {key.partition(".")[2]: text for key, text in meanings.items() if text != USUAL}
    others = {key: value for key, value in changes.items() if key in KEYS}
    return choices.changed(others | {MEANINGS: BYTE_MEANINGS.read(table)})


def undone(choices: Choices, keys: Iterable[str], base: Choices) -> Choices:
    """Return a copy of the choices in which these keys are put back to the values that `base` has."""
    return applied(choices, {key: value_of(base, key) for key in keys})


def holds(choices: Choices, changes: Changes) -> bool:
    """Return whether the choices already have the value that `changes` gives for each of its keys."""
    return all(value_of(choices, key) == value for key, value in changes.items())


def differing(choices: Choices, base: Choices) -> dict[str, Any]:
    """Return each key in which `choices` differs from `base`, with its value in `choices`.

    Each entry of the table `scale_meanings` counts as a key of its own, such as `scale_meanings.255`. The
    keys that only steer the stimulus are left out.
    """
    ours, theirs = vars(choices), vars(base)
    changes = {key: ours[key] for key in _PLAIN_KEYS if ours[key] != theirs[key]}
    for key in _meanings(choices) | _meanings(base):
        if value_of(choices, key) != value_of(base, key):
            changes[key] = value_of(choices, key)
    return changes


def _meanings(choices: Choices) -> dict[str, str]:
    """Return what the choices take unusual scale bytes for, as in {"scale_meanings.255": "infinity"}."""
    return {meaning_key(byte): text for byte, text in BYTE_MEANINGS.write(choices.scale_meanings).items()}
