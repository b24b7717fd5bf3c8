"""Proposes sizes for the `?` dimensions of a model's inputs."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, product

from tosa_mx.interpreter.random_inputs.inputs import Sizes
from tosa_mx.interpreter.random_inputs.trial import steps_for
from tosa_mx.interpreter.random_inputs.uses import Dimension
from tosa_mx.ir import Operation, TensorType

FIRST_SIZE = 2  # a size of 1 would broadcast, and so could hide a mistake
_USUAL_SIZES = (*range(1, 18), 32, 33, 64, 65, 128, 224, 225, 256)
_PROPOSALS = 500  # they are sorted by cost, so their number must be finite


def likely_sizes(operation: Operation, dimensions: Sequence[Dimension], hints: Sequence[int]) -> list[Sizes]:
    """Return sizes that might suit an operation: the cheapest to try first, and of those the likeliest."""
    proposals = _proposals(dimensions, [*hints, *_sizes_near(operation)])
    return sorted(islice(proposals, _PROPOSALS), key=_cost)


def groups_of(dimensions: Sequence[Dimension]) -> list[tuple[Dimension, ...]]:
    """Return the sets of dimensions that may have to change together: by axis, alone, in pairs, and all."""
    axes = dict.fromkeys(axis for _, axis in dimensions)
    same_axis = [tuple(each for each in dimensions if each[1] == axis) for axis in axes]
    alone = [(each,) for each in dimensions]
    return list(dict.fromkeys([*same_axis, *alone, *combinations(dimensions[:6], 2), tuple(dimensions)]))


def _proposals(dimensions: Sequence[Dimension], hints: Sequence[int]) -> Iterator[Sizes]:
    """Yield one size for a group of the dimensions, and after that a size for each."""
    groups = groups_of(dimensions)
    for size in dict.fromkeys([*hints, *_USUAL_SIZES]):
        for group in groups:
            yield dict.fromkeys(group, size)
    for sizes in product(dict.fromkeys([FIRST_SIZE, 1, *hints]), repeat=len(dimensions)):
        yield dict(zip(dimensions, sizes, strict=True))


def _cost(sizes: Sizes) -> int:
    """Return the cost of the largest input, counting only the dimensions that are to change."""
    elements: dict[int, int] = {}
    for (index, _), size in sizes.items():
        elements[index] = elements.get(index, 1) * size
    return steps_for(max(elements.values()))


def _sizes_near(operation: Operation) -> list[int]:
    """Return the sizes in an operation's types, and those that would let a reshape keep its elements."""
    types = [value.type for value in (*operation.operands, *operation.results)]
    shapes = [type_.shape for type_ in types if isinstance(type_, TensorType) and type_.shape]
    sizes = [size for shape in shapes for size in shape if size]
    if operation.name == "tosa.reshape" and shapes:
        before, after = (math.prod(size or 1 for size in shape) for shape in (shapes[0], shapes[-1]))
        sizes += [max(after // before, 1), max(math.isqrt(after // before), 1)]
    return sorted(set(sizes), key=lambda size: (size == 1, size))
