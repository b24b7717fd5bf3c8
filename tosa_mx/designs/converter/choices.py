"""The table of a converter's keys. The first value in each row is the default, which is TOSA's.

Each field is a key of the design file, a keyword of `Design`, and a parameter that the diagnosis fits.
"""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from tosa_mx.designs.conversions import CastKind, Conversion
from tosa_mx.designs.converter.narrowings import NARROWINGS
from tosa_mx.designs.keys import ANY, Changes, Name, Stage, among, other_than, row, table_of
from tosa_mx.designs.values import BRACKET, BYTE_MEANINGS, LANE_LIST, number_between, whole_between
from tosa_mx.formats import BOOL, F32, MXINT8, FloatFormat, IntFormat
from tosa_mx.numerics import NAN_SCALE, ROUNDINGS, SCALE_RULES, is_real

ENCODE, DECODE, PLAIN, NVVM = CastKind.ENCODE, CastKind.DECODE, CastKind.PLAIN, CastKind.NVVM
BLOCKS = ENCODE | DECODE

_BYTE, _OFFSET = whole_between(0, NAN_SCALE), whole_between(-NAN_SCALE, NAN_SCALE)
_rounds = attrgetter("rounds")
_WORKING_TYPES = "exact", "f32", "input"
# These are details that several names cover.
_INF_IS_255, _BY_MAXIMUM = {"infinity_scale": NAN_SCALE}, {"specials_found": "by-maximum"}
_UNSIGNED_UNDERFLOW, _OF_RATIO = {"negative_zero": "lost-on-underflow"}, {"log2_of": "ratio"}


def _row(stage: Stage, meaning: str, *values: Any, **columns: Any) -> Any:
    """Declare a converter's key. By default, a key that has several words may be "any"."""
    has_several_words = isinstance(values[1], str | bool)
    return row(stage, meaning, *values, **{"may_be_any": has_several_words} | columns)


def _reads_floats(conversion: Conversion) -> bool:
    return isinstance(conversion.source, FloatFormat)


def _writes_floats(conversion: Conversion) -> bool:
    return isinstance(conversion.result, FloatFormat)


def _is_not_from_f32(conversion: Conversion) -> bool:
    return conversion.source is not F32


@dataclass(frozen=True)
class Choices:
    """The choices that a converter makes in one conversion."""

    # fmt: off
    scale_rule: str | float = _row(
        Stage.SCALE_RULE, "The rule that gives the scale. A number is a threshold: once the maximum's "
        "significand reaches it, the scale is one step above that of `floor`.",
        *SCALE_RULES, number_between(1, 2), kinds=ENCODE, is_main=True, wording={
            "floor": Name("rule-floor", "the OCP floor scale rule", _INF_IS_255),
            **{rule: Name(f"rule-{rule}", f"the {rule} scale rule", _INF_IS_255)
               for rule in ("ceil", "rceil", "even")},
            "tosa-legacy": Name(
                "rule-tosa-legacy", "the tosa-legacy scale rule, from before March 2026", _INF_IS_255),
            "tosa": Name("rule-tosa", "TOSA's own scale rule", _INF_IS_255)})
    scale_rule_bracket: tuple[float, ...] = _row(
        Stage.STIMULUS, "The range in which the suite looks for a numeric `scale_rule`. It changes no "
        "result.", (), BRACKET, kinds=ENCODE)
    on_threshold: str = _row(
        Stage.SCALE_RULE, "What a maximum that is exactly on the threshold does to the scale.",
        "rule", "stays", "steps", kinds=ENCODE, wording={
            ("stays", "steps", "rule"): Name(
                "threshold-side", "a maximum on the threshold sent to the wrong side")})
    threshold_type: str = _row(
        Stage.SCALE_ARITHMETIC, "The type that the threshold is rounded to.", "exact", "input", kinds=ENCODE,
        wording={"input": Name("threshold-rounded", "a threshold rounded to the input type")})
    ratio_type: str = _row(
        Stage.SCALE_ARITHMETIC, "The type that maximum / threshold is rounded to.",
        *_WORKING_TYPES, kinds=ENCODE, wording={
            "f32": Name("float32-ratio", "a scale whose division is rounded to float32",
                        {"ratio_underflow": "zero-block"}),
            "input": Name("input-type-ratio", "a scale whose division is rounded to {source}",
                          {"ratio_underflow": "zero-block"}, when=_is_not_from_f32)})
    ratio_underflow: str = _row(
        Stage.SPECIAL_SCALES, "The scale of a block for which maximum / threshold rounds to zero.",
        "lowest", "zero-block", kinds=ENCODE, needs={"zero_block_scale": other_than("lowest")})
    log2_type: str = _row(
        Stage.SCALE_ARITHMETIC, "The type that the log2 in the scale rule is rounded to.",
        *_WORKING_TYPES, kinds=ENCODE, wording={
            "f32": Name("float32-log2", "a scale computed with a float32 log2",
                        _OF_RATIO, {"log2_of": "both"}, _OF_RATIO | {"ratio_type": "f32"}),
            "input": Name("input-type-log2", "a scale computed with {a_source} log2", _OF_RATIO,
                          {"log2_of": "both"}, _OF_RATIO | {"ratio_type": "input"}, when=_is_not_from_f32)})
    log2_of: str = _row(
        Stage.SCALE_ARITHMETIC, "What a rounded log2 is taken of. `both` subtracts the threshold's log2 from "
        "the maximum's.", "maximum", "ratio", "both", kinds=ENCODE, needs={"log2_type": other_than("exact")})
    scale_offset: int = _row(
        Stage.SCALE_RULE, "The steps that are added to the scale before it is clamped and used.",
        0, _OFFSET, kinds=ENCODE, is_main=True, wording={
            1: Name("scale-high", "a scale that is one step too high",
                    {"lowest_scale": 1}, {"lowest_scale": 1, "zero_block_scale": 0}),
            -1: Name("scale-low", "a scale that is one step too low", {"highest_scale": NAN_SCALE - 2}),
            ...: Name("scale{value:+}", "a scale that is {size} steps too {high_or_low}")})

    lowest_scale: int = _row(
        Stage.CLAMPS, "The lowest scale byte.", 0, _BYTE, kinds=ENCODE, is_main=True,
        may_be_any=True, any_of=(), wording={
            1: Name("low-clamp-1", "a scale clamped at byte 1, not byte 0", {"zero_block_scale": 0})})
    highest_scale: int = _row(
        Stage.CLAMPS, "The highest scale byte.", NAN_SCALE - 1, _BYTE, kinds=ENCODE, is_main=True,
        may_be_any=True, any_of=(), wording={
            253: Name("high-clamp-253", "a scale clamped at byte 253, not byte 254"),
            0: Name("scale-always-0", "scale byte 0 for every finite block")})
    below_lowest: str = _row(
        Stage.CLAMPS, "Whether a scale below the lowest is clamped, wraps modulo 256, or gets byte 255 or 0. "
        "A scale that comes to zero always gets the lowest byte.",
        "clamped", "wraps", "nan", "zero", kinds=ENCODE, any_of=(), wording={
            "wraps": Name("low-clamp-wraps",
                          "a tiny scale that wraps below the lowest byte, to 255 and down"),
            "nan": Name("low-clamp-nan", "a scale that becomes NaN below the lowest byte"),
            "zero": Name("low-clamp-zero", "a scale that becomes byte 0 below the lowest byte")})
    above_highest: str | int = _row(
        Stage.CLAMPS, "What becomes of a scale above the highest. With a byte, that byte is stored and the "
        "elements are zero, as if the scale had overflowed to Inf.",
        "clamped", "wraps", "nan", _BYTE, kinds=ENCODE, any_of=())
    clamped_elements: str = _row(
        Stage.APPLYING, "Whether elements are divided by the stored scale, or by the unclamped one (past "
        "either clamp, or only the lowest). `zeroed` clears them below the lowest. Where the unclamped "
        "scale is zero, the divisor is 1.",
        "stored", "unclamped", "unclamped-below", "zeroed", kinds=ENCODE, wording={
            ("unclamped", "unclamped-below"): Name(
                "low-clamp-late", "elements scaled before the scale is clamped"),
            "zeroed": Name("low-clamp-zeroes", "elements zeroed where the scale is clamped from below")})
    zero_block_scale: str | int = _row(
        Stage.SPECIAL_SCALES, "The scale byte of a block of zeros. It changes only the stored byte, and "
        "`bias_error` is not added to it.",
        "lowest", _BYTE, kinds=ENCODE, is_main=True, may_be_any=True, any_of=(), wording=dict.fromkeys(
            (1, 127, NAN_SCALE, ...), Name("zero-block-{value}", "scale byte {value} for a zero block")))
    nan_scale: int = _row(
        Stage.SPECIAL_SCALES, "The stored scale byte of a block with NaN. Under byte 255, every element gets "
        "the code of NaN.",
        NAN_SCALE, _BYTE, kinds=ENCODE, is_main=True, may_be_any=True, any_of=(), is_about_specials=True,
        wording={...: Name("nan-scale-{value}", "scale byte {value} for a block with NaN")})
    infinity_scale: str | int = _row(
        Stage.SPECIAL_SCALES, "The stored scale byte of a block with Inf. `rule` is the scale rule's own "
        "byte, or 255 if the rule is a number.",
        "rule", _BYTE, kinds=ENCODE, is_main=True, may_be_any=True, any_of=(), is_about_specials=True,
        wording=dict.fromkeys(
            (254, ...), Name("infinity-scale-{value}", "scale byte {value} for a block with Inf")))
    special_elements: str = _row(
        Stage.SPECIAL_ELEMENTS, "The code of a NaN or Inf under a finite scale. The last two values convert "
        "Inf as usual. A NaN that is `converted` to mxint8 gives 0.",
        "converted", "zero", "nan-zero", "nan-signed-zero",
        kinds=ENCODE, any_of=(), is_about_specials=True, wording={
            "zero": Name("specials-zeroed", "code 0 for a NaN or Inf under a finite scale"),
            ("nan-zero", "nan-signed-zero"): Name("nan-zeroed", "a zero for a NaN under a finite scale")})
    beside_specials: str = _row(
        Stage.SPECIAL_ELEMENTS, "The codes of the other elements in a block with NaN or Inf.",
        "converted", "zero", kinds=ENCODE, any_of=(), is_about_specials=True,
        wording={"zero": Name("beside-specials-zeroed", "code 0 for the numbers beside a NaN or Inf")})

    maximum: str = _row(
        Stage.MAXIMUM, "How elements are compared to find the maximum. `signed` takes the largest signed "
        "value, but at least zero, and `signed-then-magnitude` takes that value's magnitude. The last two "
        "compare only exponents, and keep the first or the last of equals.",
        "magnitude", "signed", "signed-then-magnitude", "first-by-exponent", "last-by-exponent",
        kinds=ENCODE, wording={
            ("signed", "signed-then-magnitude"): Name(
                "maximum-signed", "a maximum of signed values, not of magnitudes", _BY_MAXIMUM),
            ("first-by-exponent", "last-by-exponent"): Name(
                "maximum-by-exponent", "a maximum found by comparing exponents only", _BY_MAXIMUM)})
    maximum_through: str = _row(
        Stage.MAXIMUM, "A type that the maximum is narrowed to.", *NARROWINGS, kinds=ENCODE, wording={
            (narrow, f"{narrow}-truncated", f"{narrow}-significand"): Name(
                f"maximum-in-{narrow}", f"a maximum narrowed to {narrow}") for narrow in ("bf16", "f16")})
    maximum_without: tuple[int, ...] = _row(
        Stage.MAXIMUM, "The lanes that are left out of the maximum.",
        (), LANE_LIST, kinds=ENCODE)
    specials_found: str = _row(
        Stage.MAXIMUM, "Whether NaN and Inf are detected by separate logic or by the search for the maximum. "
        "The other values say when they are seen.",
        "apart", "by-maximum", "nan-never", "nan-if-all", "nan-in-lane-0", "infinity-never", "never",
        kinds=ENCODE, is_about_specials=True)

    bias_error: int = _row(
        Stage.STORING, "The steps that are added to the scale byte as it is stored or read. Unlike "
        "`scale_offset`, it does not change the encoded elements. In encoding, the sum is clamped to bytes 0 "
        "to 254, and byte 255 stays as it is.",
        0, _OFFSET, kinds=BLOCKS)
    bias_error_wraps: bool = _row(
        Stage.STORING, "Whether the byte wraps when `bias_error` is added, instead of being clamped.",
        False, True, kinds=ENCODE, needs={"bias_error": other_than(0)})
    scale_meanings: tuple[tuple[int, float], ...] = _row(
        Stage.APPLYING, "The scale bytes that are taken for another number.",
        (), BYTE_MEANINGS, kinds=BLOCKS, needs={"scale_applied": among("multiplied")})
    scale_type: str = _row(
        Stage.APPLYING, "The type that the scale is rounded to before it is applied.",
        "exact", "result", kinds=DECODE, needs={"scale_applied": among("multiplied")}, wording={
            "result": Name("scale-in-result-type",
                           "a scale converted to the output type before it is applied")})
    scale_applied: str = _row(
        Stage.APPLYING, "Whether the scale multiplies, or is added to an 8-bit exponent field, which wraps "
        "or carries into the sign. Byte 255 is then an ordinary exponent. Only the `zeros-too` values add to "
        "the field of a zero element.",
        "multiplied", "wraps", "wraps-zeros-too", "carries", "carries-zeros-too",
        kinds=DECODE, wording={
            (word, f"{word}-zeros-too"): Name(
                f"exponent-{word}",
                f"a scale that is added to an 8-bit exponent field, as bf16's or f32's, which {outcome}")
            for word, outcome in (("wraps", "wraps"), ("carries", "carries into the sign"))})
    scale_from: str = _row(
        Stage.SCALE_SOURCE, "The block or blocks that a scale comes from. The three `previous` values give "
        "the first block the last block's scale, its own, or zero. `row` and the `so-far` values take the "
        "largest, where NaN is above every number. `transposed` reads the scales column by column.",
        "own", "previous", "previous-or-own", "previous-or-zero", "row-so-far", "tensor-so-far",
        "row", "first-of-row", "first-row", "transposed", kinds=BLOCKS, wording={
            ("previous", "previous-or-own", "previous-or-zero"): Name(
                "previous-block", "each block under the scale of the block before"),
            ("row-so-far", "tensor-so-far"): Name(
                "maximum-not-cleared", "a maximum that is not cleared between blocks"),
            "row": Name("row-maximum", "one maximum for a whole row"),
            "first-of-row": Name("first-block", "a whole row under the scale of its first block"),
            "first-row": Name("first-row", "every row under the scales of the first"),
            "transposed": Name("scales-transposed", "scales indexed column by column")})

    subnormal_inputs: str = _row(
        Stage.READING, "How a subnormal input is read. `leading-one` reads it as a normal number whose "
        "exponent field is 0.",
        "kept", "flushed", "flushed-to-positive", "leading-one", when=_reads_floats, is_main=True, wording={
            ("flushed", "flushed-to-positive"): Name(
                "flushes-{inputs}", "subnormal {inputs} flushed to zero"),
            "leading-one": Name("leading-one", "subnormal inputs read with a leading one")})
    nan: str = _row(
        Stage.READING, "What a NaN is taken for. `number` reads its bits as those of an ordinary float. "
        "`zero` is +0, and the other readings keep the sign.",
        "nan", "zero", "infinity", "largest", "number", any_of=(), is_about_specials=True,
        when=lambda cast: isinstance(cast.source, FloatFormat) and cast.source.nan_code is not None, wording={
            "infinity": Name("nan-as-infinity", "NaN taken for infinity"),
            "largest": Name("nan-as-largest", "NaN taken for the largest finite input"),
            "number": Name("nan-as-number", "the codes of NaN read as ordinary numbers")})
    infinity: str = _row(
        Stage.READING, "What Inf is taken for. `number` reads its bits as those of an ordinary float. "
        "`zero` is +0, and the other readings keep the sign.",
        "infinity", "zero", "largest", "number", "nan", any_of=(), is_about_specials=True,
        when=lambda cast: isinstance(cast.source, FloatFormat) and cast.source.has_infinity, wording={
            "largest": Name("infinity-as-largest", "Inf taken for the largest finite input"),
            "nan": Name("infinity-as-nan", "Inf taken for NaN"),
            "number": Name("infinity-as-number", "the code of Inf read as an ordinary number")})
    inputs_through: str = _row(
        Stage.PRECISION, "A type that elements are narrowed to before they are scaled.",
        *NARROWINGS, kinds=BLOCKS)
    results_through: str = _row(
        Stage.PRECISION, "A type that values are narrowed to between scaling and rounding.", *NARROWINGS)

    rounding: str = _row(
        Stage.ROUNDING, "The rounding mode of the results of casts.",
        *ROUNDINGS, when=_rounds, is_main=True, any_of=("toward-zero", "away-from-zero"),
        moves_with=("sticky_bits",), wording={
            "toward-zero": Name("toward-zero", "rounding toward zero", {"overflow": "saturates"}),
            "away-from-zero": Name("away-from-zero", "rounding away from zero"),
            "upward": Name("upward", "rounding toward +Inf"),
            "downward": Name("downward", "rounding toward -Inf"),
            "to-odd": Name("to-odd", "rounding to odd"),
            "ties-away": Name("ties-away", "ties rounded away from zero"),
            "ties-toward-zero": Name("ties-toward-zero", "ties rounded toward zero"),
            "ties-upward": Name("ties-upward", "ties rounded toward +Inf"),
            "ties-downward": Name("ties-downward", "ties rounded toward -Inf"),
            "ties-to-odd": Name("ties-to-odd", "ties rounded to odd"),
            "ties-even": Name("ties-even", "rounding to nearest, with ties to even")})
    sticky_bits: str | int = _row(
        Stage.PRECISION, "How many bits below the last place the rounding sees.",
        "all", whole_between(1, 64), when=_rounds, wording={
            1: Name("sticky-lost", "rounding without a sticky bit"),
            **dict.fromkeys((2, 3, 4, 8, ...), Name(
                "sticky-{value}-bits", "rounding that sees only {value} bits below the last place"))})
    tie_window: float = _row(
        Stage.PRECISION, "A scaled value that is this near a tie counts as a tie.", 0.0, number_between(0, 1),
        wording={...: Name("tie-window-{value!r}", "anything within {value!r} of a tie taken for a tie")})
    tie_window_bracket: tuple[float, ...] = _row(
        Stage.STIMULUS, "The range in which the suite looks for the `tie_window`. It changes no result.",
        (), BRACKET, kinds=ENCODE)
    half_added_in: str = _row(
        Stage.PRECISION, "The type in which `floor(x + 0.5)` is computed, which carries the value just under "
        "a tie upward.", *_WORKING_TYPES, when=_rounds, wording={
            "input": Name("half-added-in-{source}",
                          "a value just under a tie rounded up, as by adding a half in {source}",
                          when=lambda cast: not str(cast.source).startswith(("f8", "f32"))),
            "f32": Name("half-added-in-f32",
                        "a value just under a tie rounded up, as by adding a half in f32")})

    subnormal_results: str = _row(
        Stage.WRITING, "Whether subnormal results are flushed to zero.",
        "kept", "flushed", "flushed-before-rounding", when=_writes_floats, is_main=True, wording={
            "flushed": Name("flushes-{results}", "subnormal {results} flushed to zero", _UNSIGNED_UNDERFLOW),
            "flushed-before-rounding": Name(
                "flushes-{results}-early", "subnormal {results} flushed to zero before rounding",
                _UNSIGNED_UNDERFLOW)})
    negative_zero: str = _row(
        Stage.WRITING, "The sign of a zero result. `on-zero` means that the value was zero before rounding.",
        "kept", "lost", "lost-on-underflow", "lost-on-zero", "set-on-zero", when=_writes_floats, is_main=True,
        any_of=("kept", "lost", "set-on-zero"), wording={
            "lost": Name("zero-sign", "a lost sign of zero"),
            "lost-on-underflow": Name("zero-sign-underflow", "a lost sign of zero on underflow"),
            "set-on-zero": Name("zero-sign-set", "-0 for every input that is zero"),
            "lost-on-zero": Name("zero-sign-input", "a lost sign of zero when the input is -0")})
    overflow: str = _row(
        Stage.WRITING, "What a result beyond the largest becomes. `tosa` is what CAST does. `unsaturated` "
        "gives Inf or NaN, or wraps an integer. `early` overflows before rounding, in a float result that "
        "does not saturate. `saturates` keeps Inf, except in encoding and NVVM. Both `saturates` values also "
        "saturate a cast between integers.",
        "tosa", "saturates", "saturates-infinity-too", "unsaturated", "early", is_main=True, wording={
            ("saturates", "saturates-infinity-too"): Name(
                "saturates", "saturation on overflow", when=lambda cast: cast.kind in DECODE | PLAIN),
            "early": Name("overflows-early", "overflow of values that should round down to the largest",
                          when=lambda cast: cast.kind in DECODE | PLAIN),
            "unsaturated": Name(
                "unsaturated", "no saturation on overflow", when=lambda cast: cast.kind is not DECODE)})
    largest_element: str | float = _row(
        Stage.WRITING, "The magnitude at which elements saturate, rounded down to a value of their type. "
        "In mxint8, negative elements stop one step further out unless `integer_range` is `symmetric`, and "
        "no element saturates if `overflow` is `unsaturated`.", "format", number_between(0, 2**16),
        kinds=ENCODE, wording={...: Name("largest-{value:.9g}", "elements that saturate at {value:.9g}")})
    finite_products: bool = _row(
        Stage.WRITING, "Whether elements also saturate where element * scale would overflow f32.",
        False, True, kinds=ENCODE,
        wording={True: Name("finite-products",
                            "elements that saturate where their value would overflow f32")})

    integer_range: str = _row(
        Stage.READING, "Whether the most negative code, which is -2 in mxint8, is used.",
        "full", "symmetric", kinds=BLOCKS | PLAIN, is_main=True,
        when=lambda cast: cast.source is MXINT8 or isinstance(cast.result, IntFormat),
        wording={"symmetric": Name("symmetric", "a symmetric integer range, without the most negative code")})
    mxint8: str = _row(
        Stage.READING, "How mxint8 is encoded. In `sign-magnitude`, encoding never gives -0, and -2 becomes "
        "-127/64.", "twos-complement", "sign-magnitude", kinds=BLOCKS,
        when=lambda cast: MXINT8 in (cast.source, cast.result),
        wording={"sign-magnitude": Name("sign-magnitude", "mxint8 as sign and magnitude")})
    signedness: str = _row(
        Stage.READING, "How an integer input is extended.", "declared", "inverted", kinds=PLAIN,
        when=lambda cast: not is_real(cast.source),
        wording={"inverted": Name("signedness", "an integer input extended with the wrong signedness")})
    true_is: str = _row(
        Stage.READING, "The integer that true becomes.", "one", "all-ones", kinds=PLAIN,
        when=lambda cast: cast.source is BOOL,
        wording={"all-ones": Name("true-all-ones", "true taken for -1")})
    truth: str = _row(
        Stage.WRITING, "Which values become true.", "nonzero", "low-bit", "positive", kinds=PLAIN,
        when=lambda cast: cast.result is BOOL, wording={
            "low-bit": Name("truth-low-bit", "a boolean taken from the lowest bit"),
            "positive": Name("truth-positive", "a boolean that is true only above zero")})
    relu: str = _row(
        Stage.WRITING, "Whether relu is applied when it is asked for.", "applied", "ignored", kinds=NVVM,
        when=lambda cast: cast.relu, wording={"ignored": Name("relu-ignored", "relu ignored")})
    lane_order: str = _row(
        Stage.LANES, "The order of a block's results. `interleaved` gives lanes 0, 16, 1, 17 and so on, and "
        "`deinterleaved` gives the even lanes and then the odd ones.",
        "in-order", "pairs-swapped", "reversed", "interleaved", "deinterleaved",
        kinds=BLOCKS | NVVM, wording={
            ("pairs-swapped", "reversed"): Name(
                "swapped-halves", "a and b swapped, as in memory order", when=lambda cast: cast.kind is NVVM),
            "pairs-swapped": Name("swapped-nibbles", "swapped nibbles: each two neighbouring elements change "
                                  "places", when=lambda cast: cast.kind in BLOCKS),
            "reversed": Name("lanes-reversed", "the lanes of a block in reverse order",
                             when=lambda cast: cast.kind in BLOCKS),
            ("interleaved", "deinterleaved"): Name("gguf-order", "GGUF's lane order, with element j beside "
                                                   "j + 16", when=lambda cast: cast.kind in BLOCKS)})
    # fmt: on

    # The keys that are "any". Their fields hold TOSA's choice, which is the one that `convert` makes.
    open: frozenset[str] = frozenset()

    @staticmethod
    def of(values: Changes) -> "Choices":
        """Return TOSA's choices with these changes, of which some may be "any"."""
        stated = {key: value for key, value in values.items() if value != ANY}
        return Choices(**stated, open=frozenset(values.keys() - stated.keys()))

    def changed(self, changes: Changes) -> "Choices":
        """Return a copy with the changes. `dataclasses.replace` is too slow for the search's inner loop."""
        result = object.__new__(Choices)
        vars(result).update(vars(self), **changes)
        return result

    def stated(self, key: str) -> Any:
        """Return a key's value as a design states it, which may be "any"."""
        return ANY if key in self.open else getattr(self, key)

    def changes_from(self, base: "Choices") -> dict[str, Any]:
        """Return the choices that a design must state to turn `base` into these."""
        return {key: self.stated(key) for key in KEYS if self.stated(key) != base.stated(key)}


KEYS = table_of(Choices)
TOSA = Choices()
