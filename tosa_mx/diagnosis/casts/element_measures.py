"""Measures a converter's elements under its own scales, and suggests changes that match."""

from collections.abc import Iterator

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, count, spread
from tosa_mx.designs.converter import KEYS, TOSA, Changes, Choices, meaning_text
from tosa_mx.diagnosis.casts.changes import meaning_key
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.scale_measures import signed_byte
from tosa_mx.diagnosis.casts.splits import Split, best_split, commonest, shortest_decimal
from tosa_mx.formats import BOOL, FloatFormat
from tosa_mx.numerics import NAN_SCALE, Array, exponent_of, is_real, spacing

_BLOCKS_READ = 256
_BY_CHANCE = 0.25  # a difference between two shares that may be chance
_FEWEST = 4  # results from which a number is read
_MOST_MEANINGS = 4  # more would be a table of the results, and no explanation
_NEAR_A_TIE = 1 / 8  # of a step
_MODERATE = 64  # an exponent of the scale within which no clamp interferes


def aligned(sample: Sample, choices: Choices) -> Choices:
    """Return `choices` with the lane order and bias error under which a block cast's results best match.

    Under the right lane order, most results are their input times one power of two, which gives the bias
    error. That needs no scale rule or rounding mode, so it is measured before the search. The choices are
    returned unchanged if they get few rows wrong, or if no order makes half of the results agree.
    """
    if sample.conversion.lanes != LANE_COUNT or 4 * count(sample.errors(choices)) <= len(sample):
        return choices
    part = _some_rows(sample, np.arange(len(sample)))
    best, most_agreeing = choices, _FEWEST - 1
    for order in KEYS["lane_order"].words:
        reordered = choices.changed({"lane_order": order})
        implied, stored = _implied_bytes(part, reordered)
        errors = (stored - implied if part.encodes else implied - stored)[stored != NAN_SCALE]
        for error in commonest(errors):
            agreeing = count(errors == error)
            if agreeing > most_agreeing and 2 * agreeing >= len(errors):
                best, most_agreeing = reordered.changed({"bias_error": signed_byte(error)}), agreeing
    return best


def _some_rows(sample: Sample, rows: Array) -> Sample:
    """Return a sample of a few thousand elements, from rows that are evenly spread among the given ones."""
    return sample.take(spread(rows, _BLOCKS_READ * LANE_COUNT // sample.conversion.lanes))


def has_random_signs(sample: Sample) -> bool:
    """Return whether a converter's results are noise: their signs are unrelated to those of their inputs.

    That is so if, in every order of lanes, negative and positive inputs both give results of both signs,
    in about the same proportion.
    """
    if not is_real(sample.conversion.result):
        return False
    part = _some_rows(sample, np.arange(len(sample)))
    for order in KEYS["lane_order"].words if sample.conversion.lanes > 1 else [TOSA.lane_order]:
        results = part.result_values(TOSA.changed({"lane_order": order}))
        is_nonzero = np.abs(results) > 0
        negatives = [results[is_nonzero & side] < 0 for side in (part.numbers < 0, part.numbers > 0)]
        if any(each.all() or not each.any() for each in negatives):
            return False
        if abs(negatives[0].mean() - negatives[1].mean()) > _BY_CHANCE:
            return False
    return True


def divides_by_unrounded_scale(sample: Sample) -> bool:
    """Return whether an encoder divides by maximum / largest element, and not by the scale that it stores.

    Only blocks with a moderate scale are looked at, since a clamp may interfere in the others.
    """
    rows = np.flatnonzero(np.abs(sample.scales - E8M0.bias) < _MODERATE)
    # An excerpt rules most encoders out quickly, but the finding is sure only if all these rows agree.
    return all(_has_unrounded_quotients(sample.take(part)) for part in (spread(rows, _BLOCKS_READ), rows))


def _has_unrounded_quotients(part: Sample) -> bool:
    """Return whether each of an encoder's elements is the nearest to input / maximum * largest element.

    Blocks that cannot tell that from a division by the stored scale are left out. The answer is False if too
    few remain.
    """
    format = part.conversion.result
    maxima, results = np.abs(part.numbers).max(axis=1, keepdims=True), np.abs(part.result_values(TOSA))
    # Where that quotient is a power of two, it is the same as the stored scale.
    is_evidence = np.isfinite(maxima) & (maxima > 0) & (np.frexp(maxima / format.largest)[0] != 0.5)
    quotients = np.abs(part.numbers) / maxima * format.largest
    is_nearest = np.abs(results - quotients) <= spacing(quotients, format) * 0.51
    return count(is_evidence) >= _BLOCKS_READ // 4 and bool(is_nearest[is_evidence[:, 0]].all())


def measured_elements(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield changes to `choices` that might give those of a converter's elements that they get wrong.

    Each is read off some of the wrong rows, and is only a suggestion for the search: a saturation point, a
    hidden clamp, a code for NaN and Inf, another meaning of a scale byte, or imprecision near ties.
    """
    wrong_rows = np.flatnonzero(sample.misses(choices).elements.any(axis=1))
    if not len(wrong_rows) or sample.conversion.result is BOOL:
        return
    part = _some_rows(sample, wrong_rows)
    wrong, exact = part.misses(choices).elements, part.unrounded(choices)
    if sample.encodes:
        yield from _largest_elements(sample, exact[wrong], part.result_values(choices)[wrong])
        if choices.bias_error:
            yield from _hidden_clamps(part, choices)
        if (wrong & ~np.isfinite(part.numbers)).any():
            yield from _special_codes(choices)
    if sample.conversion.lanes == LANE_COUNT and len(choices.scale_meanings) < _MOST_MEANINGS:
        yield from _meanings(part, choices)
    yield from _imprecise_ties(sample, choices, exact[wrong])


def _imprecise_ties(sample: Sample, choices: Choices, misrounded: Array) -> Iterator[Changes]:
    """Yield changes to `choices` that would explain why values which are near a tie are rounded wrongly.

    `misrounded` holds the exact values of some wrong elements. The furthest of them that is still near a tie
    tells how many bits the rounding sees. If most are near one, a window around each tie is measured too.
    """
    in_last_places = _tie_distances(misrounded, sample) / spacing(misrounded, sample.conversion.result)
    is_near = in_last_places < _NEAR_A_TIE
    beside_ties = in_last_places[is_near & (in_last_places > 0)]
    if len(beside_ties) >= _FEWEST:
        yield {"sticky_bits": min(int(-exponent_of(beside_ties.max())) - 1, 64)}
        if choices.tie_window or 2 * count(is_near) > len(is_near):
            split = _window_split(sample, choices)
            yield {"tie_window": shortest_decimal(split.before, split.after)}


def window_bracket(sample: Sample, choices: Choices) -> tuple[float, float] | None:
    """Return the two distances from a tie between which the edge of the fitted `tie_window` must lie.

    A converter with that key rounds every value within the window as if it were a tie. Return None if the
    input type has no value between the two, since the edge is then known exactly, or if the window in
    `choices` is not between them.
    """
    source, first_tie = sample.conversion.source, spacing(np.zeros(1), sample.conversion.result) / 2
    low, high, _ = _window_split(sample, choices)
    if not (isinstance(source, FloatFormat) and low <= choices.tie_window < high):
        return None
    return (low, high) if high - low > first_tie[0] * 2.0**-source.fraction_bits else None


def _tie_distances(exact: Array, sample: Sample) -> Array:
    """Return how far each exact value is from the nearest midpoint of two values of the result type."""
    unit = spacing(exact, sample.conversion.result)
    return np.asarray(np.abs(np.abs(exact) / unit % 1 - 0.5) * unit)


def _window_split(sample: Sample, choices: Choices) -> Split:
    """Return the two distances from a tie between which a converter stops rounding values as ties.

    The evidence is the elements that `choices` gives with the widest `tie_window` or with none, but not with
    both.
    """
    widest = 1.0
    as_tie, as_itself = (
        ~sample.misses(choices.changed({"tie_window": width})).elements for width in (widest, TOSA.tie_window)
    )
    distances = _tie_distances(sample.unrounded(choices)[as_tie != as_itself], sample)
    return best_split(distances, as_itself[as_tie != as_itself], 0.0, widest)


def _largest_elements(sample: Sample, exact: Array, results: Array) -> Iterator[Changes]:
    """Yield a change that makes elements saturate early, if an encoder stops short of the largest value.

    `exact` holds the unrounded values of some wrong elements, and `results` what the encoder gave for them.
    The largest positive result that falls short is taken for the point of saturation.
    """
    fallen_short = results[(exact > results) & (results > 0)]
    if len(fallen_short) >= _FEWEST and fallen_short.max() < sample.conversion.result.largest:
        yield {"largest_element": float(fallen_short.max())}


def _hidden_clamps(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield changes that suggest a clamp of an encoder's scale which its stored bytes do not show.

    A bias error stores several scales as the same lowest or highest byte. The scales that were really used in
    those blocks are worked out from their elements, and the commonest two are suggested.
    """
    key, end_byte = ("lowest_scale", 0) if choices.bias_error < 0 else ("highest_scale", E8M0.largest_code)
    implied, stored = _implied_bytes(sample, choices)
    for byte in commonest(implied[stored == end_byte], 2):
        if 0 <= byte < NAN_SCALE:
            yield {key: byte}


def _special_codes(choices: Choices) -> Iterator[Changes]:
    """Yield changes that try each code for a NaN or Inf element, if `choices` says that the scale ignores it.

    The choices may express that by reading the NaN or Inf as zero, which fixes its code too. Each change
    reads it as itself again, and says instead that the search for the maximum never sees it.
    """
    skips_nan = choices.nan == "zero" or choices.specials_found in ("nan-never", "never")
    skips_infinity = choices.infinity == "zero" or choices.specials_found in ("infinity-never", "never")
    if skips_nan or skips_infinity:
        found = "never" if skips_nan and skips_infinity else "nan-never" if skips_nan else "infinity-never"
        as_themselves = {key: key for key in ("nan", "infinity") if getattr(choices, key) == "zero"}
        for word in KEYS["special_elements"].words:
            yield as_themselves | {"specials_found": found, "special_elements": word}


def _implied_bytes(sample: Sample, choices: Choices) -> tuple[Array, Array]:
    """Return the scale bytes that a block cast's elements imply, and the bytes that their blocks really have.

    An element implies the power of two nearest to the ratio of its input and its result, which is taken in
    the lane order of `choices`. Results that are tiny, saturated, not finite or of the wrong sign imply none.
    """
    results, format = sample.result_values(choices), sample.conversion.result
    scales = sample.numbers / results if sample.encodes else results / sample.numbers
    is_clear = (np.abs(results) < format.largest) & (np.abs(results) > spacing(np.zeros(1), format))
    is_clear &= np.isfinite(scales) & (scales > 0)
    implied = np.rint(np.log2(scales[is_clear])).astype(np.int64) + E8M0.bias
    return implied, sample.scales[is_clear.nonzero()[0]]


def _meanings(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield changes which say that a block cast takes one scale byte for another number.

    They are for the two bytes under which `choices` gets the most elements wrong. The numbers that are
    suggested are infinity, zero, NaN in decoding, and the power of two that the elements imply.
    """
    misses = sample.misses(choices)
    wrong = misses.elements & ~misses.scales[:, None]
    used = sample.scales - choices.bias_error if sample.encodes else sample.scales
    for byte in commonest(np.repeat(used, wrong.sum(axis=1)), 2):
        if not 0 <= byte <= NAN_SCALE or count(wrong[used == byte]) < _FEWEST:
            continue
        implied, _ = _implied_bytes(sample.take(np.flatnonzero(used == byte)), choices)
        powers = [2.0**exponent for exponent in commonest((implied - E8M0.bias).clip(-NAN_SCALE, NAN_SCALE))]
        for meaning in (np.inf, 0.0, *([] if sample.encodes else [np.nan]), *powers):
            yield {meaning_key(byte): meaning_text(meaning)}
