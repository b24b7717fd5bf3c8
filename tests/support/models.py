"""Compare models by what they mean, and hand text to Arm's tools."""

import json
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass

import numpy as np

from support.outside import arm
from tosa_mx.ir.attributes import Constant, OpaqueAttribute
from tosa_mx.ir.graph import Function, Value
from tosa_mx.ir.model import Model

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


def serialized_by_arm(text, folder):
    """The bytes of the flatbuffer that tosa-translate makes of a text."""
    done = arm("tosa-translate", "--serialize", "-o", folder / "arm.tosa", input=text)
    assert done.returncode == 0, done.stderr[-2000:]
    return (folder / "arm.tosa").read_bytes()


def run_file_on_arm(model, inputs, output_names):
    """Arm's reference model on a .tosa file, for tensors of numpy's own types."""
    folder = model.with_name(f"{model.name}.test")
    folder.mkdir()
    description = {"tosa_file": str(model), "ifm_name": list(inputs), "ofm_name": list(output_names)}
    for role in ("ifm", "ofm"):
        description[f"{role}_file"] = [f"{role}{at}.npy" for at in range(len(description[f"{role}_name"]))]
    for file, array in zip(description["ifm_file"], inputs.values(), strict=True):
        np.save(folder / file, array)
    (folder / "desc.json").write_text(json.dumps(description))
    done = arm("tosa_reference_model", "--test_desc", folder / "desc.json", "--tosa_file", model)
    files = [folder / file for file in description["ofm_file"]]
    assert all(file.exists() for file in files), done.stdout + done.stderr  # it can fail and exit 0
    return dict(zip(output_names, map(np.load, files), strict=True))


def constants_of(model):
    """The type, codes and scales of each constant in the first function."""
    operations = model.functions[0].body.operations
    return [outline(each.attributes["values"]) for each in operations if "values" in each.attributes]
