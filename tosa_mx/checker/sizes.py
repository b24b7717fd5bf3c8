"""Arithmetic on sizes that may be unknown, so that a rule reads like the specification's ERROR_IF."""

from collections.abc import Iterable, Sequence

from tosa_mx.ir import Dimensions


class Unknown:
    """An unknown size, `?`. Arithmetic on it gives it back, and every comparison is false, even `!=`.

    A condition that describes an error is therefore never true of it, and is checked when the model runs.
    """

    def _absorb(self, other: "Size") -> "Unknown":
        return self

    def _undecided(self, other: object) -> bool:
        return False

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _absorb
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _absorb
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _undecided
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return "?"


UNKNOWN = Unknown()
Size = int | Unknown
Shape = tuple[Size, ...]


def shape_of(dimensions: Dimensions) -> Shape:
    return tuple(UNKNOWN if size is None else size for size in dimensions)


def dimensions_of(shape: Shape) -> Dimensions:
    return tuple(size if isinstance(size, int) else None for size in shape)


def best_known(*sizes: Size) -> Size:
    return next((size for size in sizes if size is not UNKNOWN), UNKNOWN)


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def differ(first: Sequence[Size] | None, second: Sequence[Size] | None) -> bool:
    """Return whether two shapes are known to be different. None stands for an unranked shape."""
    if first is None or second is None:
        return False
    return len(first) != len(second) or any(a != b for a, b in zip(first, second, strict=True))


def replaced(shape: Shape, axis: int, size: Size) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def show(sizes: Sequence[Size] | None) -> str:
    return "[*]" if sizes is None else str(list(sizes))
