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
    """Yield each array that may be a stray scale, with the arrays that it may scale.

    `owners` holds what the search among neighbours found, and `scaled` the arrays that it found companions
    for.
    """
    served = set(scaled)
    bare = [name for name, array in arrays.items() if holds_narrow_codes(array) and name not in served]
    loose = [name for name in owners if not owners[name]]
    strays = [name for name in loose if _is_stray(name, arrays)]
    by_shape = _owners_by_shape([arrays[name] for name in strays], [arrays[name] for name in bare])
    found = {name: _owners_in_other_modules(name, bare) or by_shape.get(name, []) for name in strays}
    found |= _owners_by_repeated_name([name for name in loose if not found.get(name)], bare, arrays)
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
    """Return whether the array is a single float whose name and layer suggest no purpose but scaling."""
    array = arrays[name]
    if array.shape not in ((), (1,)) or has_word(NO_FACTOR, words_of(name)):
        return False
    return _could_be_unnamed_scales(array) and _is_stray(name, arrays)


def _is_stray(name: str, arrays: Mapping[str, Stored]) -> bool:
    """Return whether the array lies outside any layer that explains it, such as a norm or a float layer."""
    module, leaf = split_name(name)
    if has_word(OTHER_LAYER, words_of(module)):
        return False
    weight = arrays.get(name.removesuffix(leaf) + "weight")
    return weight is None or holds_narrow_codes(weight)


def _owners_in_other_modules(name: str, bare: Sequence[str]) -> list[str]:
    """Return the weights among `bare` that a scale in another module may apply to.

    For example, `attn.qkv_scale` may apply to `attn.q.weight`, and a top-level `global_scale` to every
    weight.
    """
    module, leaf = split_name(name)
    is_general = all(map(OF_ANY_WEIGHT.fullmatch, words_of(leaf)))
    if not mentions_scales(leaf) or has_word(OWN_PURPOSE, words_of(leaf)) or not (module or is_general):
        return []
    prefix = name.removesuffix(leaf)
    below = [each for each in bare if each.startswith(prefix) and each != name and is_weight(each)]
    if below or not (is_general and is_weight(name)):
        return below
    # A `weight_scale` belongs to some weight, even if renaming has put them in different modules.
    return [each for each in bare if each != name and is_weight(each)]


def _owners_by_shape(strays: Sequence[Stored], bare: Sequence[Stored]) -> dict[str, list[str]]:
    """Return, for each stray that could hold scales, the arrays whose scales would have its shape."""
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
            # Match them in the order of their names, since there are too many to link each to all.
            for index in range(max(len(scales), len(values))):
                owners[scales[index % len(scales)]].append(values[index % len(values)])
    return owners


def _scale_shapes(shape: Shape) -> set[Shape]:
    """Return the shapes of a matrix's scales, if it has one in all or one for each row, group or tile."""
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
    """Return whether `scales` may be a companion of the array named `values`.

    An array whose type tosa-mx recorded, such as a model's output, can be a companion only of a weight.
    """
    return scales.recorded is None or is_weight(values)


def _owners_by_repeated_name(
    names: Sequence[str], bare: Sequence[str], arrays: Mapping[str, Stored]
) -> dict[str, list[str]]:
    """Return the owners of arrays that repeat a weight's name with extra words and have its scales' shape.

    For example, `quant.fc.weight` or `fc.step.weight` may hold the scales of `fc.weight`.
    """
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
    """Yield the name with each run of up to three words removed, unless that run names or numbers a layer."""
    for start in range(len(words) - 1):
        for end in range(start + 1, min(start + 4, len(words))):
            run, rest = words[start:end], words[:start] + words[end:]
            if len(rest) > 1 and not (has_word(_SMALL_LAYER, run) or "".join(run).isdigit()):
                yield rest


def holds_narrow_codes(array: Stored) -> bool:
    return is_narrow(format := known_format(array)) or format is VOID
