"""A test folder as Arm's reference model takes it: `desc.json`, a model, and an `.npy` for each tensor.

Inputs may lie outside the folder. If a variable's file is a link, it is read, and then the link is replaced.
"""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from tosa_mx.formats import BF16, F8E4M3FN, F8E8M0FNU, I4, BlockFormat, NumberFormat
from tosa_mx.ir import SCALE_SUFFIX, TENSOR_NAME, Function, Model, TensorType, variable_type
from tosa_mx.numerics import Array, Tensor, decode
from tosa_mx.spec import Target
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_TENSOR_BYTES
from tosa_mx.support.output import atomic_path, inside, note_input, protecting_inputs, together
from tosa_mx.tensor_files.containers import npy
from tosa_mx.tensor_files.containers.raw import write_array
from tosa_mx.tensor_files.fitting import Wanted, fit_arrays
from tosa_mx.tensor_files.packed_rows import is_packable, pack_rows

ARM_MODEL_FILE, ARM_VERSION = "test.tosa", "1.2"
INTERMEDIATES = "intermediates"

# Arm's tools compare these as text. Every other format has the descr of its storage.
_DESCRS: dict[NumberFormat, str] = {BF16: "<V2", F8E4M3FN: "<V1", F8E8M0FNU: "<V1"}


def read_arm(path: Path, type: TensorType, name: str) -> Tensor:
    return fit_arm_file(path, Wanted((name,), type), MAX_TENSOR_BYTES)


def fit_arm_file(path: Path, wanted: Wanted, max_bytes: int, *, allow_overflow: bool = False) -> Tensor:
    """Read one of Arm's `.npy` files, and the file of its scales if it has or needs any."""
    name = wanted.names[0]
    with ExitStack() as stack:
        arrays = {name: replace(stack.enter_context(npy.open_array(path, name)), packed=True)}
        if isinstance(wanted.type.element, BlockFormat) or arrays[name].is_recorded_as_scaled:
            key = name + SCALE_SUFFIX
            arrays[key] = stack.enter_context(npy.open_array(npy.scale_path(path), key))
        return fit_arrays(arrays, [wanted], path, max_bytes, allow_overflow=allow_overflow)[0]


def write_arm(path: Path, tensor: Tensor) -> None:
    npy.write_files(_npy_files(path, tensor))


def arm_description(
    inputs: Collection[str],
    outputs: Collection[str],
    target: Target,
    *,
    meta: Mapping[str, Any] | None = None,
    failure: str | None = None,
) -> dict[str, Any]:
    """Return the contents of `desc.json`.

    `meta` holds the tolerances. `failure` says why an implementation must refuse the test, if it must.
    """
    tolerances = meta["compliance"]["tensors"].values() if meta else ()
    fields = {
        "version": ARM_VERSION,
        "tosa_file": ARM_MODEL_FILE,
        "ifm_name": list(inputs),
        "ifm_file": [f"{name}.npy" for name in inputs],
        "ofm_name": list(outputs),
        "ofm_file": [f"{name}.npy" for name in outputs],
        "expected_failure": failure is not None,
        "test_requirements": {
            "profiles_supported": [f"tosa-{name}".replace("_", "-") for name in target.profiles or ()],
            "extensions_required": [f"tosa-ext-{name}".replace("_", "-") for name in target.extensions or ()],
            "bounds_file_required": any(rule["mode"] in ("FROM_BLOCK", "DOT_PRODUCT") for rule in tolerances),
        },
        "expected_failure_desc": failure,
        "meta": meta,
    }
    return {key: value for key, value in fields.items() if value is not None}


def by_arm_name(outputs: Sequence[str]) -> dict[str, str]:
    """Return our name for each output, keyed by the name that Arm's tools give an unnamed output."""
    return {f"TosaOutput_{index}": name for index, name in enumerate(outputs)}


class ArmFolder:
    """A test to run: where its model and inputs are, and where its results go."""

    def __init__(self, description: Path, output_folder: Path | None) -> None:
        self._path = description
        self._folder = description.parent
        self._output_folder = output_folder or self._folder
        note_input(description, description.stat())
        try:
            self._fields = json.loads(description.read_bytes())
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{description} is not JSON: {clip(str(error), 200)}") from None
        if not (isinstance(self._fields, dict) and isinstance(self._fields.get("tosa_file"), str)):
            raise UsageError(f'{description} must name the model under "tosa_file"')
        self.model = self._folder / self._fields["tosa_file"]
        if not os.path.isfile(self.model):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
            raise UsageError(f"{description}: the model {quoted(str(self.model))} is missing, or is no file")
        # What is read may lie anywhere, as in Arm's examples and Bazel's folders of links.
        self._inputs = [(name, self._folder / file) for name, file in self._files("ifm")]
        self._outputs = [(name, inside(self._output_folder, file)) for name, file in self._files("ofm")]
        # Arm's model updates these in place. One that is a link is read through, and then replaced.
        self._variables = [
            (name, inside(self._folder, file, follow_link=False)) for name, file in self._files("variable")
        ]

    def read_inputs(
        self, wanted: Sequence[Wanted], max_bytes: int, *, allow_overflow: bool = False
    ) -> list[Tensor]:
        choices = [(*each.names, f"TosaInput_{index}") for index, each in enumerate(wanted)]
        files = self._match("ifm", self._inputs, choices)
        _require_files(zip(files, (each.type for each in wanted), strict=True))
        return [
            fit_arm_file(path, each, max_bytes, allow_overflow=allow_overflow)
            for path, each in zip(files, wanted, strict=True)
        ]

    def tensor_files(self, outputs: Sequence[str]) -> dict[str, Path]:
        """Return the file of each input and output, under our name if Arm's tools only number it."""
        ours = {f"TosaInput_{index}": f"arg{index}" for index in range(len(self._inputs))}
        ours |= by_arm_name(outputs)
        return {ours.get(name, name): path for name, path in (*self._inputs, *self._outputs)}

    def read_variables(
        self, model: Model, max_bytes: int, *, allow_overflow: bool = False
    ) -> dict[str, Tensor]:
        files = list(self._variable_files(model))
        _require_files((path, type_) for _, type_, path in files)
        with protecting_inputs(False):  # they are there to be replaced
            return {
                name: fit_arm_file(path, Wanted((name,), type_), max_bytes, allow_overflow=allow_overflow)
                for name, type_, path in files
            }

    def write(
        self, model: Model, function: Function, results: Mapping[str, Tensor], variables: Mapping[str, Tensor]
    ) -> None:
        """Write the outputs, any intermediates and the variables. If one cannot be written, none is."""
        names = list(results)[: len(function.outputs)]
        choices = [
            (port.tensor_name or name, numbered)
            for (numbered, name), port in zip(by_arm_name(names).items(), function.outputs, strict=True)
        ]
        paths = self._match("ofm", self._outputs, choices)
        paths += [
            inside(self._output_folder, f"{INTERMEDIATES}/{quote(name, safe='#')}.npy")
            for name in list(results)[len(names) :]
        ]
        outputs = list(zip(paths, results.values(), strict=True))
        for path, tensor in outputs:
            if tensor.scales is not None:
                inside(path.parent, npy.scale_path(path).name)
        listed = self._variable_files(model) if self._variables else ()
        states = [(path, variables[name]) for name, _, path in listed if name in variables]
        taken: set[Path] = set()
        with together():
            _write_each(outputs, taken, follow_link=True)
            _write_each(states, taken, follow_link=False)

    def _variable_files(self, model: Model) -> Iterator[tuple[str, TensorType, Path]]:
        declarations: list[Any] = [each for each in model.operations if each.name == "tosa.variable"]
        choices = [
            (each.attributes["name"], each.annotations.get(TENSOR_NAME, f"Variable_{index}"))
            for index, each in enumerate(declarations)
        ]
        for each, path in zip(declarations, self._match("variable", self._variables, choices), strict=True):
            yield each.attributes["name"], variable_type(each.attributes), path

    def _files(self, role: str) -> list[tuple[str, str]]:
        names, files = (self._fields.get(f"{role}_{key}", []) for key in ("name", "file"))
        are_lists = isinstance(names, list) and isinstance(files, list)
        if not (are_lists and len(names) == len(files) and all(isinstance(s, str) for s in names + files)):
            raise UsageError(f"{self._path}: {role}_name and {role}_file must be lists of as many strings")
        return list(zip(names, files, strict=True))

    def _match(
        self, role: str, listed: list[tuple[str, Path]], choices: Sequence[Sequence[str]]
    ) -> list[Path]:
        """Return the file of each tensor, given the names under which each may be listed."""
        left = list(listed)
        paths = []
        for names in choices:
            if found := [entry for name in names for entry in left if entry[0] == name]:
                left.remove(found[0])
                paths.append(found[0][1])
        if left or len(paths) < len(choices):
            given, needed = [name for name, _ in listed], [names[0] for names in choices]
            raise UsageError(
                f"{self._path}: {role}_name lists {clip(str(given), 200)}, "
                f"but the model has {clip(str(needed), 200)}"
            )
        return paths


def _require_files(tensors: Iterable[tuple[Path, TensorType]]) -> None:
    missing = []
    for path, type_ in tensors:
        has_scales = isinstance(type_.element, BlockFormat) and path.name
        files = [path, npy.scale_path(path)] if has_scales else [path]
        missing += [clip(str(file), 400) for file in files if not os.path.exists(file)]  # noqa: PTH110
    if missing:
        raise UsageError(f"cannot read {', '.join(missing)}: No such file or directory")


def _write_each(tensors: Sequence[tuple[Path, Tensor]], taken: set[Path], *, follow_link: bool) -> None:
    """Write the tensors with one file open at a time, since there may be thousands of intermediates."""
    for path, tensor in tensors:
        path.parent.mkdir(parents=True, exist_ok=True)
        for file in _npy_files(path, tensor):
            target = file.path.resolve() if follow_link else file.path.parent.resolve() / file.path.name
            if target in taken or target.is_dir():
                raise UsageError(f"cannot write {target}: it is a folder, or another tensor's file")
            taken.add(target)
            with atomic_path(file.path, follow_link=follow_link) as draft, draft.open("xb") as stream:
                write_array(stream, file.array, file.header)


def _npy_files(path: Path, tensor: Tensor) -> Iterator[npy.NpyFile]:
    yield _npy_file(path, tensor.data, tensor.format)
    if isinstance(tensor.element, BlockFormat) and tensor.scales is not None:
        yield _npy_file(npy.scale_path(path), tensor.scales, tensor.element.scale)


def _npy_file(path: Path, data: Array, format: NumberFormat) -> npy.NpyFile:
    if is_packable(format):
        data = pack_rows(data, format.bits)
    elif format is I4:
        data = decode(data, I4).astype(np.int8)
    return npy.NpyFile(path, npy.header_bytes(data, _DESCRS.get(format)), data)
