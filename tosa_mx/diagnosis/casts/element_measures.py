"""Measures a converter's elements under its own scales, and suggests changes that match."""

from collections.abc import Iterator

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, CastKind, count, spread
from tosa_mx.designs.converter import KEYS, TOSA, Changes, Choices, meaning_text
from tosa_mx.diagnosis.casts.changes import meaning_key
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.scale_measures import signed_byte
from tosa_mx.diagnosis.casts.splits import Split, best_split, commonest, shortest_decimal
from tosa_mx.formats import BOOL, FloatFormat
from tosa_mx.numerics import NAN_SCALE, Array, exponent_of, is_real, power_of_two, spacing

_ROWS_READ = 256
_BY_CHANCE = 0.25  # a difference between two shares that may be chance
_FEWEST = 4  # results from which a number is read
_MOST_MEANINGS = 4  # more would be a table of the results, and no explanation
_NEAR_A_TIE = 1 / 8  # of a step
_MODERATE = 64  # an exponent of the scale within which no clamp interferes


def aligned(sample: Sample, choices: Choices) -> Choices:
    """Return the choices with the lane order and bias error under which results best match their inputs.

    This needs no scale rule or rounding mode, so it is measured first, but only if many rows are wrong.
    """
    if sample.conversion.lanes != LANE_COUNT or 4 * count(sample.errors(choices)) <= len(sample):
        return choices
    part = sample.take(spread(np.arange(len(sample)), _ROWS_READ))
    readings = []
    for order in KEYS["lane_order"].words:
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
    """Return whether a result's sign is unrelated to its input's, in every order of lanes."""
    conversion = sample.conversion
    if not is_real(conversion.result):
        return False
    part = sample.take(spread(np.arange(len(sample)), _ROWS_READ * LANE_COUNT // conversion.lanes))
    for order in KEYS["lane_order"].words[: 1 if conversion.lanes == 1 else None]:
        results = part.result_values(TOSA.changed({"lane_order": order}))
        is_signed = np.abs(results) > 0
        groups = [results[is_signed & side] < 0 for side in (part.numbers < 0, part.numbers > 0)]
        if any(each.all() or not each.any() for each in groups):
            return False
        if abs(groups[0].mean() - groups[1].mean()) > _BY_CHANCE:
            return False
    return True


def divides_by_unrounded_scale(sample: Sample) -> bool:
    """Return whether an encoder divides by maximum / largest element, and not by the scale that it stores."""
    rows = np.flatnonzero(np.abs(sample.scales - E8M0.bias) < _MODERATE)
    # An excerpt rules most encoders out quickly, but the finding is sure only if all these rows agree.
    return all(_has_unrounded_quotients(sample.take(part)) for part in (spread(rows, _ROWS_READ), rows))


def _has_unrounded_quotients(part: Sample) -> bool:
    """Return whether each element is the one nearest to input / maximum * largest element."""
    format = part.conversion.result
    maxima, results = np.abs(part.numbers).max(axis=1, keepdims=True), np.abs(part.result_values(TOSA))
    # Where that quotient is a power of two, it is the same as the stored scale.
    telling = np.isfinite(maxima) & (maxima > 0) & (np.frexp(maxima / format.largest)[0] != 0.5)
    quotients = np.abs(part.numbers) / maxima * format.largest
    is_nearest = np.abs(results - quotients) <= spacing(quotients, format) * 0.51
    return count(telling) >= _ROWS_READ // 4 and bool(is_nearest[telling[:, 0]].all())


def _scale_errors(sample: Sample, choices: Choices) -> Array:
    """Return by how many doublings each result is too large, for those well inside the format's range."""
    results, format = sample.result_values(choices), sample.conversion.result
    scales = power_of_two(sample.scales - E8M0.bias)[:, None]
    ratios = results / (sample.numbers / scales if sample.encodes else sample.numbers * scales)
    is_clear = (np.abs(results) < format.largest) & (np.abs(results) > spacing(np.zeros(1), format))
    is_clear &= np.isfinite(ratios) & (ratios > 0) & (sample.scales != NAN_SCALE)[:, None]
    return np.asarray(np.rint(np.log2(ratios[is_clear])), np.int64)


def measured_elements(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield the changes that the wrong elements suggest."""
    wrong_rows = np.flatnonzero(sample.misses(choices).elements.any(axis=1))
    if not len(wrong_rows) or sample.conversion.result is BOOL:
        return
    part = sample.take(spread(wrong_rows, _ROWS_READ * LANE_COUNT // sample.conversion.lanes))
    wrong, exact = part.misses(choices).elements, part.unrounded(choices)
    if sample.encodes:
        yield from _largest_elements(sample, exact[wrong], part.result_values(choices)[wrong])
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
    """Return the two distances from a tie between which the results place the edge of `tie_window`.

    Return None if the input type has no value between them, since the edge is then known exactly.
    """
    source, first_tie = sample.conversion.source, spacing(np.zeros(1), sample.conversion.result) / 2
    low, high, _ = _window_split(sample, choices)
    if not (isinstance(source, FloatFormat) and low <= choices.tie_window < high):
        return None
    return (low, high) if high - low > first_tie[0] * 2.0**-source.fraction_bits else None


def _tie_distances(exact: Array, sample: Sample) -> Array:
    """Return how far each unrounded value is from the nearest tie."""
    unit = spacing(exact, sample.conversion.result)
    return np.asarray(np.abs(np.abs(exact) / unit % 1 - 0.5) * unit)


def _window_split(sample: Sample, choices: Choices) -> Split:
    """Return the distance from a tie at which values stop being rounded as ties."""
    widest = 1.0
    as_tie, as_itself = (
        ~sample.misses(choices.changed({"tie_window": width})).elements for width in (widest, TOSA.tie_window)
    )
    distances = _tie_distances(sample.unrounded(choices)[as_tie != as_itself], sample)
    return best_split(distances, as_itself[as_tie != as_itself], 0.0, widest)


def _largest_elements(sample: Sample, exact: Array, results: Array) -> Iterator[Changes]:
    """Yield a lower saturation point, if results stop short of the format's largest value."""
    fallen_short = results[(exact > results) & (results > 0)]
    if len(fallen_short) >= _FEWEST and fallen_short.max() < sample.conversion.result.largest:
        yield {"largest_element": float(fallen_short.max())}


def _hidden_clamps(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield clamps that only the elements show, because a bias error stores several scales as one byte."""
    key, end = ("lowest_scale", 0) if choices.bias_error < 0 else ("highest_scale", E8M0.largest_code)
    exponents = _scale_exponents(sample.take(np.flatnonzero(sample.scales == end)), choices)
    for byte in (end - choices.bias_error, *(each + E8M0.bias for each in commonest(exponents, 2))):
        if 0 <= byte < NAN_SCALE:
            yield {key: byte}


def _special_codes(choices: Choices) -> Iterator[Changes]:
    """Yield each code for a NaN or Inf that the scale ignores. The fit may have taken it for a zero."""
    skips_nan = choices.nan == "zero" or choices.specials_found in ("nan-never", "never")
    skips_infinity = choices.infinity == "zero" or choices.specials_found in ("infinity-never", "never")
    if skips_nan or skips_infinity:
        found = "never" if skips_nan and skips_infinity else "nan-never" if skips_nan else "infinity-never"
        as_themselves = {key: key for key in ("nan", "infinity") if getattr(choices, key) == "zero"}
        for word in KEYS["special_elements"].words:
            yield as_themselves | {"specials_found": found, "special_elements": word}


def _scale_exponents(sample: Sample, choices: Choices) -> Array:
    """Return the exponent of the scale that each element implies, for the elements that imply one."""
    results, decodes = sample.result_values(choices), sample.conversion.kind is CastKind.DECODE
    ratios = results / sample.numbers if decodes else sample.numbers / results
    is_clear = np.isfinite(ratios) & (ratios > 0) & (np.abs(results) < sample.conversion.result.largest)
    return np.asarray(np.rint(np.log2(ratios[is_clear])).clip(-NAN_SCALE, NAN_SCALE))


def _meanings(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield other meanings for the two scale bytes under which the most elements are wrong."""
    misses = sample.misses(choices)
    wrong = misses.elements & ~misses.scales[:, None]
    decodes = sample.conversion.kind is CastKind.DECODE
    used = sample.scales if decodes else sample.scales - choices.bias_error
    for byte in commonest(np.repeat(used, wrong.sum(axis=1)), 2):
        if not 0 <= byte <= NAN_SCALE or count(wrong[used == byte]) < _FEWEST:
            continue
        exponents = commonest(_scale_exponents(sample.take(np.flatnonzero(used == byte)), choices))
        for meaning in (np.inf, *([0.0, np.nan] if decodes else [0.0]), *(2.0**each for each in exponents)):
            yield {meaning_key(byte): meaning_text(meaning)}
