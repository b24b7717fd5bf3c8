"""Finds the tensors in a file of tensors or in a model, which need not be valid."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tosa_mx.formats import NumberFormat
from tosa_mx.inspection.listing import Item
from tosa_mx.ir import Constant, FileKeys, Function, Model, input_names, modules, output_names
from tosa_mx.model_files import load
from tosa_mx.numerics import Tensor, tensor_of
from tosa_mx.support.errors import ParseError, UsageError
from tosa_mx.tensor_files import ListedTensor, TensorPlace, holds_tensors, open_tensors, require_within


@contextmanager
def open_items(path: Path, max_bytes: int, bare_codes: NumberFormat | None) -> Iterator[list[Item]]:
    if holds_tensors(path):
        with open_tensors(path, max_bytes, bare_codes) as entries:
            yield [Item(entry.name, entry.type, entry) for entry in entries.values()]
    elif bare_codes is not None:
        raise UsageError("--from is for a file of tensors; a model states its types")
    else:
        yield list(_model_items(_load_model(path), max_bytes))


def _load_model(path: Path) -> Model:
    """Load a model. A pipe cannot be probed for tensors first, so warn of that if it does not parse."""
    try:
        return load(path)
    except ParseError:
        if str(path) == "-" or path.is_fifo():
            warnings.warn(
                f"{path} is a pipe, so it was read as a model; save tensors to a file first", stacklevel=1
            )
        raise


def _model_items(model: Model, max_bytes: int) -> Iterator[Item]:
    """Yield each function's inputs and outputs, and those of its constants that have blocks."""
    constant_names = FileKeys()
    for function in (function for module in modules(model) for function in module.functions):
        yield from _ports(function)
        for operation in function.body.walk() if function.body else ():
            values = operation.attributes.get("values")
            if isinstance(values, Constant) and operation.results:
                name = constant_names.claim(operation.results[0].name, values.type)
                place = TensorPlace(Path(model.source.path), name)
                read = partial(_read_constant, place, values, max_bytes)
                item = Item(
                    name, values.type, ListedTensor(place, values.type, read), f"@{function.name} constant"
                )
                if item.blocks:
                    yield item


def _ports(function: Function) -> Iterator[Item]:
    """Yield a function's inputs and outputs, under the names that `run` gives them."""
    if function.body and len(function.body.arguments) == len(function.inputs):
        inputs = [names[0] for names in input_names(function)]
    else:
        inputs = [port.tensor_name or f"arg{index}" for index, port in enumerate(function.inputs)]
    for name, port in zip(inputs, function.inputs, strict=True):
        yield Item(name, port.type, None, f"@{function.name} input")
    for name, port in zip(output_names(function), function.outputs, strict=True):
        yield Item(name, port.type, None, f"@{function.name} output")


def _read_constant(place: TensorPlace, constant: Constant, max_bytes: int) -> Tensor:
    require_within(place, constant.type, max_bytes)
    return tensor_of(constant)
