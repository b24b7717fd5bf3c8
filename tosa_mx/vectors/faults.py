"""The catalogue of fault models. Each is a few settings of `Converter`.

A fault has several variants where its name leaves a detail open, such as the sign of a flushed value.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tosa_mx.formats import BF16, BLOCK_SIZE, F16, F32, SCALE, NumberFormat
from tosa_mx.numerics.scale_rules import NAN_SCALE, Limit
from tosa_mx.numerics.tensor import Array
from tosa_mx.vectors.codes import LANES, exponent_of
from tosa_mx.vectors.conversions import Kind
from tosa_mx.vectors.converter import Narrowing, Rounding

Settings = Mapping[str, Any]

ENCODE, DECODE, PLAIN, NVVM = Kind.ENCODE, Kind.DECODE, Kind.PLAIN, Kind.NVVM
BLOCKS = ENCODE | DECODE
ANY = BLOCKS | PLAIN | NVVM


class Fault(NamedTuple):
    name: str
    description: str  # it follows "matches"
    kinds: Kind
    variants: tuple[Settings, ...]


def _fault(name: str, description: str, kinds: Kind, *alternatives: Settings, **settings: Any) -> Fault:
    """The settings as they are, and then with each of the alternatives laid over them."""
    return Fault(name, description, kinds, (settings, *({**settings, **other} for other in alternatives)))


def _scale_rules() -> Iterator[Fault]:
    as_torchao = {"infinity_scale": "as the rule has it"}
    unsaturated = {"overflow": "unsaturated"}
    for rule, description in {
        "floor": "the OCP floor scale rule",
        "ceil": "the ceil scale rule",
        "rceil": "the rceil scale rule",
        "even": "the even scale rule",
        "tosa-legacy": "the tosa-legacy scale rule, from before March 2026",
    }.items():
        yield _fault(f"rule-{rule}", description, ENCODE, as_torchao, unsaturated, scale_rule=rule)
    yield _fault(
        "threshold-side",
        "a maximum on the threshold sent to the wrong side",
        ENCODE,
        unsaturated,
        threshold_side_inverted=True,
    )
    yield _fault(
        "threshold-rounded", "a threshold rounded to the input type", ENCODE, threshold_in_input_type=True
    )
    yield _fault(
        "float32-log2",
        "a scale computed with a float32 log2",
        ENCODE,
        {"exponent": _by_logarithm(lambda a, limit: _f32(_f32(np.log2(a)) - _f32(np.log2(limit))))},
        {"exponent": _by_logarithm(lambda a, limit: _f32(np.log2(a / limit)))},
        {"exponent": _by_logarithm(lambda a, limit: _f32(np.log2(a)) - np.log2(limit))},
        exponent=_by_logarithm(lambda a, limit: _f32(np.log2(_f32(a / limit)))),
    )
    for name, error in (("high", 1), ("low", -1)):
        after_clamp = {"exponent_error": 0, "scale_error": error}
        alternatives = after_clamp, {**after_clamp, "zero_block_scale": 0}
        yield _fault(
            f"scale-{name}",
            f"a scale that is one step too {name}",
            ENCODE,
            *alternatives,
            exponent_error=error,
        )


def _by_logarithm(log2_of_ratio: Callable[[Array, float], Array]) -> Callable[[Array, Limit], Array]:
    def exponent(maxima: Array, limit: Limit) -> Array:
        logarithms = log2_of_ratio(maxima, limit.value).clip(-500, 500)
        return np.asarray(np.ceil(logarithms) if limit.inclusive else np.floor(logarithms) + 1, np.int64)

    return exponent


_f32 = Narrowing(F32)


def _maxima() -> Iterator[Fault]:
    def of_lanes(kept: Array) -> Settings:
        """The other lanes' NaNs and infinities may be missed too, or found by logic of their own."""
        return {"maximum": lambda blocks: np.abs(blocks[:, kept]).max(axis=1)}

    def of_finite_lanes(kept: Array) -> Settings:
        return {
            "maximum": lambda blocks: np.where(kept | ~np.isfinite(blocks), np.abs(blocks), 0).max(axis=1)
        }

    left_out: dict[str, Array] = {f"lane {lane}": np.equal(LANES, lane) for lane in range(BLOCK_SIZE)}
    left_out |= {"lanes 0-15": LANES < 16, "lanes 16-31": LANES >= 16, "the odd lanes": LANES % 2 == 1}
    for lanes, mask in left_out.items():
        name = "maximum-without-" + lanes.removeprefix("the ").replace(" ", "-")
        yield _fault(
            name, f"{lanes} left out of the maximum", ENCODE, of_finite_lanes(~mask), **of_lanes(~mask)
        )
    yield _fault(
        "maximum-signed",
        "a maximum of signed values, not of magnitudes",
        ENCODE,
        {"maximum": lambda blocks: np.where(np.isinf(blocks), np.inf, blocks).max(axis=1).clip(0)},
        {"maximum": lambda blocks: np.abs(np.where(np.isinf(blocks), np.inf, blocks).max(axis=1))},
        {"maximum": lambda blocks: np.abs(blocks.max(axis=1))},
        maximum=lambda blocks: blocks.max(axis=1).clip(0),
    )
    yield _fault(
        "maximum-by-exponent",
        "a maximum found by comparing exponents only",
        ENCODE,
        {"maximum": lambda blocks: _first_of_top_exponent(blocks[:, ::-1])},
        maximum=_first_of_top_exponent,
    )
    for format in (BF16, F16):
        truncated, rounded = Narrowing(format, np.trunc), Narrowing(format, keeps_range=True)
        alternatives = {"maximum_through": truncated}, {"maximum_through": rounded}
        description = f"a maximum narrowed to {format}"
        yield _fault(
            f"maximum-in-{format}", description, ENCODE, *alternatives, maximum_through=Narrowing(format)
        )


def _first_of_top_exponent(blocks: Array) -> Array:
    return np.asarray(np.abs(blocks[np.arange(len(blocks)), exponent_of(blocks).argmax(axis=1)]))


def _scale_bytes() -> Iterator[Fault]:
    for byte in (1, SCALE.bias, NAN_SCALE):
        yield _fault(
            f"zero-block-{byte}", f"scale byte {byte} for a zero block", ENCODE, zero_block_scale=byte
        )
    yield _fault(
        "low-clamp-1",
        "a scale clamped at byte 1, not byte 0",
        ENCODE,
        {"zero_block_scale": 0},
        lowest_scale=1,
    )
    yield _fault("low-clamp-wraps", "a scale that wraps below byte 0", ENCODE, below_lowest="wraps")
    yield _fault("low-clamp-nan", "a scale that becomes NaN below byte 0", ENCODE, below_lowest="NaN")
    yield _fault(
        "low-clamp-late",
        "elements scaled before the scale is clamped at byte 0",
        ENCODE,
        below_lowest="elements unclamped",
    )
    yield _fault("high-clamp-253", "a scale clamped at byte 253, not byte 254", ENCODE, highest_scale=253)
    yield _fault("high-clamp-missing", "a scale that runs past byte 254 into NaN", ENCODE, highest_scale=255)
    yield _fault("scale-always-0", "scale byte 0 for every finite block", ENCODE, highest_scale=0)
    yield _fault(
        "scale-0-zeroes", "elements zeroed under scale byte 0", ENCODE, scale_meanings=((0, np.inf),)
    )
    for name, byte, meaning, words, kinds in (
        ("zero", 0, 0.0, "zero", DECODE),
        ("normal", 0, 2.0**-126, "2^-126", BLOCKS),
        ("one", 0, 1.0, "1", BLOCKS),
        ("nan", 254, np.nan, "NaN", DECODE),
        ("infinity", 254, np.inf, "infinity", BLOCKS),
        ("253", 254, 2.0**126, "2^126", BLOCKS),
        ("infinity", 255, np.inf, "infinity", DECODE),
        ("finite", 255, 2.0**128, "2^128", DECODE),
        ("254", 255, 2.0**127, "2^127", DECODE),
        ("zero", 255, 0.0, "zero", DECODE),
        ("one", 255, 1.0, "1", DECODE),
    ):
        description = f"scale byte {byte} taken for {words}"
        yield _fault(f"scale-{byte}-as-{name}", description, kinds, scale_meanings=((byte, meaning),))
    shifted = (0, 0.0), (NAN_SCALE, np.inf)
    yield _fault(
        "scale-shifted",
        "a scale byte shifted into an f32 exponent, so that 0 is zero and 255 infinity",
        DECODE,
        scale_meanings=shifted,
    )
    yield _fault(
        "scale-nan-test",
        "a NaN test on the decoded scale, so that byte 134 is NaN and 255 infinity",
        DECODE,
        scale_meanings=((134, np.nan), (NAN_SCALE, np.inf)),
    )
    yield _fault(
        "scale-in-result-type",
        "a scale converted to the output type before it is applied",
        DECODE,
        scale_in_result_type=True,
    )
    yield _fault("bias-high", "a scale bias error that doubles every value", BLOCKS, bias_error=lambda _: 1)
    yield _fault("bias-low", "a scale bias error that halves every value", BLOCKS, bias_error=lambda _: -1)
    yield _fault(
        "emax-twice", "the element's exponent offset subtracted twice", BLOCKS, bias_error=_minus_emax
    )


def _minus_emax(format: NumberFormat) -> int:
    return -int(exponent_of(format.largest))


def _special_values() -> Iterator[Fault]:
    largest = 2.0**128  # the converter clips it to the input type
    no_nan, no_infinity, clipped = {"nan_input": 0}, {"infinite_input": 0}, {"infinite_input": largest}
    yield _fault("nan-ignored", "NaN ignored, or taken for zero", ANY, **no_nan)
    yield _fault("nan-as-infinity", "NaN taken for infinity", ANY & ~ENCODE, nan_input=np.inf)
    yield _fault("nan-as-largest", "NaN taken for the largest finite input", ANY, nan_input=largest)
    yield _fault("infinity-ignored", "Inf ignored, or taken for zero", ANY, **no_infinity)
    yield _fault("infinity-as-largest", "Inf taken for the largest finite input", ANY, **clipped)
    yield _fault("infinity-scale-254", "scale byte 254 for a block with Inf", ENCODE, infinity_scale=254)
    yield _fault("specials-ignored", "NaN and Inf ignored", ENCODE, clipped, **no_nan, **no_infinity)
    yield _fault(
        "specials-as-numbers",
        "the codes of NaN and Inf read as ordinary numbers",
        ANY,
        read_as_numbers=lambda values: ~np.isfinite(values),
    )
    yield _fault(
        "infinity-as-number", "the code of Inf read as an ordinary number", ANY, read_as_numbers=np.isinf
    )
    yield _fault("nan-as-number", "the codes of NaN read as ordinary numbers", ANY, read_as_numbers=np.isnan)
    yield _fault(
        "saturates",
        "saturation on overflow",
        DECODE | PLAIN,
        {"overflow": "saturates infinity too"},
        overflow="saturates",
    )
    yield _fault("unsaturated", "no saturation on overflow", ANY & ~DECODE, overflow="unsaturated")
    yield _fault(
        "overflows-early",
        "overflow of values that should round down to the largest",
        DECODE | PLAIN,
        overflow="early",
    )


def _by_magnitude(rounding: Rounding) -> Rounding:
    return lambda values: np.copysign(rounding(np.abs(values)), values)


def _is_tie(values: Array) -> Array:
    return np.asarray(values - np.floor(values) == 0.5)


def _roundings() -> Iterator[Fault]:
    yield _fault("toward-zero", "rounding toward zero", ANY, {"overflow": "saturates"}, rounding=np.trunc)
    modes: dict[str, tuple[str, Rounding]] = {
        "away-from-zero": ("rounding away from zero", _by_magnitude(np.ceil)),
        "upward": ("rounding toward +Inf", np.ceil),
        "downward": ("rounding toward -Inf", np.floor),
        "to-odd": ("rounding to odd", lambda x: np.where(x == np.floor(x), x, np.floor(x / 2) * 2 + 1)),
        "ties-away": ("ties rounded away from zero", _by_magnitude(lambda x: np.floor(x + 0.5))),
        "ties-toward-zero": ("ties rounded toward zero", _by_magnitude(lambda x: np.ceil(x - 0.5))),
        "ties-upward": ("ties rounded toward +Inf", lambda x: np.floor(x + 0.5)),
        "ties-downward": ("ties rounded toward -Inf", lambda x: np.ceil(x - 0.5)),
        "ties-to-odd": (
            "ties rounded to odd",
            lambda x: np.where(_is_tie(x), 2 * x - np.rint(x), np.rint(x)),
        ),
    }
    for name, (description, rounding) in modes.items():
        yield _fault(name, description, ANY, rounding=rounding)
    yield _fault("sticky-lost", "rounding without a sticky bit", ANY, rounding=_keeping_bits(1))
    for bits in (2, 3, 4, 8):
        description = f"rounding that sees only {bits} bits below the last place"
        yield _fault(f"sticky-{bits}-bits", description, ANY, rounding=_keeping_bits(bits))
    for format in (BF16, F16):
        places = ("inputs_through", "elements_through", "scaled_through")
        narrowings = Narrowing(format), Narrowing(format, keeps_range=True)
        variants = tuple({place: narrowing} for narrowing in narrowings for place in places)
        yield Fault(f"through-{format}", f"double rounding through {format}", ANY, variants)
    yield _fault("through-f32", "double rounding through f32", PLAIN, scaled_through=_f32)
    chopped = Narrowing(BF16, np.trunc)
    yield Fault(
        "cut-to-bf16", "values truncated to bf16 on the way", ANY, tuple({place: chopped} for place in places)
    )


def _keeping_bits(bits: int) -> Rounding:
    return lambda values: np.rint(np.trunc(values * 2**bits) / 2**bits)


def _zeros() -> Iterator[Fault]:
    unsigned = {"flushes_to_positive_zero": True}
    for kinds, side, settings in (
        (ANY & ~DECODE, "inputs", "in"),
        (DECODE, "elements", "in"),
        (ENCODE, "elements", "out"),
        (ANY & ~ENCODE, "outputs", "out"),
    ):
        name, description = f"flushes-{side}", f"subnormal {side} flushed to zero"
        if settings == "in":
            yield _fault(
                name, description, kinds, {"subnormal_inputs": "flushed to +0"}, subnormal_inputs="flushed"
            )
        else:
            yield _fault(name, description, kinds, unsigned, subnormal_results="flushed after rounding")
            yield _fault(
                f"{name}-early",
                f"{description} before rounding",
                kinds,
                unsigned,
                subnormal_results="flushed before rounding",
            )
    yield _fault(
        "leading-one", "subnormal inputs read with a leading one", ANY, subnormal_inputs="given a leading one"
    )
    yield _fault("zero-sign", "a lost sign of zero", ANY, positive_zeros="all")
    yield _fault("zero-sign-underflow", "a lost sign of zero on underflow", ANY, positive_zeros="underflows")
    yield _fault(
        "zero-sign-input", "a lost sign of zero when the input is -0", ANY, positive_zeros="exact zeros"
    )


def _integers() -> Iterator[Fault]:
    yield _fault("sign-magnitude", "mxint8 as sign and magnitude", BLOCKS, sign_and_magnitude=True)
    yield _fault(
        "symmetric",
        "a symmetric integer range, without the most negative code",
        BLOCKS | PLAIN,
        symmetric=True,
    )
    yield _fault(
        "signedness", "an integer input extended with the wrong signedness", PLAIN, signedness_inverted=True
    )
    yield _fault("true-all-ones", "true taken for -1", PLAIN, true_is=-1)
    yield _fault(
        "truth-low-bit",
        "a boolean taken from the lowest bit",
        PLAIN,
        truth=lambda x: np.trunc(x) % 2 if x.dtype.kind == "f" else x & 1,
    )
    yield _fault("truth-positive", "a boolean that is true only above zero", PLAIN, truth=lambda x: x > 0)
    yield _fault("relu-ignored", "relu ignored", NVVM, ignores_relu=True)


def _layouts() -> Iterator[Fault]:
    swapped = "swapped nibbles: each two neighbouring elements change places"
    yield _fault("swapped-nibbles", swapped, BLOCKS, lane_order=lambda lanes: np.arange(lanes) ^ 1)
    yield _fault(
        "swapped-halves", "a and b swapped, as in memory order", NVVM, lane_order=lambda _: np.array([1, 0])
    )
    yield _fault(
        "lanes-reversed", "the lanes of a block in reverse order", BLOCKS, lane_order=lambda _: LANES[::-1]
    )
    interleaved = LANES.reshape(2, -1).T.reshape(-1)
    yield _fault(
        "gguf-order",
        "GGUF's lane order, with element j beside j + 16",
        BLOCKS,
        {"lane_order": lambda _: np.argsort(interleaved)},
        lane_order=lambda _: interleaved,
    )
    yield _fault(
        "previous-block",
        "each block under the scale of the block before",
        BLOCKS,
        {"across_blocks": lambda each: np.append(each.flat[0], each.flat[:-1]).reshape(each.shape)},
        {
            "across_blocks": lambda each: np.append(np.zeros(1, each.dtype), each.flat[:-1]).reshape(
                each.shape
            )
        },
        across_blocks=lambda each: np.roll(each, 1),
    )
    yield _fault(
        "maximum-not-cleared",
        "a maximum that is not cleared between blocks",
        ENCODE,
        {"across_blocks": lambda each: np.maximum.accumulate(each.reshape(-1))},
        across_blocks=lambda each: np.maximum.accumulate(each, axis=-1),
    )
    across: dict[str, tuple[str, Kind, Callable[[Array], Array]]] = {
        "row-maximum": ("one maximum for a whole row", ENCODE, lambda each: each.max(axis=-1, keepdims=True)),
        "first-block": ("a whole row under the scale of its first block", BLOCKS, lambda each: each[..., :1]),
        "first-row": ("every row under the scales of the first", BLOCKS, lambda each: _rows(each)[0]),
        "scales-transposed": (
            "scales indexed column by column",
            BLOCKS,
            lambda each: _rows(each).T.reshape(each.shape),
        ),
    }
    for name, (description, kinds, choose) in across.items():
        yield _fault(
            name,
            description,
            kinds,
            across_blocks=lambda each, choose=choose: np.broadcast_to(choose(each), each.shape),
        )


def _rows(per_block: Array) -> Array:
    return per_block.reshape(-1, per_block.shape[-1])


@cache
def faults(kind: Kind) -> tuple[Fault, ...]:
    """Those that a conversion of this kind can have."""
    groups = _scale_rules, _maxima, _scale_bytes, _special_values, _roundings, _zeros, _integers, _layouts
    return tuple(fault for group in groups for fault in group() if kind in fault.kinds)
