"""The faults that have a name, in JSON and in a sentence.

Most names come from the wording in the table of keys. This module adds those that span several keys, or
whose words depend on the value. A fault without a name is still found, and is stated as `key = value`.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from tosa_mx.designs import LANE_COUNT, CastKind, Changes, Conversion, Name, lane_words
from tosa_mx.designs.converter import KEYS, NARROWINGS
from tosa_mx.diagnosis.casts.changes import choice_key, meaning_key
from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import NAN_SCALE, limit_of


class Named(NamedTuple):
    """A fault with a name. It has several variants if the name leaves a detail open."""

    name: str
    description: str  # a phrase that follows "matches"
    variants: tuple[Changes, ...]


def with_details(name: str, description: str, base: Changes, *details: Changes) -> Named:
    """Return a named fault that consists of the choices in `base`, with or without one of the `details`.

    A detail is a further choice that often comes with the fault, and that its name covers as well.
    """
    return Named(name, description, (base, *({**base, **detail} for detail in details)))


@cache
def known_names(conversion: Conversion) -> tuple[Named, ...]:
    """Return the faults with a name that a converter can have in this conversion, ordered as their keys are.

    A fault has one or more variants, each a set of choices. Those with a key that the conversion lacks are
    dropped, and so is a fault that has no variant left.
    """
    keys = [name for name, key in KEYS.items() if key.applies_to(conversion)]
    listed = [*_ignored_specials(conversion), *_from_table(conversion), *_narrowings(conversion)]
    description = "the codes of NaN and Inf read as ordinary numbers"
    listed += [with_details("specials-as-numbers", description, _both_specials(conversion, "number"))]
    listed += _scale_rules(conversion) if conversion.kind is CastKind.ENCODE else ()
    listed += _scale_bytes(conversion) if conversion.lanes == LANE_COUNT else ()
    possible = [
        named._replace(variants=variants)
        for named in listed
        if (variants := tuple(each for each in named.variants if set(map(choice_key, each)) <= set(keys)))
    ]
    return tuple(sorted(possible, key=lambda named: keys.index(choice_key(next(iter(named.variants[0]))))))


def filled_in(name: Name, key: str, values: tuple[Any, ...], conversion: Conversion) -> Named:
    """Return the named fault for some values of a key, from the template that the table of keys has for them.

    The blanks in the template's identifier and phrase are filled in for the first value and this conversion.
    The fault has a variant for each value, alone and with each further choice that the name covers.
    """
    source, value = str(conversion.source), values[0]
    blanks = {
        "value": value,
        "source": source,
        "a_source": f"{'an' if source.startswith('f') else 'a'} {source}",
        "inputs": "elements" if conversion.kind is CastKind.DECODE else "inputs",
        "results": "elements" if conversion.kind is CastKind.ENCODE else "outputs",
    }
    if isinstance(value, int):
        blanks |= {"size": abs(value), "high_or_low": "high" if value > 0 else "low"}
    variants = tuple({key: each, **detail} for each in values for detail in ({}, *name.details))
    return Named(name.identifier.format(**blanks), name.phrase.format(**blanks), variants)


def _from_table(conversion: Conversion) -> Iterator[Named]:
    """Yield each fault that the table of design keys names for fixed values, if this conversion has it."""
    for key in KEYS.values():
        for listed, name in key.wording.items():
            # The wording under `...` is for all other values, so it is used only once a value is measured.
            if listed is not ... and name.when(conversion):
                values = listed if isinstance(listed, tuple) else (listed,)
                yield filled_in(name, key.name, values, conversion)


def _both_specials(conversion: Conversion, reading: str) -> Changes:
    """Return the choices that take NaN for `reading`, such as "zero", and Inf too if the input has Inf."""
    return {"nan": reading} | ({"infinity": reading} if KEYS["infinity"].applies_to(conversion) else {})


def _ignored_specials(conversion: Conversion) -> Iterator[Named]:
    """Yield the named faults in which NaN, Inf or both are ignored, each with the choices that can cause it.

    In encoding, these names describe the scale alone. The code of the NaN or Inf may be anything.
    """
    encodes = conversion.kind is CastKind.ENCODE
    ignored = "ignored in choosing the scale" if encodes else "ignored, or taken for zero"
    skipping = [{"specials_found": word} for word in ("nan-never", "nan-if-all", "nan-in-lane-0")]
    zeroing = [each | {"special_elements": "zero"} for each in skipping]
    yield Named("nan-ignored", f"NaN {ignored}", ({"nan": "zero"}, *skipping, *zeroing))
    unseen = {"specials_found": "infinity-never"}
    yield Named("infinity-ignored", f"Inf {ignored}", ({"infinity": "zero"}, unseen))
    if encodes:
        variants = _both_specials(conversion, "zero"), {"specials_found": "never"}
        yield Named("specials-ignored", f"NaN and Inf {ignored}", variants)
        description = "NaN ignored, and Inf taken for the largest finite input"
        yield with_details("specials-ignored", description, {"nan": "zero", "infinity": "largest"})


def _narrowings(conversion: Conversion) -> Iterator[Named]:
    """Yield the named faults in which values lose precision by passing through a narrower type.

    Each has a variant for each place where that can happen: after scaling, before it, or before both scaling
    and finding the block's maximum.
    """
    if conversion.kind is CastKind.ENCODE and (source := str(conversion.source)) in NARROWINGS:
        description = f"a quotient that is held in {source}, where a tiny one underflows"
        yield with_details(f"through-{source}", description, {"results_through": source})
    places = ["results_through"], ["inputs_through"], ["inputs_through", "maximum_through"]
    for name, description, *words in (
        ("through-bf16", "double rounding through bf16", "bf16", "bf16-significand"),
        ("through-f16", "double rounding through f16", "f16", "f16-significand"),
        ("cut-to-bf16", "values truncated to bf16 on the way", "bf16-truncated"),
        ("cut-to-f16", "values truncated to f16 on the way", "f16-truncated"),
        ("through-f32", "double rounding through f32", "f32"),
    ):
        yield Named(name, description, tuple(dict.fromkeys(keys, word) for word in words for keys in places))


def _scale_rules(conversion: Conversion) -> Iterator[Named]:
    """Yield the named faults in how an encoder chooses its scale that the table of keys cannot name.

    Each takes several keys to describe, or has words that depend on the element type.
    """
    element, infinity = conversion.result, {"infinity_scale": NAN_SCALE}
    if emax := element.max_exponent:
        description = f"a scale of floor(log2(maximum)), without the element's emax of {emax}"
        changes = {"scale_rule": "floor", "scale_offset": emax}
        yield with_details("rule-floor-without-emax", description, changes, infinity)
    legacy_side = "steps" if limit_of(element, "tosa-legacy").inclusive else "rule"
    description = f"a scale of floor(log2(maximum / {element.largest:.9g})), which rounds the ratio down"
    rceil = {"scale_rule": "rceil", "on_threshold": "steps", "scale_offset": -1}
    legacy = {"scale_rule": "tosa-legacy", "on_threshold": legacy_side}
    yield with_details("rule-floor-of-ratio", description, rceil, infinity, legacy, legacy | infinity)
    if isinstance(element, FloatFormat) and not element.has_infinity:
        largest = 2.0**emax * (1 - 2.0**-element.precision)
        description = (
            f"an IEEE top exponent, which holds no numbers: the largest element is {largest:g}, "
            f"not {element.largest:g}, and the scale allows for that"
        )
        yield with_details("ieee-top-exponent", description, {"scale_offset": 1, "largest_element": largest})
    past_254 = ({"highest_scale": NAN_SCALE - 1, "above_highest": word} for word in ("nan", "wraps"))
    description = "a scale that runs past byte 254 into NaN"
    yield with_details("high-clamp-missing", description, {"highest_scale": NAN_SCALE}, *past_254)
    for lanes in (range(LANE_COUNT // 2), range(LANE_COUNT // 2, LANE_COUNT), range(1, LANE_COUNT, 2)):
        yield lanes_left_out(tuple(lanes))


def _scale_bytes(conversion: Conversion) -> Iterator[Named]:
    """Yield the named faults in which a block cast takes a scale byte for the wrong number.

    They are the common wrong meanings of single bytes, such as 255 taken for infinity, and the common errors
    in the exponent bias.
    """
    meanings = [(0, "2^-126"), (0, "2^0"), (254, "infinity"), (254, "2^126")]
    if conversion.kind is CastKind.ENCODE:
        meanings += [(0, "infinity")]
    else:
        meanings += [(0, "zero"), (254, "nan")]
        meanings += [(255, each) for each in ("infinity", "2^128", "2^127", "zero", "2^0")]
    yield from (scale_meaning(byte, text, conversion) for byte, text in meanings)
    if conversion.kind is CastKind.DECODE:
        infinite = {meaning_key(NAN_SCALE): "infinity"}
        description = "a scale byte shifted into an f32 exponent, so that 0 is zero and 255 infinity"
        yield with_details("scale-shifted", description, {meaning_key(0): "zero"} | infinite)
        description = "a NaN test on the decoded scale, so that byte 134 is NaN and 255 infinity"
        yield with_details("scale-nan-test", description, {meaning_key(134): "nan"} | infinite)
    emax = conversion.block.value.max_exponent
    yield from (bias_error(steps, conversion) for steps in (1, -1, -emax) if steps)


def lanes_in_words(lanes: tuple[int, ...]) -> str:
    """Return a short phrase for some lanes, such as "lanes 3, 9", "lanes 0-15" or "the odd lanes"."""
    if lanes == tuple(range(1, LANE_COUNT, 2)):
        return "the odd lanes"
    is_a_run = len(lanes) > 2 and lanes == tuple(range(lanes[0], lanes[-1] + 1))
    return f"lanes {lanes[0]}-{lanes[-1]}" if is_a_run else lane_words(lanes)


def lanes_left_out(lanes: tuple[int, ...]) -> Named:
    """Return the named fault of an encoder that leaves these lanes out when it finds a block's maximum."""
    words = lanes_in_words(lanes)
    name = "maximum-without-" + "-".join(words.removeprefix("the ").replace(",", "").split())
    description = f"{words} left out of the maximum"
    return with_details(name, description, {"maximum_without": lanes}, {"specials_found": "by-maximum"})


def scale_meaning(byte: int, text: str, conversion: Conversion) -> Named:
    """Return the named fault of a unit that takes one scale byte for `text`, such as "zero" or "2^-126"."""
    changes = {meaning_key(byte): text}
    if conversion.kind is CastKind.ENCODE and (byte, text) == (0, "infinity"):
        return with_details("scale-0-zeroes", "elements zeroed under scale byte 0", changes)
    short = {(0, "2^-126"): "normal", (254, "2^126"): "253", (255, "2^128"): "finite", (255, "2^127"): "254"}
    name = "one" if text == "2^0" else short.get((byte, text), text)
    words = {"nan": "NaN", "2^0": "1", "usual": "its usual value"}.get(text, text)
    return with_details(f"scale-{byte}-as-{name}", f"scale byte {byte} taken for {words}", changes)


def bias_error(steps: int, conversion: Conversion) -> Named:
    """Return the named fault of a unit that stores or reads every scale byte `steps` too high.

    `steps` is negative if the byte is too low. The description gives the likely cause if the number matches
    the element type's largest exponent or its exponent bias.
    """
    value, size = conversion.block.value, abs(steps)
    name = {-value.max_exponent: "emax-twice", 1: "bias-high", -1: "bias-low"}.get(steps, f"bias{steps:+}")
    if size == 1:
        description = f"a scale bias error that {'doubles' if steps > 0 else 'halves'} every value"
    else:
        verb = "stored" if conversion.kind is CastKind.ENCODE else "read"
        description = f"every scale byte {verb} {size} too {'high' if steps > 0 else 'low'}"
        if conversion.kind is CastKind.ENCODE:
            description += ", beside elements that are right for the true scale"
    if name == "emax-twice":
        description += ": the element's exponent offset subtracted twice"
    elif isinstance(value, FloatFormat) and size == value.bias > 1:
        description += f" ({size} is the element's exponent bias)"
    return with_details(name, description, {"bias_error": steps}, {"bias_error_wraps": True})
