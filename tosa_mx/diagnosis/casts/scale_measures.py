"""Measures an encoder's scale as a function of the block's maximum, and suggests changes that match."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import product

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, Conversion, count
from tosa_mx.designs.converter import BYTE_VALUES, KEYS, TOSA, Changes, Choices, unclamped_bytes
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.splits import Split, best_split, commonest, shortest_binary
from tosa_mx.formats import F32, FloatFormat
from tosa_mx.numerics import NAN_SCALE, SCALE_RULES, Array, exponent_of, power_of_two

_ARITHMETIC = "threshold_type", "ratio_type", "log2_type", "log2_of", "maximum_through"
_EXACT_ARITHMETIC = {key: getattr(TOSA, key) for key in _ARITHMETIC}
_RULES = sorted(SCALE_RULES, key="tosa-legacy".__eq__)  # Of equal rules the first wins, so this is last.
_FEWEST_FOR_A_LANE = 3  # wrong scales
_MUCH_SHORTER = 8  # the ratio of two denominators at which the shorter number is preferred


def measured_scales(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield changes to `choices` that might explain the scale bytes which an encoder gave and they do not.

    Each is read off the results, and is only a suggestion for the search: another scale rule, lanes left out
    of the maximum, flushed inputs, or a fixed byte, either as a clamp or for blocks of zeros, NaN or Inf. A
    block is ordinary if its maximum is finite and not zero.
    """
    wrong, maxima = sample.wrong_scales(choices), sample.maxima(choices)
    ordinary = np.isfinite(maxima) & (maxima > 0)
    if (wrong & ordinary).any():
        # A new rule would also change the byte for a block with Inf, so keep that byte if it is right now.
        right_infinite = sample.scales[np.isinf(maxima) & ~wrong]
        kept = {"infinity_scale": commonest(right_infinite)[0]} if len(right_infinite) else {}
        used = _bytes_less_bias_error(sample, choices)[ordinary]
        yield from ({**rule, **kept} for rule in _closest_rules(sample.conversion, maxima[ordinary], used))
        yield from _lanes_left_out(sample, wrong & ordinary)
        yield from _flushed_blocks(sample, choices)
    yield from fixed_byte_changes(sample, choices)


def fixed_byte_changes(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield changes to `choices` that set a fixed scale byte, read off an encoder's wrong scales.

    They are the clamps, and the bytes for a block of zeros, with NaN or with Inf. Each is only a suggestion.
    The byte of a block of zeros is suggested as the low clamp too, since such a block usually gets that.
    """
    wrong, maxima = sample.wrong_scales(choices), sample.maxima(choices)
    ordinary = np.isfinite(maxima) & (maxima > 0)
    if (wrong & ordinary).any():
        yield from _clamps(sample, choices, ordinary, wrong)
    for key, blocks in (
        ("zero_block_scale", maxima == 0),
        ("nan_scale", np.isnan(maxima)),
        ("infinity_scale", np.isinf(maxima)),
    ):
        if (wrong & blocks).any():
            (byte,) = commonest(sample.scales[blocks])
            yield {key: byte}
    if (wrong & (maxima == 0)).any():
        yield {"lowest_scale": commonest(_bytes_less_bias_error(sample, choices)[maxima == 0])[0]}


def step_bracket(sample: Sample, choices: Choices) -> tuple[float, float] | None:
    """Return the two significands of a block's maximum between which an encoder's scale steps up.

    The evidence is the blocks whose scale `choices` gives, and for which a rule that always steps up differs
    from one that never does. Return None if the input type has no value between the two, since the threshold
    is then known exactly, or if the rule's arithmetic is rounded, since it then has no single threshold.
    """
    source, maxima = sample.conversion.source, sample.maxima(choices)
    assert isinstance(source, FloatFormat)
    if any(getattr(choices, key) != value for key, value in _EXACT_ARITHMETIC.items()):
        return None
    # A number as the rule is the significand at which the scale steps up: 1.0 always does, and 2.0 never.
    always_steps = choices.changed({"scale_rule": 1.0, "on_threshold": "steps"})
    never_steps = choices.changed({"scale_rule": 2.0, "on_threshold": "steps"})
    stepped, stayed = ~sample.wrong_scales(always_steps), ~sample.wrong_scales(never_steps)
    is_evidence = np.isfinite(maxima) & (maxima > 0) & (stepped != stayed) & ~sample.wrong_scales(choices)
    significands = _significands(maxima[is_evidence])
    low = significands[stayed[is_evidence]].max(initial=1)
    high = significands[stepped[is_evidence]].min(initial=2)
    has_inputs_between = high - low > 2.0**-source.fraction_bits
    return (float(low), float(high)) if has_inputs_between else None


def _bytes_less_bias_error(sample: Sample, choices: Choices) -> Array:
    """Return the scale bytes that an encoder stored, less the `bias_error` that it adds under `choices`.

    The NaN scale, byte 255, stays as it is, unless the error wraps and so may have led to that byte.
    """
    is_nan = (sample.scales == NAN_SCALE) & (not choices.bias_error_wraps)
    return np.where(is_nan, NAN_SCALE, (sample.scales - choices.bias_error) % BYTE_VALUES)


def _significands(maxima: Array) -> Array:
    """Return each positive number divided by the power of two that brings it to at least 1, and below 2."""
    return np.asarray(maxima / power_of_two(exponent_of(maxima)))


def _closest_rules(conversion: Conversion, maxima: Array, used: Array) -> Iterator[Changes]:
    """Yield the scale rules that come closest to giving the scale bytes `used` to blocks with these maxima.

    Each named rule is tried with its best offset, and with each treatment of a maximum that is exactly on its
    threshold. Those that get at most twice as many blocks wrong as the best one are yielded, best first. If
    none is exact, also yield each with its threshold, division or log2 rounded to a float type, and a rule
    with a measured threshold.
    """
    # The lowest and highest bytes may be clamps, which hide the rule. Drop them if enough others remain.
    is_inside = (used > used.min()) & (used < used.max())
    if len(np.unique(used[is_inside])) > 2:
        used, maxima = used[is_inside], maxima[is_inside]
    ranked = []
    for name, on_threshold in product(_RULES, KEYS["on_threshold"].words):
        rule = _EXACT_ARITHMETIC | {"scale_rule": name, "on_threshold": on_threshold}
        offsets = (used - unclamped_bytes(TOSA.changed(rule), conversion, maxima)) % BYTE_VALUES
        counts = np.bincount(offsets)
        offset, wrong_blocks = signed_byte(int(counts.argmax())), len(used) - int(counts.max())
        overrides_rule = on_threshold != "rule"  # The value "rule" keeps the scale rule's own treatment.
        ranked.append(((wrong_blocks, overrides_rule, abs(offset)), rule | {"scale_offset": offset}))
    ranked.sort(key=lambda pair: pair[0])
    (fewest_wrong, _, _), _ = ranked[0]
    yield from (rule for (wrong_blocks, _, _), rule in ranked if wrong_blocks <= 2 * fewest_wrong)
    if fewest_wrong:
        usual = [rule for _, rule in ranked if rule["on_threshold"] == "rule"]
        yield from ({**rule, **way} for rule, way in product(usual, _rounded_arithmetic(conversion)))
        yield from _measured_rule(conversion, maxima, used, to_beat=fewest_wrong)


def _measured_rule(conversion: Conversion, maxima: Array, used: Array, to_beat: int) -> Iterator[Changes]:
    """Yield a scale rule whose threshold is measured from the bytes `used` for blocks with these maxima.

    Such a rule gives the floor rule's byte plus an offset, and one more once the maximum's significand
    reaches the threshold. Its arithmetic is exact, so the change also resets the keys that round it. It is
    yielded only if it gets fewer than `to_beat` blocks wrong. A block on the wrong side of the threshold
    counts twice there, because a threshold that is fitted to these very blocks has an unfair advantage.
    """
    floor_bytes = exponent_of(maxima) - conversion.result.max_exponent + E8M0.bias
    counts = np.bincount((used - floor_bytes) % BYTE_VALUES, minlength=BYTE_VALUES)
    offset = int((counts + np.roll(counts, -1)).argmax())  # the lower of the commonest two neighbours
    steps = (used - floor_bytes - offset) % BYTE_VALUES
    has_either_byte = steps < 2
    significands, stepped = _significands(maxima[has_either_byte]), steps[has_either_byte] == 1
    split = best_split(significands, has_changed=stepped, start=1.0, end=2.0)
    if 2 * split.errors + count(~has_either_byte) < to_beat:
        rule = _rule_with_threshold_in(split, conversion)
        yield rule | {"scale_offset": signed_byte(offset)} | _EXACT_ARITHMETIC


def signed_byte(number: int) -> int:
    """Return the number from -128 to 127 that is equal to this one modulo 256."""
    return (number + BYTE_VALUES // 2) % BYTE_VALUES - BYTE_VALUES // 2


def _rounded_arithmetic(conversion: Conversion) -> Iterator[Changes]:
    """Yield a change for each way in which a scale rule's threshold, division or logarithm may be rounded.

    The rounding is to f32, or to the conversion's input type.
    """
    yield {"threshold_type": "input"}
    for working_type in ("f32",) if conversion.source is F32 else ("f32", "input"):
        yield {"ratio_type": working_type}
        yield from ({"log2_type": working_type, "log2_of": of} for of in KEYS["log2_of"].words)
        yield {"ratio_type": working_type, "log2_type": working_type, "log2_of": "ratio"}


def _rule_with_threshold_in(split: Split, conversion: Conversion) -> dict[str, object]:
    """Return the choices of a scale rule whose threshold has the fewest fraction bits that the split allows.

    The scale was seen to stay where the significand x of the block's maximum is `split.before`, and to step
    up at `split.after`. If no input lies between them and the first has far fewer bits, the rule steps just
    above it: `x > 1.25` is likelier than `x >= 1.2500001`, and holds for every input type.
    """
    source = conversion.source
    assert isinstance(source, FloatFormat)
    threshold = shortest_binary(split.before, split.after)
    are_adjacent = split.after - split.before <= 2.0**-source.fraction_bits
    has_far_fewer_bits = _MUCH_SHORTER * Fraction(split.before).denominator <= Fraction(threshold).denominator
    if are_adjacent and has_far_fewer_bits:
        return {"scale_rule": split.before, "on_threshold": "stays"}  # It steps if x > split.before.
    return {"scale_rule": threshold, "on_threshold": "rule"}  # It steps if x >= threshold.


def _clamps(sample: Sample, choices: Choices, ordinary: Array, wrong: Array) -> Iterator[Changes]:
    """Yield changes that suggest where an encoder clamps its scale, and what it does beyond the clamp.

    `ordinary` marks the blocks with a finite, nonzero maximum, and `wrong` those whose scale `choices` does
    not give. A clamp is suggested at the commonest wrong bytes, and at each end of the range of bytes that
    follow the scale rule, with every treatment of a scale beyond it: clamping, wrapping, NaN and so on. The
    last change says that every block beyond the top of that range gets one fixed byte.
    """
    used, unclamped = _bytes_less_bias_error(sample, choices), sample.chosen_scales(choices).unclamped
    followed = used[ordinary & (used == unclamped) & (used != NAN_SCALE)]
    for key, treatment, beyond, end in (
        ("lowest_scale", "below_lowest", used > unclamped, followed.min(initial=NAN_SCALE)),
        ("highest_scale", "above_highest", used < unclamped, followed.max(initial=0)),
    ):
        yield from ({key: byte} for byte in commonest(used[wrong & ordinary & beyond], most=2))
        if len(followed):
            yield from ({key: int(end), treatment: word} for word in KEYS[treatment].words)
    if len(followed) and (overflowing := wrong & ordinary & (unclamped > followed.max())).any():
        yield {"highest_scale": int(followed.max()), "above_highest": commonest(used[overflowing])[0]}


def _flushed_blocks(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield a change that flushes subnormal inputs, if an encoder gives all tiny blocks the same scale byte.

    A block is tiny if its maximum is zero or subnormal. The change also sets the low clamp, to the lowest
    byte of the other blocks, because flushed blocks would otherwise pass for a clamp and hide the real one.
    """
    source, maxima = sample.conversion.source, sample.maxima(TOSA)
    assert isinstance(source, FloatFormat)
    is_tiny = maxima < 2.0**source.min_exponent
    is_normal, tiny_bytes = np.isfinite(maxima) & ~is_tiny, np.unique(sample.scales[is_tiny])
    if len(tiny_bytes) == 1 and is_normal.any():
        lowest = int(_bytes_less_bias_error(sample, choices)[is_normal].min())
        yield {"subnormal_inputs": "flushed", "zero_block_scale": int(tiny_bytes[0]), "lowest_scale": lowest}


def _lanes_left_out(sample: Sample, wrong: Array) -> Iterator[Changes]:
    """Yield changes which say that an encoder overlooks some lanes when it finds a block's maximum.

    `wrong` marks the blocks with a wrong scale. The lanes are ranked by how often the scale is wrong when the
    maximum is in them. One change names the worst lane, one those before the largest drop in that rate, and
    one every lane with any wrong scale.
    """
    lane_of_maximum = np.abs(sample.input_values).argmax(axis=1)
    wrong_counts = np.bincount(lane_of_maximum[wrong], minlength=LANE_COUNT)
    if wrong_counts.max() < _FEWEST_FOR_A_LANE:
        return
    rates = wrong_counts / np.bincount(lane_of_maximum, minlength=LANE_COUNT).clip(1)
    worst_first = np.argsort(-rates, kind="stable")
    before_largest_drop = int(np.argmin(np.diff(rates[worst_first]))) + 1
    for how_many in (1, before_largest_drop, count(wrong_counts)):
        if how_many < LANE_COUNT:
            yield {"maximum_without": tuple(sorted(worst_first[:how_many].tolist()))}
