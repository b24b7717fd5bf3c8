"""States an accumulator's choices in words, from the wording in the table of keys."""

from tosa_mx.designs import lane_words
from tosa_mx.designs.accumulator import KEYS, Accumulator

_ROUNDINGS = {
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


def phrase(unit: Accumulator, key: str) -> str:
    """Return the words in which a report states the unit's choice for a key."""
    value, wording = getattr(unit, key), KEYS[key].wording
    words = lane_words(value) if isinstance(value, tuple) else str(value).replace("-rounding", " rounding")
    return str(wording.get(value) or wording[...].format((_ROUNDINGS | _READINGS).get(value, words)))
