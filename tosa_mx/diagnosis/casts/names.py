"""The faults that have a name, in JSON and in a sentence.

Most names come from the wording in the table of keys. This module adds those that span several keys, or
whose words depend on the value. A fault without a name is still found, and is stated as `key = value`.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tosa_mx.designs import LANE_COUNT, CastKind, Changes, Conversion, Name, lane_words
from tosa_mx.designs.converter import KEYS, NARROWINGS
from tosa_mx.diagnosis.casts.changes import meaning_key, undotted_key
from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import NAN_SCALE, limit_of

ANY_NUMBER = ...  # In a key's `wording`, this stands for every number that is not listed.


class Named(NamedTuple):
    """A fault with a name. Each variant is a set of choices, and any one of them amounts to the fault."""

    name: str
    description: str  # a phrase that follows "matches"
    variants: tuple[Changes, ...]


def with_details(name: str, description: str, base: Changes, details: Iterable[Changes] = ()) -> Named:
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
        if (variants := tuple(each for each in named.variants if set(map(undotted_key, each)) <= set(keys)))
    ]
    return tuple(sorted(possible, key=lambda named: keys.index(undotted_key(next(iter(named.variants[0]))))))


def fault_from_template(template: Name, key: str, values: tuple[Any, ...], conversion: Conversion) -> Named:
    """Return the named fault for some values of a key, from the template that the table of keys has for them.

    The blanks in the template's identifier and phrase are filled in for the first value and this conversion:
    "scale byte {value} for a zero block" becomes "scale byte 127 for a zero block". The fault has a variant,
    or set of choices that amounts to it, for each value, alone and with each of the template's details. So
    {"rounding": "toward-zero"} is one variant, and the same with {"overflow": "saturates"} is another.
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
    variants = tuple({key: each, **detail} for each in values for detail in ({}, *template.details))
    return Named(template.identifier.format(**blanks), template.phrase.format(**blanks), variants)


def _from_table(conversion: Conversion) -> Iterator[Named]:
    """Yield each fault that the table of design keys names for a listed value, if this conversion has it.

    A key's `wording` maps a value, or a tuple of values that share one name, to a template for the fault's
    identifier and description. `rounding = "ties-away"`, for example, is "ties rounded away from zero".
    """
    for key in KEYS.values():
        for listed, template in key.wording.items():
            # The template for any number is used only once a number has been measured.
            if listed is not ANY_NUMBER and template.when(conversion):
                values = listed if isinstance(listed, tuple) else (listed,)
                yield fault_from_template(template, key.name, values, conversion)


def _both_specials(conversion: Conversion, reading: str) -> Changes:
    """Return the choices that take NaN for `reading`, such as "zero", and Inf too if the input has Inf."""
    return {"nan": reading} | ({"infinity": reading} if KEYS["infinity"].applies_to(conversion) else {})


def _ignored_specials(conversion: Conversion) -> Iterator[Named]:
    """Yield the named faults in which NaN, Inf or both are ignored, each with the choices that can cause it.

    In encoding, these names describe the scale alone. The code of the NaN or Inf may be anything. A unit may
    read the value as zero, or its search for the maximum may overlook it, which `specials_found` states.
    """
    encodes = conversion.kind is CastKind.ENCODE
    ignored = "ignored in choosing the scale" if encodes else "ignored, or taken for zero"
    # The search notices a NaN never, only if the whole block is NaN, or only if it is in lane 0.
    skipping = [{"specials_found": word} for word in ("nan-never", "nan-if-all", "nan-in-lane-0")]
    zeroing = [each | {"special_elements": "zero"} for each in skipping]
    yield Named("nan-ignored", f"NaN {ignored}", ({"nan": "zero"}, *skipping, *zeroing))
    unseen = {"specials_found": "infinity-never"}
    yield Named("infinity-ignored", f"Inf {ignored}", ({"infinity": "zero"}, unseen))
    if encodes:
        variants = _both_specials(conversion, "zero"), {"specials_found": "never"}
        yield Named("specials-ignored", f"NaN and Inf {ignored}", variants)
        # This fault shares the identifier of the one above, but needs words of its own.
        description = "NaN ignored, and Inf taken for the largest finite input"
        yield with_details("specials-ignored", description, {"nan": "zero", "infinity": "largest"})


def _narrowings(conversion: Conversion) -> Iterator[Named]:
    """Yield the named faults in which values lose precision by passing through a narrower type.

    The first is an encoder's quotient that is held in the input's own type. Each of the others has a variant,
    or set of choices, for each way to narrow and each place where that can happen: after scaling, before it,
    or before both scaling and finding the block's maximum. "bf16-significand" narrows a value to the
    precision of bf16, but not to its range.
    """
    if conversion.kind is CastKind.ENCODE and (source := str(conversion.source)) in NARROWINGS:
        description = f"a quotient that is held in {source}, where a tiny one underflows"
        yield with_details(f"through-{source}", description, {"results_through": source})
    keys_of_places = ["results_through"], ["inputs_through"], ["inputs_through", "maximum_through"]
    for name, description, narrowings in (
        ("through-bf16", "double rounding through bf16", ["bf16", "bf16-significand"]),
        ("through-f16", "double rounding through f16", ["f16", "f16-significand"]),
        ("cut-to-bf16", "values truncated to bf16 on the way", ["bf16-truncated"]),
        ("cut-to-f16", "values truncated to f16 on the way", ["f16-truncated"]),
        ("through-f32", "double rounding through f32", ["f32"]),
    ):
        variants = (dict.fromkeys(keys, narrowing) for narrowing in narrowings for keys in keys_of_places)
        yield Named(name, description, tuple(variants))


def _scale_rules(conversion: Conversion) -> Iterator[Named]:
    """Yield the named faults in how an encoder chooses its scale that the table of keys cannot name.

    Each takes several keys to describe, or has words that depend on the element type. A fault is a base set
    of choices, and each of its `details` may be laid over that to make another variant of the same fault.
    """
    element = conversion.result
    # The floor and rceil rules give a block with Inf a finite scale, but a unit may give it the NaN scale.
    nan_for_inf = {"infinity_scale": NAN_SCALE}
    if emax := element.max_exponent:
        description = f"a scale of floor(log2(maximum)), without the element's emax of {emax}"
        changes = {"scale_rule": "floor", "scale_offset": emax}
        yield with_details("rule-floor-without-emax", description, changes, details=[nan_for_inf])
    # rceil is ceil(log2(maximum / largest)). If a maximum exactly on the threshold steps the scale up as
    # well, it is the floor plus one, and an offset of -1 leaves the floor.
    floor_of_ratio = {"scale_rule": "rceil", "on_threshold": "steps", "scale_offset": -1}
    # tosa-legacy has the same threshold, and for most types its own rule already steps up on it.
    legacy_stays = limit_of(element, "tosa-legacy").inclusive
    as_legacy = {"scale_rule": "tosa-legacy", "on_threshold": "steps" if legacy_stays else "rule"}
    description = f"a scale of floor(log2(maximum / {element.largest:.9g})), which rounds the ratio down"
    details: list[Changes] = [nan_for_inf, as_legacy, as_legacy | nan_for_inf]
    yield with_details("rule-floor-of-ratio", description, floor_of_ratio, details=details)
    if isinstance(element, FloatFormat) and not element.has_infinity:
        largest = 2.0**emax * (1 - 2.0**-element.precision)
        description = (
            f"an IEEE top exponent, which holds no numbers: the largest element is {largest:g}, "
            f"not {element.largest:g}, and the scale allows for that"
        )
        yield with_details("ieee-top-exponent", description, {"scale_offset": 1, "largest_element": largest})
    past_254 = ({"highest_scale": NAN_SCALE - 1, "above_highest": word} for word in ("nan", "wraps"))
    description = "a scale that runs past byte 254 into NaN"
    yield with_details("high-clamp-missing", description, {"highest_scale": NAN_SCALE}, details=past_254)
    for lanes in (range(LANE_COUNT // 2), range(LANE_COUNT // 2, LANE_COUNT), range(1, LANE_COUNT, 2)):
        yield lanes_left_out(tuple(lanes))


def _scale_bytes(conversion: Conversion) -> Iterator[Named]:
    """Yield the named faults in which a block cast takes a scale byte for the wrong number.

    They are the common wrong meanings of single bytes, such as 255 taken for infinity, and the common errors
    in the exponent bias, by which every byte is stored or read some steps too high or too low.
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
        # Byte 134 stands for 2^7 = 128, which is also the exponent that the NaN byte, 255, would stand for.
        description = "a NaN test on the decoded scale, so that byte 134 is NaN and 255 infinity"
        yield with_details("scale-nan-test", description, {meaning_key(134): "nan"} | infinite)
    emax = conversion.block.value.max_exponent
    # A byte is too low by emax, the element's largest exponent, if the unit subtracts that twice.
    yield from (bias_error_fault(steps, conversion) for steps in (1, -1, -emax) if steps)


def lanes_in_words(lanes: tuple[int, ...]) -> str:
    """Return a short phrase for sorted lanes, such as "lanes 3, 9", "lanes 0-6, 8-31" or "the odd lanes"."""
    if lanes == tuple(range(1, LANE_COUNT, 2)):
        return "the odd lanes"
    runs = np.split(np.array(lanes), np.flatnonzero(np.diff(lanes) > 1) + 1)
    if all(len(run) <= 2 for run in runs):
        return lane_words(lanes)
    parts = (f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
    return f"lanes {', '.join(parts)}"


def lanes_left_out(lanes: tuple[int, ...]) -> Named:
    """Return the named fault of an encoder that leaves these lanes out when it finds a block's maximum."""
    words = lanes_in_words(lanes)
    # An identifier has hyphens for commas, so it cannot mix ranges with a list, and lists every lane instead.
    in_identifier = lane_words(lanes) if "," in words else words.removeprefix("the ")
    name = "maximum-without-" + "-".join(in_identifier.replace(",", "").split())
    description = f"{words} left out of the maximum"
    specials_too = {"specials_found": "by-maximum"}  # A NaN or Inf in those lanes may be missed as well.
    return with_details(name, description, {"maximum_without": lanes}, details=[specials_too])


def scale_meaning(byte: int, text: str, conversion: Conversion) -> Named:
    """Return the named fault of a unit that takes one scale byte for `text`, such as "zero" or "2^-126"."""
    changes = {meaning_key(byte): text}
    if conversion.kind is CastKind.ENCODE and (byte, text) == (0, "infinity"):
        return with_details("scale-0-zeroes", "elements zeroed under scale byte 0", changes)
    short = {(0, "2^-126"): "normal", (254, "2^126"): "253", (255, "2^128"): "finite", (255, "2^127"): "254"}
    name = "one" if text == "2^0" else short.get((byte, text), text)
    words = {"nan": "NaN", "2^0": "1", "usual": "its usual value"}.get(text, text)
    return with_details(f"scale-{byte}-as-{name}", f"scale byte {byte} taken for {words}", changes)


def bias_error_fault(steps: int, conversion: Conversion) -> Named:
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
    return with_details(name, description, {"bias_error": steps}, details=[{"bias_error_wraps": True}])
