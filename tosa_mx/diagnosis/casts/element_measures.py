"""Reads the elements off the results, under the converter's own scales."""

from collections.abc import Iterator

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, CastKind, count, spread
from tosa_mx.designs.converter import CHOICES, TOSA, Changes, Choices, meaning_text
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.scale_measures import signed_byte
from tosa_mx.diagnosis.casts.settings import meaning_key
from tosa_mx.diagnosis.casts.splits import Split, best_split, commonest, shortest_decimal
from tosa_mx.formats import BOOL, FloatFormat
from tosa_mx.numerics import NAN_SCALE, Array, exponent_of, is_real, power_of_two, spacing

_ROWS_READ = 256
_BY_CHANCE = 0.25  # between two shares
_FEWEST = 4  # results from which a number is read
_MOST_MEANINGS = 4  # more would be a table of the results, and no explanation
_NEAR_A_TIE = 1 / 8  # of a step


def aligned(sample: Sample, choices: Choices) -> Choices:
    """With the order of lanes and the bias under which the results stand for the inputs.

    This needs no scale rule and no rounding mode, and all else is measured after it.
    """
    if sample.conversion.lanes != LANE_COUNT:
        return choices
    part = sample.take(spread(np.arange(len(sample)), _ROWS_READ))
    readings = []
    for order in CHOICES["lane_order"].words:
        ordered = choices.changed({"lane_order": order})
        errors = _scale_errors(part, ordered)
        if len(errors):
            (error,) = commonest(errors)
            readings.append((count(errors == error) / len(errors), count(errors == error), error, ordered))
    if not readings:
        return choices
    share, agreeing, error, ordered = max(readings, key=lambda reading: reading[1])
    if share < 0.5 or agreeing < _FEWEST:
        return choices
    return ordered.changed({"bias_error": signed_byte(error)})


def has_random_signs(sample: Sample) -> bool:
    """Whether, in every order of lanes, a result's sign says nothing of its input's. No choice does that."""
    conversion = sample.conversion
    if not is_real(conversion.result):
        return False
    part = sample.take(spread(np.arange(len(sample)), _ROWS_READ * LANE_COUNT // conversion.lanes))
    for order in CHOICES["lane_order"].words[: 1 if conversion.lanes == 1 else None]:
        results = part.result_values(TOSA.changed({"lane_order": order}))
        is_signed = np.abs(results) > 0
        groups = [results[is_signed & side] < 0 for side in (part.numbers < 0, part.numbers > 0)]
        if any(each.all() or not each.any() for each in groups):
            return False
        if abs(groups[0].mean() - groups[1].mean()) > _BY_CHANCE:
            return False
    return True


def _scale_errors(sample: Sample, choices: Choices) -> Array:
    """By how many doublings each result is too large, of those that are clear of the format's ends."""
    results, format = sample.result_values(choices), sample.conversion.result
    scales = power_of_two(sample.scales - E8M0.bias)[:, None]
    ratios = results / (sample.numbers / scales if sample.encodes else sample.numbers * scales)
    is_clear = (np.abs(results) < format.largest) & (np.abs(results) > spacing(np.zeros(1), format))
    is_clear &= np.isfinite(ratios) & (ratios > 0) & (sample.scales != NAN_SCALE)[:, None]
    return np.asarray(np.rint(np.log2(ratios[is_clear])), np.int64)


def measured_elements(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Changes that the wrong elements call for."""
    wrong_rows = np.flatnonzero(sample.misses(choices).elements.any(axis=1))
    if not len(wrong_rows) or sample.conversion.result is BOOL:
        return
    part = sample.take(spread(wrong_rows, _ROWS_READ * LANE_COUNT // sample.conversion.lanes))
    wrong, exact, results = (
        part.misses(choices).elements,
        part.unrounded(choices),
        part.result_values(choices),
    )
    if sample.encodes:
        yield from _largest_elements(sample, exact[wrong], results[wrong])
        # Only the elements may tell what lies behind a byte at either end.
        if choices.bias_error:
            yield {"bias_error_wraps": True}
            yield from _hidden_clamps(part, choices)
        if (wrong & ~np.isfinite(part.numbers)).any():
            yield from _special_codes(choices)
    if sample.conversion.lanes == LANE_COUNT and len(choices.scale_meanings) < _MOST_MEANINGS:
        yield from _meanings(part, choices)
    unit = spacing(exact[wrong], sample.conversion.result)
    steps = _tie_distances(exact[wrong], sample) / unit
    beside_ties = steps[(steps > 0) & (steps < _NEAR_A_TIE)]
    if len(beside_ties) >= _FEWEST:
        yield {"sticky_bits": min(int(-exponent_of(beside_ties.max())) - 1, 64)}
        if choices.tie_window or 2 * count(steps < _NEAR_A_TIE) > len(steps):
            split = _window_split(sample, choices)
            yield {"tie_window": shortest_decimal(split.before, split.after)}


def window_bracket(sample: Sample, choices: Choices) -> tuple[float, float] | None:
    """The distances between which the window around a tie ends, unless no input lies between them."""
    source, first_tie = sample.conversion.source, spacing(np.zeros(1), sample.conversion.result) / 2
    low, high, _ = _window_split(sample, choices)
    if not (isinstance(source, FloatFormat) and low <= choices.tie_window < high):
        return None
    return (low, high) if high - low > first_tie[0] * 2.0**-source.fraction_bits else None


def _tie_distances(exact: Array, sample: Sample) -> Array:
    unit = spacing(exact, sample.conversion.result)
    return np.asarray(np.abs(np.abs(exact) / unit % 1 - 0.5) * unit)


def _window_split(sample: Sample, choices: Choices) -> Split:
    """Among the results that a window would change."""
    widest = 1.0
    as_tie, as_itself = (
        ~sample.misses(choices.changed({"tie_window": width})).elements for width in (widest, TOSA.tie_window)
    )
    distances = _tie_distances(sample.unrounded(choices)[as_tie != as_itself], sample)
    return best_split(distances, as_itself[as_tie != as_itself], 0.0, widest)


def _largest_elements(sample: Sample, exact: Array, results: Array) -> Iterator[Changes]:
    fallen_short = results[(exact > results) & (results > 0)]
    if len(fallen_short) >= _FEWEST and fallen_short.max() < sample.conversion.result.largest:
        yield {"largest_element": float(fallen_short.max())}


def _hidden_clamps(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """A bias error stores several scales as one byte. The elements show which they were divided by."""
    key, end = ("lowest_scale", 0) if choices.bias_error < 0 else ("highest_scale", E8M0.largest_code)
    exponents = _scale_exponents(sample.take(np.flatnonzero(sample.scales == end)), choices)
    for byte in (end - choices.bias_error, *(each + E8M0.bias for each in commonest(exponents, 2))):
        if 0 <= byte < NAN_SCALE:
            yield {key: byte}


def _special_codes(choices: Choices) -> Iterator[Changes]:
    """A NaN or Inf that the scale ignores may pass for a zero, until its own code is looked at."""
    skips_nan = choices.nan == "zero" or choices.specials_found in ("nan-never", "never")
    skips_infinity = choices.infinity == "zero" or choices.specials_found in ("infinity-never", "never")
    if skips_nan or skips_infinity:
        found = "never" if skips_nan and skips_infinity else "nan-never" if skips_nan else "infinity-never"
        as_themselves = {key: key for key in ("nan", "infinity") if getattr(choices, key) == "zero"}
        for word in CHOICES["special_elements"].words:
            yield as_themselves | {"specials_found": found, "special_elements": word}


def _scale_exponents(sample: Sample, choices: Choices) -> Array:
    """Of the scale that each element was converted under, for those that tell."""
    results, decodes = sample.result_values(choices), sample.conversion.kind is CastKind.DECODE
    ratios = results / sample.numbers if decodes else sample.numbers / results
    is_clear = np.isfinite(ratios) & (ratios > 0) & (np.abs(results) < sample.conversion.result.largest)
    return np.asarray(np.rint(np.log2(ratios[is_clear])).clip(-NAN_SCALE, NAN_SCALE))


def _meanings(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """For the bytes under which most is wrong."""
    misses = sample.misses(choices)
    wrong = misses.elements & ~misses.scales[:, None]
    decodes = sample.conversion.kind is CastKind.DECODE
    used = sample.scales if decodes else sample.scales - choices.bias_error
    for byte in commonest(np.repeat(used, wrong.sum(axis=1)), 2):
        if not 0 <= byte <= NAN_SCALE or count(wrong[used == byte]) < _FEWEST:
            continue
        exponents = commonest(_scale_exponents(sample.take(np.flatnonzero(used == byte)), choices))
        for meaning in (np.inf, *([0.0, np.nan] if decodes else []), *(2.0**each for each in exponents)):
            yield {meaning_key(byte): meaning_text(meaning)}
