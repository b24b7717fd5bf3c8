"""The names of departures in reading, rounding and placing elements."""

from collections.abc import Iterator

from tosa_mx.designs import CastKind, Conversion
from tosa_mx.designs.converter import NARROWINGS
from tosa_mx.diagnosis.casts.named import Named, any_of, with_details
from tosa_mx.diagnosis.casts.settings import keys_of


def element_departures(conversion: Conversion) -> Iterator[Named]:
    for group in (_specials, _roundings, _zeros, _integers, _lanes):
        yield from group(conversion)


def _specials(conversion: Conversion) -> Iterator[Named]:
    skipping = [{"specials_found": word} for word in ("nan-never", "nan-if-all", "nan-in-lane-0")]
    # In encoding, the names speak of the scale alone: the code of the NaN or Inf may be anything.
    encodes = conversion.kind is CastKind.ENCODE
    ignored = "ignored in choosing the scale" if encodes else "ignored, or taken for zero"
    variants = {"nan": "zero"}, *skipping, *(each | {"special_elements": "zero"} for each in skipping)
    yield Named("nan-ignored", f"NaN {ignored}", variants)
    yield any_of("nan-as-infinity", "NaN taken for infinity", "nan", "infinity")
    yield any_of("nan-as-largest", "NaN taken for the largest finite input", "nan", "largest")
    yield Named(
        "infinity-ignored", f"Inf {ignored}", ({"infinity": "zero"}, {"specials_found": "infinity-never"})
    )
    yield any_of("infinity-as-largest", "Inf taken for the largest finite input", "infinity", "largest")
    yield any_of("infinity-as-nan", "Inf taken for NaN", "infinity", "nan")
    yield any_of("infinity-scale-254", "scale byte 254 for a block with Inf", "infinity_scale", 254)
    if encodes:
        zeros = {"nan": "zero"} | ({"infinity": "zero"} if "infinity" in keys_of(conversion) else {})
        yield Named("specials-ignored", f"NaN and Inf {ignored}", (zeros, {"specials_found": "never"}))
        description = "NaN ignored, and Inf taken for the largest finite input"
        yield with_details("specials-ignored", description, {"nan": "zero", "infinity": "largest"})
    yield any_of("infinity-as-number", "the code of Inf read as an ordinary number", "infinity", "number")
    yield any_of("nan-as-number", "the codes of NaN read as ordinary numbers", "nan", "number")
    numbers = {"nan": "number"} | ({"infinity": "number"} if "infinity" in keys_of(conversion) else {})
    yield with_details("specials-as-numbers", "the codes of NaN and Inf read as ordinary numbers", numbers)
    yield any_of(
        "specials-zeroed", "code 0 for a NaN or Inf under a finite scale", "special_elements", "zero"
    )
    description = "a zero for a NaN under a finite scale"
    yield any_of("nan-zeroed", description, "special_elements", "nan-zero", "nan-signed-zero")
    yield any_of(
        "beside-specials-zeroed", "code 0 for the numbers beside a NaN or Inf", "beside_specials", "zero"
    )
    if conversion.kind in CastKind.DECODE | CastKind.PLAIN:
        yield any_of("saturates", "saturation on overflow", "overflow", "saturates", "saturates-infinity-too")
        description = "overflow of values that should round down to the largest"
        yield any_of("overflows-early", description, "overflow", "early")
    if conversion.kind is not CastKind.DECODE:
        yield any_of("unsaturated", "no saturation on overflow", "overflow", "unsaturated")
    description = "elements that saturate where their value would overflow f32"
    yield any_of("finite-products", description, "finite_products", True)


def sticky_bits(bits: int) -> Named:
    if bits == 1:
        return any_of("sticky-lost", "rounding without a sticky bit", "sticky_bits", 1)
    description = f"rounding that sees only {bits} bits below the last place"
    return any_of(f"sticky-{bits}-bits", description, "sticky_bits", bits)


def _roundings(conversion: Conversion) -> Iterator[Named]:
    yield with_details(
        "toward-zero", "rounding toward zero", {"rounding": "toward-zero"}, {"overflow": "saturates"}
    )
    for word, description in {
        "away-from-zero": "rounding away from zero",
        "upward": "rounding toward +Inf",
        "downward": "rounding toward -Inf",
        "to-odd": "rounding to odd",
        "ties-away": "ties rounded away from zero",
        "ties-toward-zero": "ties rounded toward zero",
        "ties-upward": "ties rounded toward +Inf",
        "ties-downward": "ties rounded toward -Inf",
        "ties-to-odd": "ties rounded to odd",
        "ties-even": "rounding to nearest, with ties to even",
    }.items():
        yield any_of(word, description, "rounding", word)
    yield from map(sticky_bits, (1, 2, 3, 4, 8))
    for format, word in ({str(conversion.source): "input"} | {"f32": "f32"}).items():
        if format.startswith("f8"):  # nobody adds in those
            continue
        description = f"a value just under a tie rounded up, as by adding a half in {format}"
        yield any_of(f"half-added-in-{format}", description, "half_added_in", word)
    if conversion.kind is CastKind.ENCODE and (source := str(conversion.source)) in NARROWINGS:
        description = f"a quotient that is held in {source}, where a tiny one underflows"
        yield any_of(f"through-{source}", description, "results_through", source)
    for name, description, *words in (
        ("through-bf16", "double rounding through bf16", "bf16", "bf16-significand"),
        ("through-f16", "double rounding through f16", "f16", "f16-significand"),
        ("cut-to-bf16", "values truncated to bf16 on the way", "bf16-truncated"),
        ("cut-to-f16", "values truncated to f16 on the way", "f16-truncated"),
        ("through-f32", "double rounding through f32", "f32"),
    ):
        stages = ["results_through"], ["inputs_through"], ["inputs_through", "maximum_through"]
        yield Named(name, description, tuple(dict.fromkeys(keys, word) for word in words for keys in stages))


def _zeros(conversion: Conversion) -> Iterator[Named]:
    inputs = "elements" if conversion.kind is CastKind.DECODE else "inputs"
    results = "elements" if conversion.kind is CastKind.ENCODE else "outputs"
    description = f"subnormal {inputs} flushed to zero"
    yield any_of(f"flushes-{inputs}", description, "subnormal_inputs", "flushed", "flushed-to-positive")
    name, description = f"flushes-{results}", f"subnormal {results} flushed to zero"
    unsigned = {"negative_zero": "lost-on-underflow"}
    yield with_details(name, description, {"subnormal_results": "flushed"}, unsigned)
    yield with_details(
        f"{name}-early",
        f"{description} before rounding",
        {"subnormal_results": "flushed-before-rounding"},
        unsigned,
    )
    yield any_of("leading-one", "subnormal inputs read with a leading one", "subnormal_inputs", "leading-one")
    yield any_of("zero-sign", "a lost sign of zero", "negative_zero", "lost")
    yield with_details("zero-sign-underflow", "a lost sign of zero on underflow", unsigned)
    yield any_of("zero-sign-set", "-0 for every input that is zero", "negative_zero", "set-on-zero")
    yield any_of(
        "zero-sign-input", "a lost sign of zero when the input is -0", "negative_zero", "lost-on-zero"
    )


def _integers(conversion: Conversion) -> Iterator[Named]:
    yield any_of("sign-magnitude", "mxint8 as sign and magnitude", "mxint8", "sign-magnitude")
    yield any_of(
        "symmetric", "a symmetric integer range, without the most negative code", "integer_range", "symmetric"
    )
    yield any_of(
        "signedness", "an integer input extended with the wrong signedness", "signedness", "inverted"
    )
    yield any_of("true-all-ones", "true taken for -1", "true_is", "all-ones")
    yield any_of("truth-low-bit", "a boolean taken from the lowest bit", "truth", "low-bit")
    yield any_of("truth-positive", "a boolean that is true only above zero", "truth", "positive")
    yield any_of("relu-ignored", "relu ignored", "relu", "ignored")


def _lanes(conversion: Conversion) -> Iterator[Named]:
    if conversion.kind is CastKind.NVVM:
        yield any_of(
            "swapped-halves", "a and b swapped, as in memory order", "lane_order", "pairs-swapped", "reversed"
        )
        return
    description = "swapped nibbles: each two neighbouring elements change places"
    yield any_of("swapped-nibbles", description, "lane_order", "pairs-swapped")
    yield any_of("lanes-reversed", "the lanes of a block in reverse order", "lane_order", "reversed")
    description = "GGUF's lane order, with element j beside j + 16"
    yield any_of("gguf-order", description, "lane_order", "interleaved", "deinterleaved")
