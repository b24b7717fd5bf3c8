"""The names of values."""

from collections.abc import Iterable, Iterator

from tosa_mx.ir.graph import Region


class FreshNames:
    """Generates unique names, adding a numeric suffix to one that is taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._suffixes = dict.fromkeys(taken, 0)

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._suffixes:
            self._suffixes[wanted] += 1
            name = f"{wanted}_{self._suffixes[wanted]}"
        self._suffixes[name] = 0
        return name


def defined_names(region: Region) -> Iterator[str]:
    """Yield the name of every value that a region defines, including those in nested regions."""
    yield from (value.name for value in region.arguments)
    for operation in region.walk():
        yield from (value.name for value in operation.results)
        yield from (value.name for inner in operation.regions for value in inner.arguments)


def used_names(region: Region) -> set[str]:
    """Return the name of every operand in a region, including those in nested regions."""
    return {value.name for operation in region.walk() for value in operation.operands}
