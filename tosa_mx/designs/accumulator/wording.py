"""States one choice of an accumulator in words, for a report or for a comment in a saved design."""

from tosa_mx.designs.accumulator.operations import FixedPoint
from tosa_mx.designs.accumulator.record import KEYS, Accumulator
from tosa_mx.designs.accumulator.types import number_type
from tosa_mx.designs.blocks import lane_words

ROUNDING_WORDS = {
    "ties-even": "to nearest, ties to even",
    "ties-away": "to nearest, ties away from zero",
    "ties-toward-zero": "to nearest, ties toward zero",
    "ties-upward": "to nearest, ties up",
    "ties-downward": "to nearest, ties down",
    "ties-to-odd": "to nearest, ties to odd",
    "toward-zero": "toward zero",
    "away-from-zero": "away from zero",
    "downward": "down, as a shift of two's complement does",
    "upward": "upward",
    "to-odd": "to odd, with a sticky bit",
    "same": "as it does other sums",
}
_READINGS = {
    "nan": "NaN",
    "number": "an ordinary number",
    "one": "1",
    "largest": "the largest finite one",
}


def choice_words(level: Accumulator, key: str) -> str:
    """Return a phrase that says what the level does, such as "takes groups of 16"."""
    value, wording = getattr(level, key), KEYS[key].wording
    if key == "sum" and isinstance(level.terms, Accumulator):
        return str(wording[value]).replace("the products", "the inner sums")
    if value in wording:
        return str(wording[value])
    if isinstance(value, tuple):
        words = lane_words(value)
    elif key == "type":
        words = type_words(value)
    else:
        words = (ROUNDING_WORDS | _READINGS).get(value, str(value).replace("-rounding", " rounding"))
    return str(wording[...].format(words))


def type_words(name: str) -> str:
    """Return the name of a total's type, explained unless it is well known."""
    format = number_type(name)
    if isinstance(format, FixedPoint):
        return f"fixed point on a grid of 2^{-format.fraction_bits} ({name})"
    return f"{name} ({format.fraction_bits} fraction bits)" if name.startswith("e") else name
