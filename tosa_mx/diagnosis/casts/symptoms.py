"""What the wrong results of a conversion have in common. This needs no fit."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tosa_mx.designs import (
    LANE_COUNT,
    CastKind,
    Conversion,
    codes_of,
    lane_values,
    scale_values,
    smallest_normal,
    spread,
    unequal_codes,
)
from tosa_mx.diagnosis.casts.evidence import Evidence, gathered
from tosa_mx.numerics import NAN_SCALE, Array, Tensor, exponent_of, is_real, spacing

_FEW = 4  # values that are worth listing
_GLANCE, _SOME_ELEMENTS = 256, 8192
_ENOUGH = 4  # wrong results; fewer have everything in common
_ACTUAL_BYTE, _ACTUAL_CODE = "the actual byte is", "the actual code is"

# A property of each element or block, and how to say one value of it: "" if that value is no clue.
_Traits = dict[str, tuple[Array, Callable[[int], str]]]


def symptoms(conversion: Conversion, evidence: Sequence[Evidence]) -> list[str]:
    operand, expected, actual = gathered(evidence, conversion.lanes)
    wrong = unequal_codes(codes_of(expected), codes_of(actual), conversion.result)
    found, noun = [], "element"
    with np.errstate(all="ignore"):
        if expected.scales is not None and actual.scales is not None:
            wrong[expected.scales.reshape(-1) == NAN_SCALE] = False
            wrong_scales = (expected.scales != actual.scales).reshape(-1)
            found.append(_headline("scale", wrong_scales))
            if wrong_scales.any():
                traits = _block_traits(conversion, evidence, operand, expected, actual)
                found += _described("scale", wrong_scales, traits)
        if wrong.any():
            found.append(_headline("element", wrong))
        if expected.scales is not None and wrong[wrong_scales].any():
            # Under another scale the codes are bound to differ, which is no clue.
            wrong[wrong_scales] = False
            found[-1] += f", {np.count_nonzero(wrong)} of them under a right scale"
            noun = "element under a right scale"
        is_wrong, some = np.asarray(wrong.any(axis=1)), _SOME_ELEMENTS // conversion.lanes
        others = spread(np.flatnonzero(~is_wrong), some)  # enough to tell what is no clue

        def shared_by(wrong_rows: Array) -> list[str]:
            rows = np.concatenate([wrong_rows, others])
            picked = gathered([Evidence(operand, expected, actual)], conversion.lanes, [rows])
            traits = _position_traits(conversion, evidence, rows) | _element_traits(conversion, *picked)
            return _described(noun, wrong[rows], traits)

        # What some of them do not share, all do not.
        wrong_rows = np.flatnonzero(is_wrong)
        if len(wrong_rows) and (len(wrong_rows) <= some or shared_by(spread(wrong_rows, some))):
            found += shared_by(wrong_rows)
    return found


def _headline(noun: str, wrong: Array) -> str:
    count = int(np.count_nonzero(wrong))
    return (
        f"{count} of {wrong.size} {noun}s {'is' if count == 1 else 'are'} wrong"
        if count
        else f"every {noun} is right"
    )


def _described(noun: str, wrong: Array, traits: _Traits) -> list[str]:
    if np.count_nonzero(wrong) < _ENOUGH:
        return []
    return [f"in every wrong {noun}, {trait}" for trait in _shared(wrong, traits)]


def _shared(wrong: Array, traits: _Traits) -> Iterator[str]:
    """A stuck output, and the traits with few values among the wrong results and others among the rest."""
    for subject, (values, say) in traits.items():
        values = np.broadcast_to(values, wrong.shape)
        among_wrong = values[wrong]
        if len(np.unique(spread(among_wrong, _GLANCE))) > _FEW:
            continue
        seen = np.unique(among_wrong)
        is_stuck = subject in (_ACTUAL_BYTE, _ACTUAL_CODE) and len(seen) == 1
        if is_stuck or (len(seen) <= _FEW and not np.isin(values, seen).all()):
            words = [say(value) for value in seen.tolist()]
            if all(words) and words != list(_PLACES[1:]):  # every place is no clue
                yield f"{subject} {' or '.join(words)}"


def _block_traits(
    conversion: Conversion, evidence: Sequence[Evidence], operand: Tensor, expected: Tensor, actual: Tensor
) -> _Traits:
    assert expected.scales is not None and actual.scales is not None
    inputs = lane_values(conversion, operand)
    lanes = np.abs(inputs).argmax(axis=1)
    maxima = inputs[np.arange(len(inputs)), lanes]
    wanted, got = (scales.reshape(-1).astype(np.int64) for scales in (expected.scales, actual.scales))
    places = [
        np.arange(case.operand.data.size // LANE_COUNT) % (case.operand.shape[-1] // LANE_COUNT)
        for case in evidence
    ]
    return {
        "the maximum is in lane": (lanes, str),
        "the maximum's sign is": (np.signbit(maxima), _sign),
        "the maximum is": (_class_of(maxima, conversion), _CLASSES.__getitem__),
        "the block is": (
            np.concatenate(places) == 0,
            lambda first: f"{'' if first else 'not '}the first of its row",
        ),
        "the expected byte is": (wanted, str),
        _ACTUAL_BYTE: (got, str),
        "the byte is off by": (got - wanted, "{:+}".format),
    }


def _position_traits(conversion: Conversion, evidence: Sequence[Evidence], rows: Array) -> _Traits:
    if conversion.kind is not CastKind.PLAIN:
        return {"the lane is": (np.arange(conversion.lanes), str)}
    positions = np.concatenate([np.arange(case.operand.data.size) for case in evidence])
    return {f"the flat index modulo {LANE_COUNT} is": (positions[rows, None] % LANE_COUNT, str)}


def _element_traits(conversion: Conversion, operand: Tensor, expected: Tensor, actual: Tensor) -> _Traits:
    inputs = lane_values(conversion, operand).astype(np.float64)
    given, wanted, got = (codes_of(tensor).astype(np.int64) for tensor in (operand, expected, actual))
    traits: _Traits = {
        "the input's sign is": (np.signbit(inputs), _sign),
        "the input is": (_class_of(inputs, conversion), _CLASSES.__getitem__),
        "the input's exponent is": (
            np.where(np.isfinite(inputs), exponent_of(inputs), -1023),
            lambda e: str(e) if e > -1023 else "",
        ),
        "the input code is": (given, hex),
        "the expected code is": (wanted, hex),
        _ACTUAL_CODE: (got, hex),
        "the code is off by": (got - wanted, lambda error: f"{error:+}" if abs(error) == 1 else ""),
        "the only wrong bit is": (
            wanted ^ got,
            lambda bits: str(bits.bit_length() - 1) if bits.bit_count() == 1 else "",
        ),
    }
    exact = inputs
    if conversion.kind in CastKind.ENCODE | CastKind.DECODE:
        scaled = expected if conversion.kind is CastKind.ENCODE else operand
        assert scaled.scales is not None
        traits["the scale byte is"] = (scaled.scales, str)
        exact = (
            inputs / scale_values(scaled)
            if conversion.kind is CastKind.ENCODE
            else inputs * scale_values(scaled)
        )
    if is_real(conversion.source) or is_real(conversion.result):
        beyond = np.abs(exact) / spacing(exact, conversion.result) % 1
        place = np.select([beyond == 0, beyond < 0.5, beyond == 0.5, beyond > 0.5], [1, 2, 3, 4])
        traits["the unrounded magnitude is"] = (place, _PLACES.__getitem__)
    return traits


_CLASSES = ("", "zero", "subnormal", "infinite", "NaN")
_PLACES = ("", "representable", "below a tie", "a tie", "above a tie")


def _class_of(values: Array, conversion: Conversion) -> Array:
    is_small = np.abs(values) < smallest_normal(conversion.source)
    return np.select([values == 0, is_small, np.isinf(values), np.isnan(values)], [1, 2, 3, 4])


def _sign(negative: int) -> str:
    return "negative" if negative else "positive"
