"""A whole model, and the choice of its entry function."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tosa_mx.ir.attributes import Attributes
from tosa_mx.ir.entry import input_names, is_block_scaled, output_names, stored_type
from tosa_mx.ir.graph import Function, Operation, Port, Region
from tosa_mx.ir.types import Dimensions, Element, TensorType
from tosa_mx.support.diagnostics import Diagnostic, Source, clip
from tosa_mx.support.errors import UsageError, cannot_convert

TARGET_ENVIRONMENT = "tosa.target_env"


class Endpoint(NamedTuple):
    """An input or an output of a model, as users see it."""

    name: str  # the name that `run` uses
    shape: Dimensions | None  # None stands for a `?`, or for the whole shape of an unranked tensor
    type: str  # of the elements, such as "f32"


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Model:
    """A module. `inputs` and `outputs` are public; the rest is private to this package."""

    source: Source
    functions: tuple[Function, ...] = ()
    operations: tuple[Operation, ...] = ()  # those outside any function, such as variables
    modules: tuple["Model", ...] = ()  # nested ones, each with its own symbols
    annotations: Attributes = field(default_factory=dict)
    name: str | None = None
    offset: int | None = None
    warnings: tuple[Diagnostic, ...] = ()  # from the reader, for the checker to pass on

    @property
    def inputs(self) -> tuple[Endpoint, ...]:
        """The `name`, `shape` and `type` of each input of the function that `run` picks by default."""
        function = entry_function(self)
        return tuple(map(_endpoint, (names[0] for names in input_names(function)), function.inputs))

    @property
    def outputs(self) -> tuple[Endpoint, ...]:
        """The `name`, `shape` and `type` of each output of the function that `run` picks by default."""
        function = entry_function(self)
        return tuple(map(_endpoint, output_names(function), function.outputs))

    def __repr__(self) -> str:
        return f"<Model {self.source.path}: {clip(', '.join('@' + f.name for f in self.functions))}>"


def require_model(model: object) -> None:
    """Raise UsageError unless a public function was given a model."""
    if not isinstance(model, Model):
        raise UsageError(f"expected a model from tosa_mx.load or tosa_mx.parse, not {type(model).__name__}")


def modules(model: Model) -> Iterator[Model]:
    """Yield the model and every module inside it."""
    pending = [model]
    while pending:
        module = pending.pop()
        yield module
        pending.extend(reversed(module.modules))


def module_of(model: Model, function: Function) -> Model:
    """Return the module that holds a function, and so also the functions that it may call."""
    return next(module for module in modules(model) if function in module.functions)


def all_operations(model: Model) -> Iterator[Operation]:
    """Yield the operations of every module, function and region in the model."""
    for module in modules(model):
        for region in (Region((), module.operations), *(function.body for function in module.functions)):
            yield from region.walk() if region else ()


def called_names(module: Model) -> set[str]:
    """Return the names of the functions that a module calls, leaving out the calls in nested modules."""
    return {each.callee for each in all_operations(replace(module, modules=())) if each.callee is not None}


def variable_type(attributes: Attributes) -> TensorType:
    """Return the type that the attributes of a `tosa.variable` declare."""
    shape, element = map(attributes.get, ("var_shape", "type"))
    if not isinstance(shape, tuple) or not isinstance(element, Element):
        raise cannot_convert("it lacks a shape or a type")
    return TensorType(tuple(size if isinstance(size, int) and size >= 0 else None for size in shape), element)


def entry_function(model: Model, name: str | None = None) -> Function:
    """Return the function called `name`.

    By default, return `main`, or else the only function, or else the only public one.
    """
    defined = [function for module in modules(model) for function in module.functions if function.body]
    if not defined:
        raise UsageError(f"{model.source.path} has no function to run")
    wanted = "main" if name is None else name.removeprefix("@")
    choices = [function for function in defined if function.name == wanted]
    if name is None and not choices:
        choices = [function for function in defined if not function.private] or defined
    if len(choices) == 1:
        return choices[0]
    if choices and choices[0].name == wanted:
        raise UsageError(f"{len(choices)} nested modules define @{clip(wanted)}; give each its own name")
    listed = clip(", ".join(function.name for function in defined), 200)
    if name is None:
        raise UsageError(f"there is no @main; choose a function with --entry: {listed}")
    raise UsageError(f"there is no function @{clip(wanted)} to run; the functions are {listed}")


def chooses_scales(model: Model) -> bool:
    """Return whether the model casts to a block-scaled type, so that the scale rule affects its results."""
    return any(
        operation.name == "tosa.cast_to_block_scaled"
        or (operation.name == "tosa.cast" and any(is_block_scaled(each.type) for each in operation.results))
        for operation in all_operations(model)
    )


def _endpoint(name: str, port: Port) -> Endpoint:
    type_ = stored_type(port.type)
    return Endpoint(name, type_.shape, str(type_.element))
