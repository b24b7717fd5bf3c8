"""The SPIR-V capabilities and extensions that a model's types need. The facts are in `specs/spirv.json`.

MLIR adds `Int8` to any module with `TensorsARM`. SPIR-V's grammar does not ask for that, so neither do we.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tosa_mx.formats import INDEX, BlockFormat
from tosa_mx.ir import Element, Model, ShapeType, TensorType, Type, all_operations, modules, require_model
from tosa_mx.spec import table
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import UnsupportedError

__all__ = ["Requirements", "requirements"]


@dataclass(frozen=True)
class Requirements:
    """The sorted `capabilities` and `extensions`, under Khronos' names, and the `emulated` types."""

    capabilities: tuple[str, ...]
    extensions: tuple[str, ...]
    emulated: Mapping[str, str]  # each type that MLIR emulates, and the integer type that it uses instead

    def __str__(self) -> str:
        emulated = [f"{name} as {stand_in}" for name, stand_in in self.emulated.items()]
        lists = {"capabilities": self.capabilities, "extensions": self.extensions, "emulated": emulated}
        return "\n".join(f"SPIR-V {label}: {', '.join(names) or 'none'}" for label, names in lists.items())


def requirements(model: Model) -> Requirements:
    """Return what a SPIR-V module must declare to hold the model's values. The model need not be valid."""
    require_model(model)
    facts = table("spirv")
    names = sorted({name for type_ in set(_types_in(model)) for name in _names_in(type_)})
    emulated = {name: facts["emulated"][name] for name in names if name in facts["emulated"]}
    capabilities: set[str] = set()
    for name in names:
        # f8E8M0FNU is in both tables: SPIR-V has a type for it, which MLIR does not use.
        held_as = name if name in facts["capabilities"] else emulated.get(name)
        if held_as is None:
            raise UnsupportedError(f"{model.source.path}: no SPIR-V type is known for {clip(name)}")
        capabilities.update(facts["capabilities"][held_as])
    extensions = {extension for name in capabilities for extension in facts["extensions"][name]}
    return Requirements(tuple(sorted(capabilities)), tuple(sorted(extensions)), emulated)


def _types_in(model: Model) -> Iterator[Type]:
    for module in modules(model):
        yield from (port.type for function in module.functions for port in function.inputs + function.outputs)
    for operation in all_operations(model):
        yield from (value.type for value in operation.operands + operation.results)
        yield from (value.type for region in operation.regions for value in region.arguments)
        held = operation.attributes.get("type")
        if operation.name == "tosa.variable" and isinstance(held, Element):
            yield TensorType(None, held)


def _names_in(type_: Type) -> list[str]:
    """Return the names in the SPIR-V table of the types that `type_` is made of."""
    match type_:
        case TensorType():
            return ["tensor", *_names_in(type_.element)]
        case ShapeType():
            return ["tensor", INDEX.name]
        case BlockFormat():
            return [type_.value.name, type_.scale.name]
        case _:
            return [str(type_)]
