"""Infers the purpose of an array from its name."""

import re
from functools import lru_cache

Words = tuple[str, ...]

# Where many arrays share a module, the search for scales asks about each name once for every neighbour.
_remembered = lru_cache(maxsize=1 << 14)
_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")

# Each of these matches one whole word of a name.
SCALE = re.compile(r".*scal(e|ing).*|sf[sab]?|e8m0|a(bs)?max")
QUANTISATION = re.compile(
    rf"{SCALE.pattern}|scb|zp|q?zeros?|biases|codebooks?|exponents?|factors?|multipliers?"
)
_WEIGHT = re.compile(r"q?weights?|q?w|kernel|codes|trellis")
PACKED = re.compile(r"packed|blocks|q?data|codes|q?values?|q|quant(i[sz]ed)?|(mx|nv)?(fp|int)[468]")
OTHER_LAYER = re.compile(r".*norm.*|ln[0-9f]?|logit|lora")  # these have scales for reasons of their own
PARAMETER = re.compile(r"bias|b|mask|running|batches|lora")
ORDINARY = re.compile(rf"{PARAMETER.pattern}|weight|[0-9]+")
OF_ANY_WEIGHT = re.compile(r"scal(e|es|ing)|factors?|global|tensor|weights?|w|inv|(de)?quant|fp[48]|[0-9]")
_NOT_OF_WEIGHTS = re.compile(r"inputs?|outputs?|act|activations?|[kv]|kv|shape")
OWN_PURPOSE = re.compile(rf"{OTHER_LAYER.pattern}|{_NOT_OF_WEIGHTS.pattern}|layer|gamma|beta|freqs?")
# Scalars that models and training runs are known to keep for other reasons.
NO_FACTOR = re.compile(
    r"temp(erature)?|decay|ema|momentum|lr|rate|loss|epochs?|eps(ilon)?|[ar]?tol(erance)?|version|gate|dropout"
    r"|optim(izer)?"
)
_FACTOR = re.compile(r"scales?[0-9]?|scaling|factors?|q?zeros?")  # not `zp`, TOSA's own operand
_OF_A_FACTOR = re.compile(rf"{_FACTOR.pattern}|{OF_ANY_WEIGHT.pattern}|points?|per")


@_remembered
def words_of(name: str) -> Words:
    """Split a name into lower-case words: `fc1.weightScale_inv` gives fc1, weight, scale and inv."""
    return tuple(word.lower() for word in _BETWEEN_WORDS.split(name) if word)


def split_name(name: str) -> tuple[str, str]:
    """Split a name at its last dot or slash, into the module and the name within that module."""
    cut = max(name.rfind("."), name.rfind("/"))
    return name[: max(cut, 0)], name[cut + 1 :]


@_remembered
def has_word(pattern: re.Pattern[str], words: Words) -> bool:
    return any(map(pattern.fullmatch, words))


@_remembered
def is_weight(name: str) -> bool:
    words = words_of(split_name(name)[1])
    return has_word(_WEIGHT, words) or (bool(words) and bool(PACKED.fullmatch(words[-1])))


def is_named_like_scales(name: str) -> bool:
    return has_word(QUANTISATION, words_of(split_name(name)[1]))


def mentions_scales(text: str) -> bool:
    return has_word(SCALE, words_of(text))


def bears_on_values(companion: str, owner: str) -> bool:
    """Return whether the companion may be needed to decode its owner. A layer's `input_scale` is not."""
    if not has_word(_NOT_OF_WEIGHTS, words_of(companion)):
        return True
    if split_name(companion)[0] == split_name(owner)[0]:  # the `k` of `k_proj.k_scale` is its own word too
        companion, owner = split_name(companion)[1], split_name(owner)[1]
    return not has_word(_NOT_OF_WEIGHTS, tuple(set(words_of(companion)) - set(words_of(owner))))


def is_surely_a_factor(companion: str, owner: str) -> bool:
    """Return whether the companion's name leaves no doubt that it is a scale or zero point of its owner.

    For `w`, that is true of `w_scale_2` and `global_scale`, and false of `scale`, `w_scale_old` and `w_amax`.
    """
    (module, leaf), of_owner = split_name(companion), set(words_of(owner))
    is_beside = bool(module) and module == split_name(owner)[0]
    is_tied = is_beside or of_owner <= set(words_of(companion)) or is_global_scale(companion)
    return is_tied and _says_only_factor(words_of(leaf), of_owner)


def is_global_scale(name: str) -> bool:
    """Return whether the name is like `global_scale` or `per_tensor_scale`, which apply on top of others."""
    words = words_of(split_name(name)[1])
    return ("global" in words or "tensor" in words) and _says_only_factor(words, set())


def _says_only_factor(words: Words, of_owner: set[str]) -> bool:
    return has_word(_FACTOR, words) and all(map(_OF_A_FACTOR.fullmatch, set(words) - of_owner))
