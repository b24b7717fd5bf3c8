"""What the inputs, outputs and variables of a function are called in a file."""

from collections import Counter

from tosa_mx.formats import INDEX, BlockFormat
from tosa_mx.ir.graph import Function
from tosa_mx.ir.types import ShapeType, TensorType, Type
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import UnsupportedError

SCALE_SUFFIX = "_scale"  # in a file, the scales of `x` are named `x_scale`


def input_names(function: Function) -> list[tuple[str, ...]]:
    """The names tried for each input, best first. No name serves two inputs: the better claim wins."""
    assert function.body is not None
    claims = [
        (port.tensor_name, argument.name, f"arg{index}", f"arr_{index}")
        for index, (port, argument) in enumerate(zip(function.inputs, function.body.arguments, strict=True))
    ]
    names: list[list[str]] = [[] for _ in claims]
    taken = FileKeys()
    for rivals in zip(*claims, strict=True):
        for own, name, port in zip(names, rivals, function.inputs, strict=True):
            if name and taken.is_free(name, port.type):
                own.append(taken.claim(name, port.type))
    return [tuple(own or [taken.claim(f"arg{at}", function.inputs[at].type)]) for at, own in enumerate(names)]


def output_names(function: Function, taken: "FileKeys | None" = None) -> list[str]:
    """A different name for each output. Those that the model gives are served first."""
    taken = taken or FileKeys()
    ports = sorted(enumerate(function.outputs), key=lambda item: not item[1].tensor_name)
    names = {index: taken.claim(port.tensor_name or f"out{index}", port.type) for index, port in ports}
    return [names[index] for index in range(len(names))]


def stored_type(type_: Type) -> TensorType:
    """The type of the tensor that holds a value. A shape is a list of `index`."""
    if isinstance(type_, ShapeType):
        return TensorType((type_.length,), INDEX)
    if not isinstance(type_, TensorType):
        raise UnsupportedError(f"cannot run a model with a value of type {clip(str(type_))}: it is no tensor")
    return type_


class FileKeys:
    """Hands out names that do not collide in a file, where a block-scaled `x` also takes `x_scale`."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._repeats: Counter[str] = Counter()

    def is_free(self, name: str, type_: Type) -> bool:
        return self._taken.isdisjoint(_keys(name, type_))

    def claim(self, name: str, type_: Type) -> str:
        """`name` if it is free, else `name~2`, `name~3` and so on."""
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
