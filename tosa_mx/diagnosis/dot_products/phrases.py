"""Each choice of an accumulator, as what the unit does."""

from tosa_mx.designs import lane_words
from tosa_mx.designs.accumulator import NO_FLOOR, WHOLE_ROW, Accumulator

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
_FRAMES = {
    "bits": "keeps {} bits below the exponent that it aligns to",
    "cut": "cuts aligned terms {}",
    "lowest_alignment": "aligns to no exponent below {}",
    "presum": "adds {} products exactly to make each aligned term",
    "group": "takes groups of {}",
    "type": "keeps its total in {}",
    "rounding": "rounds sums {}",
    "group_rounding": "rounds a group's own sum {}",
    "result_rounding": "rounds the total to the result {}",
    "flush": "tests for a subnormal sum {}",
    "lowest_scale_sum": "the lowest scale sum that it holds is {}",
    "highest_scale_sum": "the highest scale sum that it holds is {}",
    "scale_offset": "scales every product by 2^{}",
    "lowest_scale": "reads scale byte 0 as {}",
    "nan_scale": "reads a NaN scale as {}",
    "nan_element": "reads a NaN element as {}",
    "infinite_element": "reads an infinite element as {}",
    "nan_product": "counts a NaN product as {}",
    "nan_result": "gives {} where the sum is NaN",
}
_PHRASES: dict[str, dict[object, str]] = {
    "sum": {
        "exact": "adds exactly, and rounds once",
        "sequence": "adds the products in sequence",
        "blocks": "adds the products by groups",
        "aligned": "aligns terms to the largest",
    },
    "align_to": {
        "exponents": "takes a product's exponent as the sum of its factors'",
        "leading-bit": "takes a term's exponent from its leading bit",
        "normalised-exponents": "takes a product's exponent as the sum of its factors', once normalised",
        "exponents-of-zeros-too": "lets the exponents of zero products count in the alignment",
        "scales": "takes a product's exponent from the scales alone",
    },
    "join": {
        "fused": "adds new terms and the total in one step",
        "apart": "aligns a group apart from the total",
        "rounded": "rounds what it adds to the total first",
        "fused-uncut": "aligns to the total too, but does not cut it",
        "stepwise": "sums a group in sequence, rounding at each step",
        "pairwise": "sums a group in a tree of pairs, rounding at each step",
    },
    "scaling": {"products": "scales each product", "group-sums": "rounds a group's sum before it scales it"},
    "operands": {
        "exact": "multiplies exact operands",
        "rounded": "rounds each element times its scale to the total's type",
    },
    "overflow": {
        "ieee": "overflows as IEEE 754 says for its rounding",
        "infinity": "overflows to infinity whatever the rounding",
        "largest": "stops at the largest finite sum",
        "saturates": "gives the largest finite result for overflow and for infinity",
    },
    "zero": {
        "of-underflow": "gives -0 only where a negative sum underflows",
        "positive": "never gives -0",
        "positive-total": "never has a total of -0",
        "ieee": "signs zeros as IEEE 754 does, from a total of +0",
        "of-products": "signs zeros as IEEE 754 does, from the first product",
    },
    "subnormal_elements": {
        "kept": "keeps subnormal elements",
        "flushed": "flushes subnormal elements to zero",
        "flushed-in-a": "flushes the subnormal elements of arg0 to zero",
        "flushed-in-b": "flushes the subnormal elements of arg1 to zero",
    },
    "subnormal_products": {
        "kept": "keeps subnormal products",
        "flushed": "flushes subnormal products to zero",
    },
    "subnormal_sums": {
        "kept": "keeps subnormal results",
        "result-flushed": "flushes subnormal results to zero",
        "flushed": "flushes subnormal results and partial sums to zero",
    },
    "scale_sum": {
        "exact": "the scale sum is exact",
        "wraps": "the scale sum wraps",
        "clamps": "the scale sum is clamped",
        "f32": "multiplies the scales in f32",
    },
    "group": {WHOLE_ROW: "takes the whole row as one group"},
    "type": {"exact": "keeps its total exactly", "result": "keeps its total in the result's type"},
    "presum": {1: "aligns each product by itself"},
    "lowest_alignment": {NO_FLOOR: "aligns to any exponent, however low"},
    "scale_offset": {0: "adds no offset to the scale sum"},
}


def phrase(unit: Accumulator, key: str) -> str:
    value = getattr(unit, key)
    if key == "lanes_left_out":
        return f"leaves out {lane_words(value)}"
    if value in _PHRASES.get(key, {}):
        return _PHRASES[key][value]
    return _FRAMES[key].format(
        _ROUNDINGS.get(value) or _READINGS.get(value) or str(value).replace("-r", " r")
    )
