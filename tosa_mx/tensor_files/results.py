"""Reads the values that an implementation computed. Each is read on demand, once its type is known."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from tosa_mx.formats import F32, I8, BlockFormat
from tosa_mx.ir import SCALE_SUFFIX, TensorType
from tosa_mx.numerics import Array, Tensor, decode, encode, real_values
from tosa_mx.port_marks import MX_TYPES
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import RoundingWarning, UnrepresentableError, UsageError, WrongResultError
from tosa_mx.tensor_files.arm_folder import INTERMEDIATES, ArmFolder, fit_arm_file
from tosa_mx.tensor_files.arm_log import LOG_SUFFIX, ArmLog
from tosa_mx.tensor_files.containers import NPY, container_of, is_tensor_file, npy
from tosa_mx.tensor_files.fitting import Wanted, fit_arrays
from tosa_mx.tensor_files.in_memory import fetch, fit_inputs
from tosa_mx.tensor_files.signedness import Signedness
from tosa_mx.tensor_files.stored import (
    AXIS_PREFIX,
    RECORDS,
    TYPE_PREFIX,
    VERSION_KEY,
    TensorPlace,
    parse_type,
)


class Result(NamedTuple):
    tensor: Tensor
    was_rounded: bool  # whether reading it as the wanted type changed any number


class Results:
    def __init__(
        self,
        source: str,
        names: Collection[str],
        read: Callable[[str, TensorType], Tensor],
        illegible: Sequence[str] = (),
    ) -> None:
        self.illegible = illegible  # values that are there, but cannot be read
        self.names = frozenset(names)
        self._source, self._read, self._unread = source, read, set(names)

    def __str__(self) -> str:
        return self._source

    def read(self, name: str, type_: TensorType, scales: Array | None = None) -> Result:
        """Read one value as a tensor of this type.

        If the results hold a block-scaled tensor only as decoded numbers, `scales` are used to recover its
        codes. A number beyond the range of the type raises `WrongResultError`, because rounding it could make
        it look right.
        """
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                tensor = self._read(name, type_)
            except UnrepresentableError as error:
                raise WrongResultError(f"{error.finding}; a result must be a value of its type") from None
        if isinstance(type_.element, BlockFormat) and tensor.scales is None:
            tensor = self._in_blocks(name, real_values(tensor), type_.element, scales)
        self._unread -= {name} if tensor.scales is None else {name, name + SCALE_SUFFIX}
        for each in caught:
            if each.category is not RoundingWarning:
                warnings.warn(each.message, stacklevel=2)
        return Result(tensor, any(each.category is RoundingWarning for each in caught))

    def _in_blocks(self, name: str, numbers: Array, block: BlockFormat, scales: Array | None) -> Tensor:
        """Return the block-scaled tensor that has these scales and decodes to exactly these numbers."""
        if scales is not None:
            values = numbers / decode(scales, block.scale).repeat(block.size, axis=-1)
            tensor = Tensor(block, encode(np.nan_to_num(values), block.value), scales)
            if np.array_equal(real_values(tensor), numbers, equal_nan=True):
                return tensor
        raise UsageError(
            f"{self} lacks the scales of {quoted(name)}, and those of `run` do not give its numbers; "
            "check --scale-rule, or make that value an output of the model"
        )

    def unread(self) -> set[str]:
        return set(self._unread)


def _wanted(name: str, type_: TensorType) -> Wanted:
    """Describe a result to read. TOSA's integers have no sign, so an i8 may come as uint8, for example."""
    return Wanted((name,), type_, signedness=Signedness.BY_DTYPE)


def holds_results(path: Path) -> bool:
    """Return whether the path is a file, folder or log of results, and so not a model."""
    return path.is_dir() or path.suffix == LOG_SUFFIX or is_tensor_file(path)


def _arrays_of(name: str, type_: TensorType, recorded: TensorType | None) -> tuple[list[str], bool]:
    """Return the names of the arrays that hold a result, and whether their recorded type applies.

    Beside a plain tensor, `x_scale` is just another value, unless the record says that the two are one.
    """
    if type_.element is I8 and recorded and recorded.element in MX_TYPES:
        return [name], False  # A lowered model gives the codes and the scales as separate i8 values.
    is_scaled = any(isinstance(each.element, BlockFormat) for each in (type_, recorded or type_))
    return [name, name + SCALE_SUFFIX] if is_scaled else [name], True


def results_in_memory(given: Mapping[str, object], max_bytes: int) -> Results:
    def read(name: str, type_: TensorType) -> Tensor:
        recorded = None
        if TYPE_PREFIX + name in given:
            recorded = parse_type(TensorPlace(None, name), str(fetch(given, TYPE_PREFIX + name)))
        keys, record_applies = _arrays_of(name, type_, recorded)
        if record_applies:
            keys += [prefix + key for key in keys for prefix in (TYPE_PREFIX, AXIS_PREFIX)]
        own = {key: fetch(given, key) for key in (*keys, VERSION_KEY) if key in given}
        return fit_inputs(own, [_wanted(name, type_)], max_bytes)[0]

    names = [name for name in map(str, given) if not name.startswith(RECORDS)]
    return Results("the dict of results", names, read)


@contextmanager
def open_results(path: Path, model_path: Path, outputs: Sequence[str], max_bytes: int) -> Iterator[Results]:
    """Open a file of tensors, or a folder or log that Arm's model wrote.

    If the model has one output, a `.npy` file of any name is taken to be that output.
    """
    if path.is_dir():
        files = _files_in(path, model_path, outputs)
        yield Results(
            str(path), files, lambda name, type_: fit_arm_file(files[name], _wanted(name, type_), max_bytes)
        )
        return
    if path.suffix == LOG_SUFFIX:
        yield _logged(path, outputs, max_bytes)
        return
    container = container_of(path)
    with container.open(path) as contents:
        arrays = contents.arrays
        if container is NPY and len(outputs) == 1:
            arrays = {outputs[0] + name.removeprefix(path.stem): array for name, array in arrays.items()}

        def read(name: str, type_: TensorType) -> Tensor:
            keys, record_applies = _arrays_of(name, type_, arrays[name].recorded)
            own = {key: arrays[key] for key in keys if key in arrays}
            if not record_applies:
                own[name] = replace(own[name], recorded=None)
            return fit_arrays(own, [_wanted(name, type_)], path, max_bytes)[0]

        yield Results(str(path), arrays, read)


def _logged(path: Path, outputs: Sequence[str], max_bytes: int) -> Results:
    log = ArmLog(path, outputs)

    def read(name: str, type_: TensorType) -> Tensor:
        plain = TensorType(type_.shape, F32) if isinstance(type_.element, BlockFormat) else type_
        return fit_inputs({name: log.numbers(name)}, [Wanted((name,), plain)], max_bytes)[0]

    return Results(str(path), log.entries, read, log.illegible)


def _files_in(folder: Path, model_path: Path, outputs: Sequence[str]) -> dict[str, Path]:
    """Return the file of each value. A file is named after its value, unless `desc.json` lists it."""
    paths = [*sorted(folder.glob("*.npy")), *sorted(folder.glob(f"{INTERMEDIATES}/*.npy"))]
    listed: dict[str, Path] = {}
    for description in (folder / "desc.json", model_path.parent / "desc.json"):
        if description.exists():
            listed = ArmFolder(description, folder).tensor_files(outputs)
            break
    claimed = {each for path in listed.values() for each in (path, npy.scale_path(path))}
    unlisted = {unquote(path.stem): path for path in paths if path not in claimed}
    return {name: path for name, path in listed.items() if path.exists()} | unlisted
