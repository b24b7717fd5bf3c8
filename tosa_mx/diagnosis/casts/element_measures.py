"""Measures a converter's elements under its own scales, and suggests changes that match."""

from collections.abc import Iterator

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, count, spread
from tosa_mx.designs.converter import KEYS, TOSA, Changes, Choices, meaning_text
from tosa_mx.diagnosis.casts.changes import meaning_key
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.scale_measures import signed_byte
from tosa_mx.diagnosis.casts.splits import Split, best_split, commonest, shortest_decimal
from tosa_mx.formats import BOOL, FloatFormat, NumberFormat
from tosa_mx.numerics import NAN_SCALE, Array, exponent_of, is_real, spacing

_BLOCKS_READ = 256
_FEWEST_UNROUNDED_BLOCKS = 64  # that must show a division by an unrounded scale
_BY_CHANCE = 0.25  # a difference between two shares that may be chance
_FEWEST = 4  # results from which a number is read
_MOST_MEANINGS = 4  # more would be a table of the results, and no explanation
_NEAR_A_TIE = 1 / 8  # of a last place
_MOST_STICKY_BITS = 64  # that the key `sticky_bits` accepts
_WIDEST_WINDOW = 1.0  # that the key `tie_window` accepts
_LARGEST_EXPONENT = 255  # in magnitude, of a power of two that a scale byte is taken for
_MODERATE = 64  # an exponent of the scale within which no clamp interferes


def with_lane_order_and_bias(sample: Sample, choices: Choices) -> Choices:
    """Return `choices` with the `lane_order` and `bias_error` under which a block cast's results best match.

    The bias error is a constant that a faulty unit adds to every scale byte as it stores or reads it. The
    ratio of each input and its result implies a scale byte, and under the right lane order most of those are
    that constant away from their block's byte. This needs no scale rule or rounding mode, so it is measured
    before the search. The choices are returned unchanged if they get at most a quarter of the rows wrong, or
    if no order makes half of the elements agree.
    """
    if sample.conversion.lanes != LANE_COUNT or 4 * count(sample.errors(choices)) <= len(sample):
        return choices
    part = _some_rows(sample, np.arange(len(sample)))
    best, most_agreeing = choices, _FEWEST - 1
    for order in KEYS["lane_order"].words:
        reordered = choices.changed({"lane_order": order})
        implied, stored = _implied_bytes(part, reordered)
        # An encoder adds the error after it has applied the scale, and a decoder adds it before.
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
        results = part.actual_values(TOSA.changed({"lane_order": order}))
        is_nonzero = np.abs(results) > 0
        negatives = [
            results[is_nonzero & side] < 0 for side in (part.input_values < 0, part.input_values > 0)
        ]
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
    few remain to rule out chance.
    """
    format, magnitudes = part.conversion.result, np.abs(part.input_values)
    maxima = magnitudes.max(axis=1, keepdims=True)
    results = np.abs(part.actual_values(TOSA))  # TOSA's choices leave the lanes in their order.
    # Where maximum / largest element is a power of two, rounding it to a scale changes nothing.
    is_power_of_two = np.frexp(maxima / format.largest)[0] == 0.5
    is_evidence = np.isfinite(maxima) & (maxima > 0) & ~is_power_of_two
    quotients = magnitudes / maxima * format.largest
    # The tolerance is half a last place, with some slack for the rounding of the encoder's own division.
    is_nearest = np.abs(results - quotients) <= spacing(quotients, format) * 0.51
    return count(is_evidence) >= _FEWEST_UNROUNDED_BLOCKS and bool(is_nearest[is_evidence[:, 0]].all())


def measured_elements(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield changes to `choices` that might give those of a converter's elements that they get wrong.

    Each is read off some of the wrong rows, and is only a suggestion for the search: early saturation, a
    clamp of the scale that only the elements show, a code for NaN and Inf, another meaning of a scale byte,
    or imprecision near ties.
    """
    wrong_rows = np.flatnonzero(sample.misses(choices).elements.any(axis=1))
    if not len(wrong_rows) or sample.conversion.result is BOOL:
        return
    part = _some_rows(sample, wrong_rows)
    wrong, exact = part.misses(choices).elements, part.unrounded(choices)
    if sample.encodes:
        yield from _early_saturation(sample, exact[wrong], part.actual_values(choices)[wrong])
        if choices.bias_error:  # Only an error that is added to the stored bytes can hide a clamp in them.
            yield from _hidden_clamps(part, choices)
        if (wrong & ~np.isfinite(part.input_values)).any():
            yield from _special_codes(choices)
    if sample.conversion.lanes == LANE_COUNT and len(choices.scale_meanings) < _MOST_MEANINGS:
        yield from _scale_meanings(part, choices)
    yield from _imprecise_ties(sample, choices, exact[wrong])


def _imprecise_ties(sample: Sample, choices: Choices, misrounded: Array) -> Iterator[Changes]:
    """Yield changes to `choices` that would explain why values which are near a tie are rounded wrongly.

    `misrounded` holds the exact values of some wrong elements. The furthest of them that is still near a tie
    gives `sticky_bits`, which is how many bits below the last place the rounding sees. If most are near a
    tie, or `choices` has a `tie_window` already, that is measured too: it is the distance within which a
    value is taken for a tie.
    """
    in_last_places = _tie_distances(misrounded, sample) / spacing(misrounded, sample.conversion.result)
    is_near = in_last_places < _NEAR_A_TIE
    beside_ties = in_last_places[is_near & (in_last_places > 0)]
    if len(beside_ties) >= _FEWEST:
        # With n bits, a value can pass for a tie only if it is less than 2^-n last places away from one.
        most_bits_seen = int(-exponent_of(beside_ties.max())) - 1
        yield {"sticky_bits": min(most_bits_seen, _MOST_STICKY_BITS)}
        if choices.tie_window or 2 * count(is_near) > len(is_near):
            split = _window_split(sample, choices)
            yield {"tie_window": shortest_decimal(split.before, split.after)}


def window_bracket(sample: Sample, choices: Choices) -> tuple[float, float] | None:
    """Return the two distances from a tie between which the edge of the fitted `tie_window` must lie.

    A converter with that key rounds every scaled value within the window as if it were a tie. The distances
    are plain differences of scaled values, and are not counted in last places. The first is the furthest that
    was taken for a tie, and the second the nearest that was not. Return None if the input is not a float, if
    the window in `choices` is not between the two, or if no input is, since the edge is then known exactly.
    """
    source = sample.conversion.source
    low, high, _ = _window_split(sample, choices)
    if not (isinstance(source, FloatFormat) and low <= choices.tie_window < high):
        return None
    # Floats are closest together near the smallest tie, which is half of the smallest positive result.
    smallest_tie = _smallest_positive(sample.conversion.result) / 2
    finest_input_spacing = smallest_tie * 2.0**-source.fraction_bits
    return (low, high) if high - low > finest_input_spacing else None


def _smallest_positive(format: NumberFormat) -> float:
    """Return the smallest value above zero that a number format has."""
    return float(spacing(np.zeros(1), format)[0])


def _tie_distances(exact: Array, sample: Sample) -> Array:
    """Return how far each exact value is from the nearest midpoint of two values of the result type."""
    unit = spacing(exact, sample.conversion.result)
    return np.asarray(np.abs(np.abs(exact) / unit % 1 - 0.5) * unit)


def _window_split(sample: Sample, choices: Choices) -> Split:
    """Return the furthest distance from a tie at which a converter rounds as on the tie, and the next one up.

    The key `tie_window` lies between the two. Like it, they are plain differences of scaled values. The
    evidence is the elements that `choices` gives with the widest window or with none, but not with both.
    """
    rounded_as_tie = ~sample.misses(choices.changed({"tie_window": _WIDEST_WINDOW})).elements
    rounded_as_itself = ~sample.misses(choices.changed({"tie_window": 0.0})).elements
    is_evidence = rounded_as_tie != rounded_as_itself
    distances = _tie_distances(sample.unrounded(choices)[is_evidence], sample)
    return best_split(distances, has_changed=rounded_as_itself[is_evidence], start=0.0, end=_WIDEST_WINDOW)


def _early_saturation(sample: Sample, exact: Array, results: Array) -> Iterator[Changes]:
    """Yield a change that makes elements saturate early, if an encoder stops short of the largest value.

    `exact` holds the unrounded values of some wrong elements, and `results` what the encoder gave for them.
    The largest positive result that falls short is taken for the point of saturation.
    """
    fallen_short = results[(exact > results) & (results > 0)]
    if len(fallen_short) >= _FEWEST and fallen_short.max() < sample.conversion.result.largest:
        yield {"largest_element": float(fallen_short.max())}


def _hidden_clamps(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield changes that suggest a clamp of an encoder's scale which its stored bytes do not show.

    `choices` must have a `bias_error`, which the encoder adds to each scale as it stores it. The sum
    saturates, at byte 0 if the error is negative and at 254 if it is positive, which hides where the scale
    itself was clamped. The scales of those blocks are worked out from their elements, and the commonest two
    are suggested.
    """
    key, end_byte = ("lowest_scale", 0) if choices.bias_error < 0 else ("highest_scale", E8M0.largest_code)
    implied, stored = _implied_bytes(sample, choices)
    for byte in commonest(implied[stored == end_byte], most=2):
        if 0 <= byte < NAN_SCALE:
            yield {key: byte}


def _special_codes(choices: Choices) -> Iterator[Changes]:
    """Yield changes that try each way to encode a NaN or Inf, if `choices` says that the scale ignores it.

    The choices may express that by reading the NaN or Inf as zero, which fixes its code too. Each change
    reads it as itself again, says instead that the search for the maximum never sees it, and takes one value
    of `special_elements`. One is {"nan": "nan", "specials_found": "nan-never", "special_elements": "zero"}.
    """
    skips_nan = choices.nan == "zero" or choices.specials_found in ("nan-never", "never")
    skips_infinity = choices.infinity == "zero" or choices.specials_found in ("infinity-never", "never")
    if skips_nan or skips_infinity:
        found = "never" if skips_nan and skips_infinity else "nan-never" if skips_nan else "infinity-never"
        usual_readings = {"nan": TOSA.nan, "infinity": TOSA.infinity}
        as_themselves = {
            key: usual for key, usual in usual_readings.items() if getattr(choices, key) == "zero"
        }
        for word in KEYS["special_elements"].words:
            yield as_themselves | {"specials_found": found, "special_elements": word}


def _implied_bytes(sample: Sample, choices: Choices) -> tuple[Array, Array]:
    """Return the scale byte that each element of a block cast implies, and the byte that its block has.

    An element implies the power of two nearest to the ratio of its input and its result, which is taken in
    the lane order of `choices`. Results that are tiny, saturated, not finite or of the wrong sign imply none.
    Both arrays are flat, with an entry for each of the other elements.
    """
    results, format = sample.actual_values(choices), sample.conversion.result
    ratios = sample.input_values / results if sample.encodes else results / sample.input_values
    is_clear = (np.abs(results) < format.largest) & (np.abs(results) > _smallest_positive(format))
    is_clear &= np.isfinite(ratios) & (ratios > 0)
    implied = np.rint(np.log2(ratios[is_clear])).astype(np.int64) + E8M0.bias
    blocks, _ = is_clear.nonzero()
    return implied, sample.scales[blocks]


def _scale_meanings(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield changes which say that a block cast takes one scale byte for another number.

    They are for the two bytes under which `choices` gets the most elements wrong. The numbers that are
    suggested are infinity, zero, NaN in decoding, and the power of two that the elements imply.
    """
    misses = sample.misses(choices)
    wrong = misses.elements & ~misses.scales[:, None]
    # An encoder divides by the byte that it had before it added its bias error to make the stored one.
    used = sample.scales - choices.bias_error if sample.encodes else sample.scales
    for byte in commonest(np.repeat(used, wrong.sum(axis=1)), most=2):
        if not 0 <= byte <= NAN_SCALE or count(wrong[used == byte]) < _FEWEST:
            continue
        implied, _ = _implied_bytes(sample.take(np.flatnonzero(used == byte)), choices)
        exponents = (implied - E8M0.bias).clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        powers = [2.0**exponent for exponent in commonest(exponents)]
        for meaning in (np.inf, 0.0, *([] if sample.encodes else [np.nan]), *powers):
            yield {meaning_key(byte): meaning_text(meaning)}
