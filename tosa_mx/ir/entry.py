"""The names that a function's inputs, outputs and variables have in a file."""

from collections import Counter

from tosa_mx.formats import INDEX, BlockFormat
from tosa_mx.ir.graph import Function
from tosa_mx.ir.types import ShapeType, TensorType, Type
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import UnsupportedError

SCALE_SUFFIX = "_scale"  # in a file, the scales of `x` are named `x_scale`


def input_names(function: Function) -> list[tuple[str, ...]]:
    """Return the names under which each input is looked up, in order of preference.

    No name is given to two inputs. If two want the same name, the one that ranks it higher gets it.
    """
    assert function.body is not None
    claims = [
        (port.tensor_name, argument.name, f"arg{index}", f"arr_{index}")
        for index, (port, argument) in enumerate(zip(function.inputs, function.body.arguments, strict=True))
    ]
    names: list[list[str]] = [[] for _ in claims]
    taken = FileKeys()
    for candidates in zip(*claims, strict=True):
        for own, name, port in zip(names, candidates, function.inputs, strict=True):
            if name and taken.is_free(name, port.type):
                own.append(taken.claim(name, port.type))
    return [tuple(own or [taken.claim(f"arg{at}", function.inputs[at].type)]) for at, own in enumerate(names)]


def output_names(function: Function, taken: "FileKeys | None" = None) -> list[str]:
    """Return a distinct name for each output. Outputs that the model names get their names first."""
    taken = taken or FileKeys()
    ports = sorted(enumerate(function.outputs), key=lambda item: not item[1].tensor_name)
    names = {index: taken.claim(port.tensor_name or f"out{index}", port.type) for index, port in ports}
    return [names[index] for index in range(len(names))]


def stored_type(type_: Type) -> TensorType:
    """Return the type of the tensor that stores a value. A shape is stored as a 1-D tensor of `index`."""
    if isinstance(type_, ShapeType):
        return TensorType((type_.length,), INDEX)
    if not isinstance(type_, TensorType):
        raise UnsupportedError(f"cannot run a model with a value of type {clip(str(type_))}: not a tensor")
    return type_


class FileKeys:
    """Allocates names that do not collide in a file, where a block-scaled `x` also takes `x_scale`."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._repeats: Counter[str] = Counter()

    def is_free(self, name: str, type_: Type) -> bool:
        return self._taken.isdisjoint(_keys(name, type_))

    def claim(self, name: str, type_: Type) -> str:
        """Reserve and return `name` if it is free, or else the next free one of `name~2`, `name~3`, ..."""
        free = name
        while not self.is_free(free, type_):
            self._repeats[name] += 1
            free = f"{name}~{self._repeats[name] + 1}"
        self._taken.update(_keys(free, type_))
        return free


def _keys(name: str, type_: Type) -> tuple[str, ...]:
    return (name, name + SCALE_SUFFIX) if is_block_scaled(type_) else (name,)


def is_block_scaled(type_: Type) -> bool:
    return isinstance(type_, TensorType) and isinstance(type_.element, BlockFormat)
