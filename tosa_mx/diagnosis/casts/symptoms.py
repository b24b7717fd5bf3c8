"""Says what the wrong results of a cast have in common."""

from collections.abc import Sequence

import numpy as np

from tosa_mx.designs import (
    LANE_COUNT,
    CastKind,
    Conversion,
    codes_of,
    count,
    lane_values,
    scale_values,
    smallest_normal,
    spread,
    unequal_codes,
    values_of,
)
from tosa_mx.designs.converter import Choices
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.evidence import Evidence, gathered
from tosa_mx.diagnosis.symptoms import Property, shared_values
from tosa_mx.formats import NumberFormat
from tosa_mx.numerics import NAN_SCALE, Array, exponent_of, is_real, spacing

_ELEMENTS_FOR_CONTRAST = 8192  # right elements, which show the properties that are no clue
_MOST_RANGES, _WIDEST_TABULATED = 32, 6  # A format of more bits would need too many ranges.
_NO_EXPONENT = -1023
_CLASSES = "", "zero", "subnormal", "infinite", "NaN"
_PLACES = "", "representable", "below a tie", "a tie", "above a tie"
_EVERY_PLACE = " or ".join(_PLACES[1:])


@np.errstate(all="ignore")
def symptoms(conversion: Conversion, cases: Sequence[Evidence]) -> list[str]:
    """Return lines of text that count a cast's wrong scales and elements, and say what each have in common.

    Elements under an expected NaN scale are not judged. Those under a wrong scale are counted, but are left
    out of what is in common, because their codes are bound to differ.
    """
    _, expected, actual = joined = gathered(cases, conversion.lanes)
    wrong = unequal_codes(codes_of(expected), codes_of(actual), conversion.result)
    lines, noun, wrong_scales = [], "element", np.zeros(len(wrong), bool)
    if expected.scales is not None and actual.scales is not None:
        wrong[expected.scales.reshape(-1) == NAN_SCALE] = False
        wrong_scales = (expected.scales != actual.scales).reshape(-1)
        lines.append(_headline("scale", wrong_scales))
        if wrong_scales.any():
            clauses = shared_values(wrong_scales, _block_properties(conversion, cases, joined))
            lines += [f"in every wrong scale, {clause}" for clause in clauses]
    if wrong.any():
        lines.append(_headline("element", wrong))
    if wrong[wrong_scales].any():
        wrong[wrong_scales] = False
        lines[-1] += f", {count(wrong)} of them under a right scale"
        noun = "element under a right scale"
    return lines + [f"in every wrong {noun}, {each}" for each in _in_common(conversion, cases, joined, wrong)]


def _in_common(
    conversion: Conversion, cases: Sequence[Evidence], joined: Evidence, wrong: Array
) -> list[str]:
    """Return a clause, such as "the lane is 7", for each thing that a cast's wrong elements have in common.

    `joined` holds all the `cases` as one table, and `wrong` marks the wrong elements in it.
    """
    is_wrong_row, few = np.asarray(wrong.any(axis=1)), _ELEMENTS_FOR_CONTRAST // conversion.lanes
    wrong_rows, right_rows = np.flatnonzero(is_wrong_row), spread(np.flatnonzero(~is_wrong_row), few)

    def clauses_for(some_wrong_rows: Array) -> list[str]:
        """Return what sets the wrong elements of these rows apart from the elements of some right rows."""
        rows = np.concatenate([some_wrong_rows, right_rows])
        properties = _element_properties(conversion, cases, gathered([joined], conversion.lanes, rows), rows)
        # "Representable or below a tie or a tie or above a tie" is no clue: every number is one of those.
        return [clause for clause in shared_values(wrong[rows], properties) if _EVERY_PLACE not in clause]

    # If a few of the wrong rows have nothing in common, there is no need to look at them all.
    if not len(wrong_rows) or (len(wrong_rows) > few and not clauses_for(spread(wrong_rows, few))):
        return []
    return clauses_for(wrong_rows)


def rounding_table_lines(sample: Sample, fit: Choices, declared: Choices) -> list[str]:
    """Return lines of text that tabulate how an encoder rounds, if even the fit does not give its elements.

    Each line is a range of |input / scale| in which the encoder gives one magnitude and the design,
    `declared`, gives another. The list is empty if the element type is too wide, if there are too many such
    ranges, or if equal quotients get different results. Only normal inputs under ordinary scales are used.
    """
    format = sample.conversion.result
    if not (sample.encodes and format.bits <= _WIDEST_TABULATED and sample.misses(fit).elements.any()):
        return []
    is_ordinary = np.abs(sample.input_values) >= smallest_normal(sample.conversion.source)
    is_ordinary &= (~sample.has_specials & (sample.scales > 0) & (sample.scales < NAN_SCALE - 1))[:, None]
    if not sample.misses(fit).elements[is_ordinary].any():
        return []
    designed = values_of(sample.predicted_codes(declared), format)
    columns = sample.unrounded(declared), designed, sample.actual_values(declared)
    table = np.abs([column[is_ordinary] for column in columns])
    quotients, wanted, got = table[:, np.argsort(table[0])]
    # A range is a run of sorted quotients that share both their expected and their actual magnitude.
    firsts = np.flatnonzero(np.append(True, (np.diff(wanted) != 0) | (np.diff(got) != 0)))
    lasts = [*firsts[1:] - 1, -1]
    ranges = [(first, last) for first, last in zip(firsts, lasts, strict=True) if wanted[first] != got[first]]
    equal_quotients_differ = (np.diff(quotients) == 0)[np.diff(got) != 0].any()
    if not 0 < len(ranges) <= _MOST_RANGES or equal_quotients_differ:
        return []
    lines = [
        _range_line(quotients[first], quotients[last], wanted[first], got[first], format)
        for first, last in ranges
    ]
    return ["by the magnitude of input / scale, for ordinary inputs:", *lines]


def _range_line(low: float, high: float, wanted: float, got: float, format: NumberFormat) -> str:
    """Return a line which says that the values from `low` to `high` are rounded to `got`, not to `wanted`.

    It adds a hint if they are subnormal in `format`, or if they should have rounded up to a power of two
    and came out as half of that.
    """
    span = " to ".join(dict.fromkeys(f"{end:.8g}" for end in (low, high)))
    line = f"  {span} gives {got:g}, not {wanted:g}"
    if high < smallest_normal(format):
        return f"{line}, in the subnormal range"
    is_power_of_two = np.frexp(wanted)[0] == 0.5
    loses_carry = wanted > low and is_power_of_two and got == wanted / 2
    return f"{line}, as if the carry into the exponent were lost" if loses_carry else line


def _headline(noun: str, wrong: Array) -> str:
    """Return a line such as "3 of 96 scales are wrong", given the noun and a mask of the wrong ones."""
    if not wrong.any():
        return f"every {noun} is right"
    return f"{count(wrong)} of {wrong.size} {noun}s {'is' if count(wrong) == 1 else 'are'} wrong"


def _block_properties(
    conversion: Conversion, cases: Sequence[Evidence], joined: Evidence
) -> dict[str, Property]:
    """Return the properties of each block that a fault in an encoder's scale may depend on.

    Each is a number for every block, under the words that begin a clause about it in the report. `joined`
    holds all the `cases` as one table with a row for each block.
    """
    inputs = lane_values(conversion, joined.operand)
    lanes = np.abs(inputs).argmax(axis=1)
    maxima = inputs[np.arange(len(inputs)), lanes]
    wanted, got = (
        np.asarray(tensor.scales, np.int64).reshape(-1) for tensor in (joined.expected, joined.actual)
    )
    starts_a_row = [
        np.arange(0, case.operand.data.size, LANE_COUNT) % case.operand.shape[-1] == 0 for case in cases
    ]
    return {
        "the maximum is in lane": Property(lanes),
        "the maximum's sign is": _signs(maxima),
        "the maximum is": _classes(maxima, conversion),
        "the block is": Property(
            np.concatenate(starts_a_row), lambda first: f"{'' if first else 'not '}the first of its row"
        ),
        "the expected byte is": Property(wanted),
        "the actual byte is": Property(got, is_output=True),
        "the byte is off by": Property(got - wanted, "{:+}".format),
    }


def _element_properties(
    conversion: Conversion, cases: Sequence[Evidence], picked: Evidence, rows: Array
) -> dict[str, Property]:
    """Return the properties of each element that a fault in a cast may depend on, such as its lane or sign.

    Each is a number for every element, under the words that begin a clause about it in the report. `picked`
    holds some rows of the `cases`, and `rows` has their numbers, counted through all the cases.
    """
    exact = inputs = lane_values(conversion, picked.operand).astype(np.float64)
    given, wanted, got = (codes_of(tensor).astype(np.int64) for tensor in picked)
    position = {"the lane is": Property(np.arange(conversion.lanes))}
    if conversion.kind is CastKind.PLAIN:
        indices = np.concatenate([np.arange(case.operand.data.size) for case in cases])
        position = {f"the flat index modulo {LANE_COUNT} is": Property(indices[rows, None] % LANE_COUNT)}
    properties = position | {
        "the input's sign is": _signs(inputs),
        "the input is": _classes(inputs, conversion),
        "the input's exponent is": Property(
            np.where(np.isfinite(inputs), exponent_of(inputs), _NO_EXPONENT),
            lambda exponent: str(exponent) if exponent > _NO_EXPONENT else "",
        ),
        "the input code is": Property(given, hex),
        "the expected code is": Property(wanted, hex),
        "the actual code is": Property(got, hex, is_output=True),
        "the code is off by": Property(got - wanted, lambda error: f"{error:+}" if abs(error) == 1 else ""),
        "the only wrong bit is": Property(
            wanted ^ got, lambda bits: str(bits.bit_length() - 1) if bits.bit_count() == 1 else ""
        ),
    }
    for tensor, apply_scale in ((picked.expected, np.divide), (picked.operand, np.multiply)):
        if tensor.scales is not None:
            properties["the scale byte is"] = Property(tensor.scales)
            exact = apply_scale(inputs, scale_values(tensor))
    if is_real(conversion.source) or is_real(conversion.result):
        fraction = np.abs(exact) / spacing(exact, conversion.result) % 1  # of the way to the next value up
        place = np.select([fraction == 0, fraction < 0.5, fraction == 0.5, fraction > 0.5], [1, 2, 3, 4])
        properties["the unrounded magnitude is"] = Property(place, _PLACES.__getitem__)
    return properties


def _classes(values: Array, conversion: Conversion) -> Property:
    """Return a property that says whether each input value is zero, subnormal, infinite or NaN.

    A normal number gets no words, since it is no clue to a fault.
    """
    is_small = np.abs(values) < smallest_normal(conversion.source)
    classes = np.select([values == 0, is_small, np.isinf(values), np.isnan(values)], [1, 2, 3, 4])
    return Property(classes, _CLASSES.__getitem__)


def _signs(values: Array) -> Property:
    """Return a property that says whether each value is "negative" or "positive", by its sign bit."""
    return Property(np.signbit(values), lambda negative: "negative" if negative else "positive")
