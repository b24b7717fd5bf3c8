"""Writes a checkpoint as a folder like the one that it came from."""

import json
import os
import shutil
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tosa_mx.errors import UsageError
from tosa_mx.formats import BlockFormat
from tosa_mx.ir import SCALE_SUFFIX, TensorType
from tosa_mx.numerics import Tensor
from tosa_mx.output import atomic_file, together
from tosa_mx.tensor_files import (
    INDEX_NAME,
    NUMBERED,
    SAFETENSORS,
    Axes,
    Checkpoint,
    Put,
    data_bytes,
    is_checkpoint,
    read_json,
)

CONFIG = "config.json"
_QUANTISATION_KEYS = ("quantization_config", "quantization")  # of transformers, and of MLX
_TEXT_SECTION = "text_config"  # of a multimodal model; transformers looks for those keys there too
_SIDE_FILES = (".json", ".txt", ".model", ".tiktoken", ".jinja", ".py", ".md", "")  # no weights among them


@contextmanager
def folder_writer(
    output: Path,
    source: Checkpoint,
    types: Mapping[str, TensorType],
    axes: Axes,
    homes: Mapping[str, str],
    rewritten: Sequence[bool],
) -> Iterator[Put]:
    """Each tensor goes into the shard that `homes` names. Those of one shard must be put in a row.

    `rewritten` tells, for each tensor that the source had quantised, whether it was converted.
    """
    shards: dict[str, dict[str, TensorType]] = defaultdict(dict)
    for name, type_ in types.items():
        shards[homes[name]][name] = type_
    with _new_checkpoint(output), together():
        with ExitStack() as current:
            writers: dict[str, Put] = {}

            def put(name: str, tensor: Tensor) -> None:
                shard = homes[name]
                if shard not in writers:
                    current.close()
                    its_axes = {each: axes[each] for each in shards[shard] if each in axes}
                    writer = SAFETENSORS.writer(output / shard, shards[shard], source.metadata, its_axes)
                    writers[shard] = current.enter_context(writer)
                writers[shard](name, tensor)

            yield put
        # With no index, a numbered shard implies the others, which may have lost all their tensors.
        if source.index or len(shards) > 1 or any(map(NUMBERED.fullmatch, shards)):
            _write_index(output / (source.index.name if source.index else INDEX_NAME), shards)
        _copy_side_files(source, output, rewritten)


@contextmanager
def _new_checkpoint(folder: Path) -> Iterator[None]:
    """Old shards would mix with the new, and they may be all that the user has."""
    if folder.is_dir():
        if old := next(folder.glob("*.safetensors*"), None):
            raise UsageError(f"cannot write {folder}: it has {old.name} already; choose a new folder")
        yield
        return
    try:
        folder.mkdir()
    except OSError as error:
        raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from None
    try:
        yield
    except BaseException:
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


def _copy_side_files(source: Checkpoint, output: Path, rewritten: Sequence[bool]) -> None:
    """The configuration, the tokeniser and the like. What the output has already stays."""
    assert source.folder is not None
    for path in sorted(source.folder.iterdir()):
        is_side_file = (
            path.suffix in _SIDE_FILES and not path.name.startswith(".") and not is_checkpoint(path)
        )
        if not (is_side_file and path.is_file()):
            continue
        if os.path.lexists(output / path.name):
            warnings.warn(f"{output / path.name} was there already, so {path} is not copied", stacklevel=1)
            continue
        if path.name == CONFIG and any(rewritten) and (config := _without_quantisation(path)) is not None:
            if all(rewritten):
                _write_json(output / path.name, config)
                continue
            warnings.warn(f"{output / path.name} still calls the converted tensors quantised", stacklevel=1)
        with path.open("rb") as original, atomic_file(output / path.name) as copy:
            shutil.copyfileobj(original, copy)


def _without_quantisation(path: Path) -> dict[str, object] | None:
    """None if the configuration does not speak of it."""
    config = read_json(path)
    if not isinstance(config, dict):
        return None
    sections = [each for each in (config, config.get(_TEXT_SECTION)) if isinstance(each, dict)]
    removed = [section.pop(key) for section in sections for key in _QUANTISATION_KEYS if key in section]
    return config if removed else None


def _write_json(path: Path, content: object) -> None:
    with atomic_file(path) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")
