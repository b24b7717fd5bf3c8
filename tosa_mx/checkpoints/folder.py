"""Writes a checkpoint as a folder like the one that it came from."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tosa_mx.checkpoints.compressed_tensors import stored_tensors, stored_types
from tosa_mx.checkpoints.declaring import Declaration
from tosa_mx.checkpoints.planning import TensorPlan
from tosa_mx.formats import BlockFormat
from tosa_mx.ir import SCALE_SUFFIX, TensorType
from tosa_mx.numerics import Tensor
from tosa_mx.support.errors import UsageError
from tosa_mx.support.output import atomic_file, together
from tosa_mx.tensor_files import (
    CONFIG,
    INDEX_NAME,
    NUMBERED,
    SAFETENSORS,
    Checkpoint,
    Put,
    TensorPlace,
    data_bytes,
)


def shard_of(plan: TensorPlan) -> str:
    """Return the name of the shard that the tensor came from, which is also the one that it goes to."""
    assert plan.entry.place.path is not None
    return plan.entry.place.path.name


@contextmanager
def folder_writer(
    output: Path,
    source: Checkpoint,
    plans: Sequence[TensorPlan],
    declaration: Declaration,
    side_files: Sequence[Path],
) -> Iterator[Put]:
    """Yield a function that writes each planned tensor. The tensors of one shard must be given in a row."""
    homes = {plan.entry.name: shard_of(plan) for plan in plans}
    axes = {plan.entry.name: plan.axis for plan in plans if plan.axis is not None}
    shards = _lay_out(output, plans, declaration.is_compressed)
    with _making_folders(output, side_files), together():
        with ExitStack() as current:
            writers: dict[str, Put] = {}

            def put(name: str, tensor: Tensor) -> None:
                shard = homes[name]
                if shard not in writers:
                    current.close()
                    its_axes = {each: axes[each] for each in shards[shard] if each in axes}
                    writer = SAFETENSORS.writer(output / shard, shards[shard], source.metadata, its_axes)
                    writers[shard] = current.enter_context(writer)
                is_split = declaration.is_compressed and tensor.scales is not None
                for key, array in (stored_tensors(name, tensor) if is_split else {name: tensor}).items():
                    writers[shard](key, array)

            yield put
        # With no index, a numbered shard implies the others, which may have lost all their tensors.
        if source.index or len(shards) > 1 or any(map(NUMBERED.fullmatch, shards)):
            _write_index(output / (source.index.name if source.index else INDEX_NAME), shards)
        assert source.folder is not None
        for name in side_files:
            if name == Path(CONFIG) and declaration.config != source.configuration.content:
                _write_json(output / name, declaration.config)
            else:
                with (source.folder / name).open("rb") as original, atomic_file(output / name) as copy:
                    shutil.copyfileobj(original, copy)


def _lay_out(
    output: Path, plans: Sequence[TensorPlan], is_compressed: bool
) -> dict[str, dict[str, TensorType]]:
    """Return the names and types of what each shard will hold."""
    shards: dict[str, dict[str, TensorType]] = defaultdict(dict)
    names = {plan.entry.name for plan in plans}
    for plan in plans:
        name, is_split = plan.entry.name, is_compressed and isinstance(plan.result.element, BlockFormat)
        types = stored_types(name, plan.result) if is_split else {name: plan.result}
        if taken := [each for each in types if each != name and each in names]:
            raise TensorPlace(output, taken[0]).error(
                "has a name that an MX weight needs; pass --keep for that weight"
            )
        shards[shard_of(plan)] |= types
    return shards


def require_room(folder: Path, side_files: Sequence[Path]) -> None:
    """Refuse to mix old files with the new ones, or to replace them, as they may be all that the user has."""
    in_the_way = [*folder.glob("*.safetensors*"), *(folder / name for name in side_files)]
    if old := next(filter(os.path.lexists, in_the_way), None):
        raise UsageError(
            f"cannot write {folder}: it has {old.relative_to(folder)} already; choose a new folder"
        )


@contextmanager
def _making_folders(output: Path, side_files: Sequence[Path]) -> Iterator[None]:
    """Make the output and the folders inside it, and remove them again if the block fails."""
    made: list[Path] = []
    try:
        for folder in sorted({output, *(output / parent for name in side_files for parent in name.parents)}):
            if not folder.is_dir():
                try:
                    folder.mkdir()
                except OSError as error:
                    raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from None
                made.append(folder)
        yield
    except BaseException:
        for folder in reversed(made):
            with suppress(OSError):
                folder.rmdir()
        raise


def _write_index(path: Path, shards: Mapping[str, Mapping[str, TensorType]]) -> None:
    weight_map = {}
    for shard, types in shards.items():
        for name, type_ in types.items():
            weight_map[name] = shard
            if isinstance(type_.element, BlockFormat):
                weight_map[name + SCALE_SUFFIX] = shard
    total = sum(map(data_bytes, shards.values()))
    _write_json(path, {"metadata": {"total_size": total}, "weight_map": weight_map})


def _write_json(path: Path, content: object) -> None:
    with atomic_file(path) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")
