"""The changes worth trying in a conversion, other than those that are measured."""

from functools import cache

from tosa_mx.designs import Conversion
from tosa_mx.designs.converter import CHOICES, MAXIMUM_KEYS, READING_KEYS, TOSA, Changes, Choices
from tosa_mx.diagnosis.casts.names import named_departures
from tosa_mx.diagnosis.casts.settings import choice_key, differing, keys_of
from tosa_mx.formats import F32

_SCALE_KEYS = frozenset(
    {"scale_rule", "on_threshold", "threshold_type", "ratio_type", "log2_type", "log2_of", "scale_offset"}
    | {"lowest_scale", "highest_scale", "below_lowest", "above_highest", "bias_error_wraps", "scale_from"}
    | {"ratio_underflow", "zero_block_scale", "nan_scale", "infinity_scale", *MAXIMUM_KEYS}
)
_MOVING_SCALES = _SCALE_KEYS | {*READING_KEYS, "bias_error"}


@cache
def listed_moves(conversion: Conversion, of_scales: bool) -> tuple[Changes, ...]:
    """Each word of each choice, and each departure that has a name. The shortest come first."""
    moves: list[Changes] = [each for named in named_departures(conversion) for each in named.variants]
    moves += [{key: word} for key in CHOICES if key in keys_of(conversion) for word in CHOICES[key].words]
    distinct = {tuple(sorted(move.items())): move for move in moves}
    return tuple(sorted((move for move in distinct.values() if _suits(move, conversion, of_scales)), key=len))


def rests_on_another(move: Changes, choices: Choices) -> bool:
    """To say that NaN is taken for Inf would mislead, where Inf is itself mishandled; and the reverse."""
    if move.get("nan") == "infinity":
        return choices.infinity_scale != TOSA.infinity_scale
    of_nan = "nan", "nan_scale", "specials_found"
    return move.get("infinity") == "nan" and not differing(choices, TOSA).keys().isdisjoint(of_nan)


def _suits(move: Changes, conversion: Conversion, of_scales: bool) -> bool:
    keys = set(map(choice_key, move))
    if conversion.source is F32 and "input" in move.values():  # which is then "f32", or exact
        return False
    if conversion.source.bits == 8 and move.get("half_added_in") == "input":
        return False
    if of_scales:
        return not keys.isdisjoint(_MOVING_SCALES)
    return not (conversion.has_scales("result") and keys <= _SCALE_KEYS)
