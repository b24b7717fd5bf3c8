"""Compare models by what they mean, and hand text to Arm's tools."""

import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass

from support.outside import arm
from tosa_mx.ir.attributes import Constant, OpaqueAttribute
from tosa_mx.ir.model import Function, Model, Value

_PLACES = {"source", "offset", "warnings"}


def outline(part, ignore=(), numbers=None):
    """A model, or a part of one, as plain data that `==` can compare. Values are numbered, not named."""
    if isinstance(part, Model | Function):
        numbers = {}
    if isinstance(part, Value):
        return numbers.setdefault(part.name, len(numbers)), str(part.type)
    if isinstance(part, Constant):
        return str(part.type), part.unavailable or every_code(part), part.scales
    if isinstance(part, OpaqueAttribute):
        return "opaque", part.text
    if isinstance(part, Mapping):
        return {key: outline(value, ignore, numbers) for key, value in part.items() if key not in ignore}
    if isinstance(part, tuple):
        return [outline(item, ignore, numbers) for item in part]
    if is_dataclass(part) and not hasattr(part, "storage"):
        names = (field.name for field in fields(part) if field.name not in {*_PLACES, *ignore})
        return {name: outline(getattr(part, name), ignore, numbers) for name in names}
    return type(part).__name__, part


def every_code(constant):
    data = bytes(constant.decode())
    return data * constant.type.size if len(data) == constant.format.code_bytes else data


def tosa_opt_errors(texts, *flags):
    """What tosa-opt says of each text, from one call; nothing if it accepts them all."""
    done = arm("tosa-opt", "--split-input-file", *flags, input="\n// -----\n".join(texts))
    errors = [line[:400] for line in re.findall(r".*error: .*", done.stderr)]
    assert bool(errors) == bool(done.returncode), done.stderr[-2000:]
    return errors
