"""The names of departures in choosing, storing and reading a scale."""

from collections.abc import Iterator

from tosa_mx.designs import LANE_COUNT, CastKind, Conversion, lane_words
from tosa_mx.diagnosis.casts.named import Named, any_of, with_details
from tosa_mx.diagnosis.casts.settings import meaning_key
from tosa_mx.formats import F32, FloatFormat
from tosa_mx.numerics import NAN_SCALE, limit_of


def scale_departures(conversion: Conversion) -> Iterator[Named]:
    for group in (_scale_rules, _maxima, _scale_bytes, _neighbours):
        yield from group(conversion)


def _scale_rules(conversion: Conversion) -> Iterator[Named]:
    if conversion.kind is not CastKind.ENCODE:
        return
    value = conversion.result
    for rule, description in {
        "floor": "the OCP floor scale rule",
        "ceil": "the ceil scale rule",
        "rceil": "the rceil scale rule",
        "even": "the even scale rule",
        "tosa-legacy": "the tosa-legacy scale rule, from before March 2026",
        "tosa": "TOSA's own scale rule",
    }.items():
        yield with_details(f"rule-{rule}", description, {"scale_rule": rule}, {"infinity_scale": NAN_SCALE})
    if value.max_exponent:
        description = f"a scale of floor(log2(maximum)), without the element's emax of {value.max_exponent}"
        yield with_details(
            "rule-floor-without-emax",
            description,
            {"scale_rule": "floor", "scale_offset": value.max_exponent},
            {"infinity_scale": NAN_SCALE},
        )
    sides = {"rceil": "steps", "tosa-legacy": "steps" if limit_of(value, "tosa-legacy").inclusive else "rule"}
    yield Named(
        "rule-floor-of-ratio",
        f"a scale of floor(log2(maximum / {value.largest:.9g})), which rounds the ratio down",
        tuple(
            {"scale_rule": rule, "on_threshold": side, "scale_offset": -1} | infinity
            for rule, side in sides.items()
            for infinity in ({}, {"infinity_scale": NAN_SCALE})
        ),
    )
    description = "a maximum on the threshold sent to the wrong side"
    yield any_of("threshold-side", description, "on_threshold", "stays", "steps", "rule")
    yield any_of("threshold-rounded", "a threshold rounded to the input type", "threshold_type", "input")
    for working_type, name, words in (
        ("f32", "float32", "float32"),
        ("input", "input-type", str(conversion.source)),
    ):
        if working_type == "input" and conversion.source is F32:
            continue
        of_ratio = {"log2_of": "ratio"}
        details = of_ratio, {"log2_of": "both"}, of_ratio | {"ratio_type": working_type}
        yield with_details(
            f"{name}-log2",
            f"a scale computed with {'an' if words[:2] in ('f1', 'f8') else 'a'} {words} log2",
            {"log2_type": working_type},
            *details,
        )
        description = f"a scale whose division is rounded to {words}"
        yield with_details(
            f"{name}-ratio", description, {"ratio_type": working_type}, {"ratio_underflow": "zero-block"}
        )
    high, low = {"lowest_scale": 1}, {"highest_scale": NAN_SCALE - 2}  # as when it is added after the clamps
    yield with_details(
        "scale-high",
        "a scale that is one step too high",
        {"scale_offset": 1},
        high,
        high | {"zero_block_scale": 0},
    )
    yield with_details("scale-low", "a scale that is one step too low", {"scale_offset": -1}, low)
    if isinstance(value, FloatFormat) and not value.has_infinity:
        largest = 2.0**value.max_exponent * (1 - 2.0**-value.precision)
        description = (
            f"an IEEE top exponent, which holds no numbers: the largest element is {largest:g}, "
            f"not {value.largest:g}, and the scale allows for that"
        )
        yield with_details("ieee-top-exponent", description, {"scale_offset": 1, "largest_element": largest})


def lanes_left_out(lanes: tuple[int, ...]) -> Named:
    if lanes == tuple(range(1, LANE_COUNT, 2)):
        words = "the odd lanes"
    elif len(lanes) > 2 and lanes == tuple(range(lanes[0], lanes[-1] + 1)):
        words = f"lanes {lanes[0]}-{lanes[-1]}"
    else:
        words = lane_words(lanes)
    name = "maximum-without-" + "-".join(words.removeprefix("the ").replace(",", "").split())
    return with_details(
        name, f"{words} left out of the maximum", {"maximum_without": lanes}, {"specials_found": "by-maximum"}
    )


def _maxima(conversion: Conversion) -> Iterator[Named]:
    half = LANE_COUNT // 2
    yield from (
        lanes_left_out(tuple(each))
        for each in (range(half), range(half, LANE_COUNT), range(1, LANE_COUNT, 2))
    )
    for name, description, words in (
        ("signed", "a maximum of signed values, not of magnitudes", ("signed", "signed-then-magnitude")),
        (
            "by-exponent",
            "a maximum found by comparing exponents only",
            ("first-by-exponent", "last-by-exponent"),
        ),
    ):
        details: tuple[dict[str, str], ...] = {}, {"specials_found": "by-maximum"}
        yield Named(
            f"maximum-{name}",
            description,
            tuple({"maximum": word} | each for word in words for each in details),
        )
    for format in ("bf16", "f16"):
        narrowings = format, f"{format}-truncated", f"{format}-significand"
        yield any_of(
            f"maximum-in-{format}", f"a maximum narrowed to {format}", "maximum_through", *narrowings
        )


def scale_meaning(byte: int, text: str, encodes: bool) -> Named:
    changes = {meaning_key(byte): text}
    if encodes and (byte, text) == (0, "infinity"):
        return with_details("scale-0-zeroes", "elements zeroed under scale byte 0", changes)
    short = {(0, "2^-126"): "normal", (254, "2^126"): "253", (255, "2^128"): "finite", (255, "2^127"): "254"}
    name = "one" if text == "2^0" else short.get((byte, text), text)
    words = {"nan": "NaN", "2^0": "1", "usual": "its usual value"}.get(text, text)
    return with_details(f"scale-{byte}-as-{name}", f"scale byte {byte} taken for {words}", changes)


def zero_block(byte: int) -> Named:
    return any_of(f"zero-block-{byte}", f"scale byte {byte} for a zero block", "zero_block_scale", byte)


def bias_error(steps: int, conversion: Conversion) -> Named:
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


def _scale_bytes(conversion: Conversion) -> Iterator[Named]:
    if conversion.lanes != LANE_COUNT:
        return
    encodes = conversion.kind is CastKind.ENCODE
    yield from map(zero_block, (1, 127, NAN_SCALE))
    yield with_details(
        "low-clamp-1", "a scale clamped at byte 1, not byte 0", {"lowest_scale": 1}, {"zero_block_scale": 0}
    )
    yield any_of(
        "low-clamp-wraps",
        "a tiny scale that wraps below the lowest byte, to 255 and down",
        "below_lowest",
        "wraps",
    )
    yield any_of("low-clamp-nan", "a scale that becomes NaN below the lowest byte", "below_lowest", "nan")
    yield any_of(
        "low-clamp-zero", "a scale that becomes byte 0 below the lowest byte", "below_lowest", "zero"
    )
    yield any_of(
        "low-clamp-late",
        "elements scaled before the scale is clamped",
        "clamped_elements",
        "unclamped",
        "unclamped-below",
    )
    yield any_of(
        "low-clamp-zeroes",
        "elements zeroed where the scale is clamped from below",
        "clamped_elements",
        "zeroed",
    )
    yield any_of("high-clamp-253", "a scale clamped at byte 253, not byte 254", "highest_scale", 253)
    past_254 = ({"highest_scale": NAN_SCALE - 1, "above_highest": word} for word in ("nan", "wraps"))
    description = "a scale that runs past byte 254 into NaN"
    yield with_details("high-clamp-missing", description, {"highest_scale": NAN_SCALE}, *past_254)
    yield any_of("scale-always-0", "scale byte 0 for every finite block", "highest_scale", 0)
    meanings = [(0, "2^-126"), (0, "2^0"), (254, "infinity"), (254, "2^126")]
    if encodes:
        meanings += [(0, "infinity")]
    else:
        meanings += [
            (0, "zero"),
            (254, "nan"),
            *((255, each) for each in ("infinity", "2^128", "2^127", "zero", "2^0")),
        ]
    yield from (scale_meaning(byte, text, encodes) for byte, text in meanings)
    if not encodes:
        infinite = {meaning_key(NAN_SCALE): "infinity"}
        description = "a scale byte shifted into an f32 exponent, so that 0 is zero and 255 infinity"
        yield with_details("scale-shifted", description, {meaning_key(0): "zero"} | infinite)
        description = "a NaN test on the decoded scale, so that byte 134 is NaN and 255 infinity"
        yield with_details("scale-nan-test", description, {meaning_key(134): "nan"} | infinite)
    description = "a scale converted to the output type before it is applied"
    yield any_of("scale-in-result-type", description, "scale_type", "result")
    for word, outcome in (("wraps", "wraps"), ("carries", "carries into the sign")):
        description = f"a scale that is added to an 8-bit exponent field, as bf16's or f32's, which {outcome}"
        yield any_of(f"exponent-{word}", description, "scale_applied", word, f"{word}-zeros-too")
    yield from (
        bias_error(steps, conversion) for steps in (1, -1, -conversion.block.value.max_exponent) if steps
    )


def _neighbours(conversion: Conversion) -> Iterator[Named]:
    for name, description, *words in (
        (
            "previous-block",
            "each block under the scale of the block before",
            "previous",
            "previous-or-own",
            "previous-or-zero",
        ),
        (
            "maximum-not-cleared",
            "a maximum that is not cleared between blocks",
            "row-so-far",
            "tensor-so-far",
        ),
        ("row-maximum", "one maximum for a whole row", "row"),
        ("first-block", "a whole row under the scale of its first block", "first-of-row"),
        ("first-row", "every row under the scales of the first", "first-row"),
        ("scales-transposed", "scales indexed column by column", "transposed"),
    ):
        yield any_of(name, description, "scale_from", *words)
