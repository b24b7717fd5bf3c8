"""Which wrong results a setting can change at all. This spares the search most of its trials."""

from collections.abc import Iterable

import numpy as np

from tosa_mx.designs import count, smallest_normal, values_of
from tosa_mx.designs.converter import Changes, Choices
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.settings import meaning_key
from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import Array, is_real, spacing

_OF_STEPS = "on_threshold", "threshold_type", "ratio_type", "log2_type", "log2_of", "scale_offset"
_OF_MAXIMA = "maximum", "maximum_through", "maximum_without"
_OF_ROUNDING = "rounding", "sticky_bits", "tie_window", "half_added_in"
_OF_WHOLE_BLOCKS = "lane_order", "scale_from", "bias_error"


class Reach:
    """`wrong` is a mask of scales or of elements. A setting that is not listed here may change anything."""

    def __init__(self, sample: Sample, choices: Choices, wrong: Array) -> None:
        masks = _of_scales(sample, choices) if wrong.ndim == 1 else _of_elements(sample, choices, wrong)
        # As the bits of an integer, since hundreds of changes are asked about.
        self._all = _bits(wrong[wrong])
        self._reached = {
            key: bits for keys, mask in masks.items() for bits in [_bits(mask[wrong])] for key in keys
        }

    def any_by(self, changes: Changes) -> bool:
        return self._by(changes) != 0

    def all_by(self, changes: Changes) -> bool:
        return self._by(changes) == self._all

    def _by(self, keys: Iterable[str]) -> int:
        reached = 0
        for key in keys:
            reached |= self._reached.get(key, 0 if "." in key else self._all)
        return reached


def _bits(mask: Array) -> int:
    return int.from_bytes(np.packbits(mask).tobytes())


def _subnormal_inputs(sample: Sample) -> Array:
    smallest = smallest_normal(sample.conversion.source)
    return np.asarray((np.abs(sample.numbers) < smallest) & (sample.numbers != 0))


def _of_scales(sample: Sample, choices: Choices) -> dict[tuple[str, ...], Array]:
    maxima, numbers = sample.maxima(choices), sample.numbers
    nans = np.isnan(numbers).any(axis=1) | np.isnan(maxima)
    infinities = np.isinf(numbers).any(axis=1) | np.isinf(maxima)
    ordinary = np.isfinite(maxima) & (maxima > 0)
    return {
        ("nan", "nan_scale"): nans,
        ("infinity", "infinity_scale"): infinities,
        ("specials_found",): nans | infinities,
        ("zero_block_scale", "ratio_underflow"): sample.chosen_scales(choices).unclamped <= 0,
        ("subnormal_inputs",): np.asarray(_subnormal_inputs(sample).any(axis=1)),
        ("scale_rule",): ordinary | infinities,
        (*_OF_STEPS, "below_lowest", "above_highest", "highest_scale"): ordinary,
        _OF_MAXIMA: np.asarray(numbers.any(axis=1)),
        ("inputs_through",): np.zeros(len(sample), bool),
    }


def _of_elements(sample: Sample, choices: Choices, wrong: Array) -> dict[tuple[str, ...], Array]:
    conversion, result = sample.conversion, sample.conversion.result
    special, exact = ~np.isfinite(sample.numbers), np.abs(sample.unrounded(choices))
    actual, steps = sample.result_values(choices), exact / spacing(exact, result)
    is_other_size = np.abs(actual) != np.abs(values_of(sample.predicted(choices)[1], result))
    is_other_size |= not isinstance(result, FloatFormat)
    rows = np.asarray(wrong.any(axis=1))
    spoils_blocks = 4 * count(wrong) >= wrong.shape[1] * count(rows)
    used = (sample.scales - choices.bias_error if sample.encodes else sample.applied_scales(choices))[:, None]
    masks: dict[tuple[str, ...], Array | bool] = {
        ("nan", "infinity", "special_elements", "specials_found"): special,
        ("beside_specials",): np.asarray(special.any(axis=1, keepdims=True)),
        ("subnormal_inputs",): _subnormal_inputs(sample),
        ("subnormal_results",): exact < smallest_normal(result),
        ("negative_zero",): actual == 0,
        ("overflow",): ~(exact < result.largest / 2) | (not is_real(conversion.source)),
        _OF_ROUNDING: (steps != np.floor(steps)) & is_other_size | (conversion.source.bits > 53),
        ("inputs_through", "results_through"): is_other_size | (choices.negative_zero != "kept"),
        (*_OF_MAXIMA, "scale_rule", "scale_offset"): False,
        _OF_WHOLE_BLOCKS: spoils_blocks,
        **{(meaning_key(byte),): used == byte for byte in np.unique(used[rows]).tolist()},
    }
    return {keys: np.broadcast_to(mask, wrong.shape) for keys, mask in masks.items()}
