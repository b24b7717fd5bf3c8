"""Finds the scales that stand apart from their weights, in another layer or under an unknown name."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tosa_mx.formats import F8E8M0FNU, FloatFormat
from tosa_mx.tensor_files.elements import known_format
from tosa_mx.tensor_files.scales.names import (
    NO_FACTOR,
    OF_ANY_WEIGHT,
    OTHER_LAYER,
    OWN_PURPOSE,
    PARAMETER,
    Words,
    has_word,
    is_global_scale,
    is_weight,
    mentions_scales,
    split_name,
    words_of,
)
from tosa_mx.tensor_files.stored import VOID, Shape, Stored, is_narrow

_GROUPS, _TILE = (16, 32, 64, 128), 128  # how many elements of a row share a scale, and the side of a square
_SMALL_LAYER = re.compile(rf"{OWN_PURPOSE.pattern}|[bg]n[0-9]*|prelu")  # whose weight is a vector


def find_strays(
    arrays: Mapping[str, Stored], owners: Mapping[str, Sequence[str]], scaled: Sequence[str]
) -> Iterator[tuple[str, Sequence[str]]]:
    """Each with the arrays that it may scale. Neighbours have told the `owners`, and which are `scaled`."""
    served = set(scaled)
    bare = [name for name, array in arrays.items() if holds_narrow_codes(array) and name not in served]
    loose = [name for name in owners if not owners[name]]
    strays = [name for name in loose if _is_stray(name, arrays)]
    by_shape = _owners_by_shape([arrays[name] for name in strays], [arrays[name] for name in bare])
    found = {name: _served_from_afar(name, bare) or by_shape.get(name, []) for name in strays}
    found |= _mirrors([name for name in loose if not found.get(name)], bare, arrays)
    served.update(*found.values())
    lone = [name for name in strays if not found[name] and could_scale_any_weight(name, arrays)]
    if len(lone) == 1:  # several are likelier to be settings, or parameters of their layers
        rest = [name for name in bare if name not in served and len(arrays[name].shape) > 1]
        found[lone[0]] = [name for name in rest if _may_belong_to(arrays[lone[0]], name)]
    yield from found.items()
    for name in filter(is_global_scale, owners):
        module, leaf = split_name(name)
        if name in found or not (module or is_weight(name)):
            prefix = name.removesuffix(leaf)
            yield name, [each for each in scaled if each.startswith(prefix) and each != name]


def could_scale_any_weight(name: str, arrays: Mapping[str, Stored]) -> bool:
    """Whether it is one float, for which neither its name nor its layer gives another reason."""
    array = arrays[name]
    if array.shape not in ((), (1,)) or has_word(NO_FACTOR, words_of(name)):
        return False
    return _could_be_unnamed_scales(array) and _is_stray(name, arrays)


def _is_stray(name: str, arrays: Mapping[str, Stored]) -> bool:
    """Whether its own layer has no use for it."""
    module, leaf = split_name(name)
    if has_word(OTHER_LAYER, words_of(module)):
        return False
    weight = arrays.get(name.removesuffix(leaf) + "weight")
    return weight is None or holds_narrow_codes(weight)


def _served_from_afar(name: str, bare: Sequence[str]) -> list[str]:
    """`attn.qkv_scale` for `attn.q.weight`, or one `global_scale` for all."""
    module, leaf = split_name(name)
    is_general = all(map(OF_ANY_WEIGHT.fullmatch, words_of(leaf)))
    if not mentions_scales(leaf) or has_word(OWN_PURPOSE, words_of(leaf)) or not (module or is_general):
        return []
    prefix = name.removesuffix(leaf)
    below = [each for each in bare if each.startswith(prefix) and each != name and is_weight(each)]
    if below or not (is_general and is_weight(name)):
        return below
    # A `weight_scale` is of some weight, even if a renaming has parted them.
    return [each for each in bare if each != name and is_weight(each)]


def _owners_by_shape(strays: Sequence[Stored], bare: Sequence[Stored]) -> dict[str, list[str]]:
    """For each stray whose name tells nothing, arrays whose scales would have its shape."""
    fitting, unnamed, owners = defaultdict(list), defaultdict(list), defaultdict(list)
    for array in bare:
        for shape in _scale_shapes(array.shape):
            fitting[shape].append(array.place.name)
    likeliest = {shape: max(names, key=is_weight) for shape, names in fitting.items()}
    for array in filter(_could_be_unnamed_scales, strays):
        if array.shape in fitting and _may_belong_to(array, likeliest[array.shape]):
            unnamed[array.shape].append(array.place.name)
    for shape in unnamed:
        scales, values = sorted(unnamed[shape]), sorted(fitting[shape])
        # Models are full of scalars and vectors, so those count only if there is one for each array.
        if len(shape) > 1 or len(scales) >= len(values):
            # In the order of their names: a checkpoint has too many to tie each to all.
            for index in range(max(len(scales), len(values))):
                owners[scales[index % len(scales)]].append(values[index % len(values)])
    return owners


def _scale_shapes(shape: Shape) -> set[Shape]:
    """Those of one scale for the whole of a matrix, or for each row, group or tile."""
    if len(shape) < 2:
        return set()
    *outer, rows, columns = shape
    counts = [1, *(columns // size for size in _GROUPS if columns % size == 0)]
    tiles = (*outer, math.ceil(rows / _TILE), math.ceil(columns / _TILE))
    return {(), (1,), (*outer, rows), tiles, *((*outer, rows, count) for count in counts)} - {shape}


def _could_be_unnamed_scales(array: Stored) -> bool:
    name = array.place.name
    is_parameter = is_weight(name) or has_word(PARAMETER, words_of(split_name(name)[1]))
    is_values = is_narrow(format := known_format(array)) and format is not F8E8M0FNU
    if len(array.shape) < 2 and (
        has_word(OWN_PURPOSE, words_of(name)) or not isinstance(format, FloatFormat)
    ):
        return False
    return mentions_scales(name) or not (is_parameter or is_values)


def _may_belong_to(scales: Stored, values: str) -> bool:
    """What we recorded, such as a model's output, stands by itself, unless it was copied with weights."""
    return scales.recorded is None or is_weight(values)


def _mirrors(names: Sequence[str], bare: Sequence[str], arrays: Mapping[str, Stored]) -> dict[str, list[str]]:
    """`quant.fc.weight` or `fc.step.weight` for `fc.weight`, if it has the shape of that one's scales."""
    by_words = defaultdict(list)
    for name in bare:
        by_words[words := words_of(name)].append(name)
        if len(words) > 2 and not words[1].isdigit():  # `quant.fc.weight` for `model.fc.weight`
            by_words[words[1:]].append(name)
    found = {}
    for name in filter(is_weight, names if bare else ()):
        array, bias = arrays[name], name.removesuffix(split_name(name)[1]) + "bias"
        if bias not in arrays and not holds_narrow_codes(array):  # either makes it a layer of its own
            twins = (each for words in _shortened(words_of(name)) for each in by_words.get(words, ()))
            if owners := [each for each in twins if array.shape in _scale_shapes(arrays[each].shape)]:
                found[name] = owners
    return found


def _shortened(words: Words) -> Iterator[Words]:
    """Without a run of up to three words, unless that makes it a layer of its own."""
    for start in range(len(words) - 1):
        for end in range(start + 1, min(start + 4, len(words))):
            run, rest = words[start:end], words[:start] + words[end:]
            if len(rest) > 1 and not (has_word(_SMALL_LAYER, run) or "".join(run).isdigit()):
                yield rest


def holds_narrow_codes(array: Stored) -> bool:
    return is_narrow(format := known_format(array)) or format is VOID
