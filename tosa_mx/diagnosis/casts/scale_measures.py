"""Measures an encoder's scale as a function of the block's maximum, and suggests changes that match."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, LANES, count
from tosa_mx.designs.converter import BYTE_VALUES, KEYS, TOSA, Changes, Choices
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.splits import Split, best_split, commonest, shortest_binary
from tosa_mx.formats import F32, FloatFormat
from tosa_mx.numerics import NAN_SCALE, SCALE_RULES, Array, exponent_of, limit_of, power_of_two

_ARITHMETIC = "threshold_type", "ratio_type", "log2_type", "log2_of", "maximum_through"
_EXACT_ARITHMETIC = {key: getattr(TOSA, key) for key in _ARITHMETIC}
_RULES = sorted(SCALE_RULES, key="tosa-legacy".__eq__)  # Of equal rules the first wins, so this is last.
_FEWEST_FOR_A_LANE = 3
_MUCH_SHORTER = 8  # the ratio of two denominators at which the shorter number is preferred


def measured_scales(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield the changes that the wrong scales suggest."""
    wrong, maxima = sample.wrong_scales(choices), sample.maxima(choices)
    ordinary = np.isfinite(maxima) & (maxima > 0)
    if (wrong & ordinary).any():
        # A rule comes with its own byte for Inf, which must not count against it.
        infinite = np.isinf(maxima) & ~wrong
        kept = {"infinity_scale": commonest(sample.scales[infinite])[0]} if infinite.any() else {}
        yield from ({**step, **kept} for step in _steps(sample, choices, ordinary))
        yield from _lanes_left_out(sample, wrong & ordinary)
        yield from _flushed_blocks(sample, choices)
    yield from measured_bytes(sample, choices)


def measured_bytes(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield changes to the clamps, and to the scale bytes of blocks of zeros, or with NaN or Inf."""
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
        yield {"lowest_scale": commonest(_used_bytes(sample, choices)[maxima == 0])[0]}


def step_bracket(sample: Sample, choices: Choices) -> tuple[float, float] | None:
    """Return the two significands of the maximum between which the results show the scale stepping up.

    Return None if the input type has no value between them, since the step is then known exactly.
    """
    source, maxima = sample.conversion.source, sample.maxima(choices)
    assert isinstance(source, FloatFormat)
    if any(getattr(choices, key) != value for key, value in _EXACT_ARITHMETIC.items()):
        return None
    steps, stays = (
        ~sample.wrong_scales(choices.changed({"scale_rule": end, "on_threshold": "steps"}))
        for end in (1.0, 2.0)
    )
    telling = np.isfinite(maxima) & (maxima > 0) & (steps != stays) & ~sample.wrong_scales(choices)
    significands = _significands(maxima[telling])
    low, high = significands[stays[telling]].max(initial=1), significands[steps[telling]].min(initial=2)
    is_open = high - low > 2.0**-source.fraction_bits
    return (float(low), float(high)) if is_open else None


def _used_bytes(sample: Sample, choices: Choices) -> Array:
    """Return the actual scale bytes without the bias error, which spares the NaN scale unless it wraps."""
    is_nan = (sample.scales == NAN_SCALE) & (not choices.bias_error_wraps)
    return np.where(is_nan, NAN_SCALE, (sample.scales - choices.bias_error) % BYTE_VALUES)


def _significands(maxima: Array) -> Array:
    return np.asarray(maxima / power_of_two(exponent_of(maxima)))


def _steps(sample: Sample, choices: Choices, ordinary: Array) -> Iterator[Changes]:
    """Yield the scale rules that come closest, each with its best offset.

    If none is exact, also yield the rules in rounded arithmetic, and a step at a measured significand.
    """
    value = sample.conversion.result
    used, maxima = _used_bytes(sample, choices)[ordinary], sample.maxima(choices)[ordinary]
    # A clamp says nothing of the step, and is at one end of the bytes.
    inside = (used > used.min()) & (used < used.max())
    if len(np.unique(used[inside])) > 2:
        used, maxima = used[inside], maxima[inside]
    significands = _significands(maxima)
    above_floor = used - (exponent_of(maxima) - value.max_exponent + E8M0.bias)

    ranked: list[tuple[int, bool, int, dict[str, object]]] = []
    for rule, side in product(_RULES, ("rule", "stays", "steps")):
        limit = limit_of(value, rule)
        if side == ("stays" if limit.inclusive else "steps"):
            continue
        at, stays = limit.value / 2.0**value.max_exponent, limit.inclusive == (side == "rule")
        offsets = np.bincount(
            (above_floor - (significands > at if stays else significands >= at)) % BYTE_VALUES
        )
        offset = signed_byte(int(offsets.argmax()))
        changes: dict[str, object] = {"scale_rule": rule, "on_threshold": side, "scale_offset": offset}
        ranked.append((len(used) - int(offsets.max()), side != "rule", abs(offset), changes))
    ranked.sort(key=lambda entry: entry[:3])
    fewest_errors = ranked[0][0]
    close = [changes for errors, *_, changes in ranked if errors <= 2 * fewest_errors]
    yield from (changes | _EXACT_ARITHMETIC for changes in close)
    if not fewest_errors:
        return
    plain = [changes for *_, changes in ranked if changes["on_threshold"] == "rule"]
    for changes in plain:
        yield from (
            {**changes, **_EXACT_ARITHMETIC, **arithmetic} for arithmetic in _rounded_arithmetic(sample)
        )

    counts = np.bincount(above_floor % BYTE_VALUES, minlength=BYTE_VALUES)
    offset = int((counts + np.roll(counts, -1)).argmax())
    steps = (above_floor - offset) % BYTE_VALUES
    split = best_split(significands[steps < 2], steps[steps < 2] == 1, 1.0, 2.0)
    if 2 * split.errors < fewest_errors - count(steps > 1):
        yield _step_within(split, sample) | {"scale_offset": signed_byte(offset)} | _EXACT_ARITHMETIC


def signed_byte(byte: int) -> int:
    """Return a byte's value in two's complement."""
    return (byte + BYTE_VALUES // 2) % BYTE_VALUES - BYTE_VALUES // 2


def _rounded_arithmetic(sample: Sample) -> Iterator[Changes]:
    """Yield each way in which a scale rule's threshold, division or logarithm may be rounded."""
    yield {"threshold_type": "input"}
    for working_type in ("f32",) if sample.conversion.source is F32 else ("f32", "input"):
        yield {"ratio_type": working_type}
        yield from ({"log2_type": working_type, "log2_of": of} for of in KEYS["log2_of"].words)
        yield {"ratio_type": working_type, "log2_type": working_type, "log2_of": "ratio"}


def _step_within(split: Split, sample: Sample) -> dict[str, object]:
    """Return a scale rule that steps within the split, at the shortest number that does.

    `x > 1.25` is likelier than `x >= 1.2500001`, and serves for every input type.
    """
    source = sample.conversion.source
    assert isinstance(source, FloatFormat)
    number = shortest_binary(split.before, split.after)
    is_closed = split.after - split.before <= 2.0**-source.fraction_bits
    if is_closed and _MUCH_SHORTER * split.before.as_integer_ratio()[1] <= number.as_integer_ratio()[1]:
        return {"scale_rule": split.before, "on_threshold": "stays"}
    return {"scale_rule": number, "on_threshold": "rule"}


def _clamps(sample: Sample, choices: Choices, ordinary: Array, wrong: Array) -> Iterator[Changes]:
    """Yield clamps at the commonest wrong bytes, and at the ends of the range that follows the rule."""
    used, unclamped = _used_bytes(sample, choices), sample.chosen_scales(choices).unclamped
    followed = used[ordinary & (used == unclamped) & (used != NAN_SCALE)]
    for key, treatment, beyond, end in (
        ("lowest_scale", "below_lowest", used > unclamped, followed.min(initial=NAN_SCALE)),
        ("highest_scale", "above_highest", used < unclamped, followed.max(initial=0)),
    ):
        yield from ({key: byte} for byte in commonest(used[wrong & ordinary & beyond], 2))
        if len(followed):
            yield from ({key: int(end), treatment: word} for word in KEYS[treatment].words)
    if len(followed) and (overflowing := wrong & ordinary & (unclamped > followed.max())).any():
        yield {"highest_scale": int(followed.max()), "above_highest": commonest(used[overflowing])[0]}


def _flushed_blocks(sample: Sample, choices: Choices) -> Iterator[Changes]:
    """Yield a change that flushes inputs, if blocks of subnormals get the same byte as blocks of zeros.

    It sets the low clamp too, because such blocks would otherwise pass for a clamp and hide the real one.
    """
    source, maxima = sample.conversion.source, sample.maxima(TOSA)
    assert isinstance(source, FloatFormat)
    is_tiny = maxima < 2.0**source.min_exponent
    is_normal, tiny_bytes = np.isfinite(maxima) & ~is_tiny, np.unique(sample.scales[is_tiny])
    if len(tiny_bytes) == 1 and is_normal.any():
        lowest = int(_used_bytes(sample, choices)[is_normal].min())
        yield {"subnormal_inputs": "flushed", "zero_block_scale": int(tiny_bytes[0]), "lowest_scale": lowest}


def _lanes_left_out(sample: Sample, wrong: Array) -> Iterator[Changes]:
    """Yield changes that leave out of the maximum the lanes where it most often gets a wrong scale."""
    lanes = np.abs(sample.numbers).argmax(axis=1)
    faults = np.bincount(lanes[wrong], minlength=LANE_COUNT)
    if faults.max() < _FEWEST_FOR_A_LANE:
        return
    rates = faults / np.bincount(lanes, minlength=LANE_COUNT).clip(1)
    order = np.argsort(-rates, kind="stable")
    widest_gap = int(np.argmin(np.diff(rates[order]))) + 1
    for left_out in (order[:1], order[:widest_gap], LANES[faults > 0]):
        if len(left_out) < LANE_COUNT:
            yield {"maximum_without": tuple(sorted(left_out.tolist()))}
