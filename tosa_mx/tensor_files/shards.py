"""Opens one file of tensors, or a folder of safetensors shards, as one set of arrays."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from tosa_mx.support.diagnostics import clip, quoted, some_of
from tosa_mx.support.errors import Error, UsageError
from tosa_mx.support.limits import MAX_INDEX_BYTES, MAX_SHARDS
from tosa_mx.tensor_files.configuration import Configuration, read_configuration
from tosa_mx.tensor_files.containers import SAFETENSORS, Container, container_of, is_tensor_file
from tosa_mx.tensor_files.containers.raw import read_json
from tosa_mx.tensor_files.stored import Stored, TensorPlace, unreadable

INDEX_NAME = "model.safetensors.index.json"
_INDEXES = "*.safetensors.index*.json"  # transformers puts a variant, such as fp16, before the suffix

_SINGLE_NAME = "model.safetensors"
_SHARDS = "*" + SAFETENSORS.suffix
NUMBERED = re.compile(r"(.*-)([0-9]{5})(-of-([0-9]{5,6})\..*)", re.DOTALL)


@dataclass(frozen=True)
class Checkpoint:
    """The arrays of one file or of all the shards in a folder, with their metadata and configuration."""

    container: Container
    arrays: Mapping[str, Stored]
    metadata: Mapping[str, Any]
    passed_over: Sequence[str] = ()  # as in `Contents`
    folder: Path | None = None  # set if a folder or an index was opened
    index: Path | None = None
    configuration: Configuration = field(default_factory=Configuration)
    # The remaining fields are set only if one shard of several was opened.
    elsewhere: Mapping[str, Stored] = field(default_factory=dict)  # the arrays of the other shards
    whole: Path | None = None  # the index or folder that gives all of them, if none is missing
    has_unseen_arrays: bool = False  # shards are missing, and no index tells what they hold


def holds_tensors(path: Path) -> bool:
    """Return whether the path is a file or folder of tensors, and so not a model."""
    return is_checkpoint(path) or is_tensor_file(path)


def is_checkpoint(path: Path) -> bool:
    """Return whether the path is a folder or an index of shards, and so not a single file of tensors."""
    return path.is_dir() or (path.suffix.lower() == ".json" and ".index" in path.name.lower())


def is_named_like_a_model(path: Path) -> bool:
    """Return whether the file has a name that transformers loads, so that `config.json` describes it."""
    return path.name == _SINGLE_NAME or (
        path.suffix == SAFETENSORS.suffix and bool(NUMBERED.fullmatch(path.name))
    )


@contextmanager
def open_checkpoint(path: Path) -> Iterator[Checkpoint]:
    """Open a file of tensors, a folder of shards, or an index of shards.

    Links are never resolved, because in the Hugging Face cache each one leads away from the other shards.
    """
    with ExitStack() as stack:
        if is_checkpoint(path):
            yield _open_shards(stack, path)
        else:
            container = container_of(path)
            contents = stack.enter_context(container.open(path))
            alone = Checkpoint(container, contents.arrays, contents.metadata, contents.passed_over)
            yield _with_other_shards(stack, path, alone)


def _open_shards(stack: ExitStack, path: Path) -> Checkpoint:
    folder, index = (path, _index_in(path)) if path.is_dir() else (path.parent, path)
    homes = {} if index is None else _read_index(index)
    arrays: dict[str, Stored] = {}
    metadata: dict[str, Any] = {}
    for shard in _shards_in(folder) if index is None else sorted(set(homes.values())):
        contents = stack.enter_context(SAFETENSORS.open(shard))
        metadata |= contents.metadata
        for name, array in contents.arrays.items():
            if (first := arrays.setdefault(name, array)) is not array:
                raise array.place.error(f"is in {first.place.path} too")
    for name, shard in homes.items():
        if name not in arrays:
            raise TensorPlace(shard, name).error(f"is missing, though {index} lists it")
    if index and path.is_dir():
        unlisted = set(_matching(folder, _SHARDS)) - set(homes.values())
        if names := sorted(file.name for file in unlisted):
            warnings.warn(f"passed over {some_of(names)}, which {index} does not list", stacklevel=1)
    return Checkpoint(SAFETENSORS, arrays, metadata, (), folder, index, read_configuration(folder))


def _index_in(folder: Path) -> Path | None:
    indexes = _matching(folder, _INDEXES)
    if folder / INDEX_NAME in indexes:
        indexes = [folder / INDEX_NAME]
    if len(indexes) > 1:
        names = clip(", ".join(index.name for index in indexes), 200)
        raise UsageError(f"{folder} holds several checkpoints; give one of {names}")
    single = folder / _SINGLE_NAME
    if indexes and single.exists() and single not in _read_index(indexes[0]).values():
        raise UsageError(f"{folder} holds two checkpoints; give {single.name} or {indexes[0].name}")
    return indexes[0] if indexes else None


def _shards_in(folder: Path) -> list[Path]:
    """Return the shards of a folder that has no index, including missing ones that their numbers imply."""
    files = _matching(folder, _SHARDS)
    if not files:
        # A model's folder in the Hugging Face cache has snapshots, and a diffusers pipeline has parts.
        below = _matching(folder, f"snapshots/*/{_SHARDS}") or _matching(folder, f"*/{_SHARDS}")
        advice = f"one that has some, such as {below[0].parent}" if below else "the name of a file"
        raise UsageError(f"{folder} is a folder with no .safetensors files; give {advice}")
    shards: set[Path] = set()
    for file in files:
        if file not in shards:
            shards |= {file, *_numbered_like(file)}
    return sorted(shards)


def _matching(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))


def _numbered_like(path: Path) -> list[Path]:
    """Return all the shards that a name like `model-00001-of-00003.safetensors` implies.

    Some writers count from 0. Any other kind of name gives an empty list.
    """
    if not (match := NUMBERED.fullmatch(path.name)):
        return []
    _require_few(path, int(match[4]))
    shards = [path.with_name(f"{match[1]}{number:05}{match[3]}") for number in range(int(match[4]) + 1)]
    if not shards[0].exists():
        return shards[1:]
    return shards if shards[-1].exists() else shards[:-1]


def _require_few(path: Path, count: int) -> None:
    if count > MAX_SHARDS:
        raise UsageError(f"{path} claims {count} shards, over the limit of {MAX_SHARDS}")


def _read_index(index: Path) -> dict[str, Path]:
    """Return the path of the shard that holds each array."""
    content = read_json(index, MAX_INDEX_BYTES)
    homes = content.get("weight_map") if isinstance(content, dict) else None
    if not (isinstance(homes, dict) and homes and all(isinstance(file, str) for file in homes.values())):
        raise UsageError(f'{index} is not a checkpoint\'s index: "weight_map" must give each tensor a file')
    files, shards = dict.fromkeys(homes.values()), {}
    _require_few(index, len(files))
    for file in files:
        relative = PureWindowsPath(file)  # which takes both kinds of slash
        if relative.anchor or ".." in relative.parts or not file.isprintable():
            raise UsageError(f"{index} lists {quoted(file)}, which is not a file inside its folder")
        if relative.suffix != SAFETENSORS.suffix:
            raise UsageError(
                f"{index} lists {quoted(file)}; only .safetensors shards are read, never pickles"
            )
        shards[file] = index.parent.joinpath(*relative.parts)
    return {name: shards[file] for name, file in homes.items()}


def _with_other_shards(stack: ExitStack, path: Path, checkpoint: Checkpoint) -> Checkpoint:
    """Add the configuration beside a single file, and the arrays of any shards that belong with it.

    The scales of this file's tensors may be in those other shards.
    """
    index, homes = _index_listing(path) if checkpoint.container is SAFETENSORS else (None, {})
    others = set(homes.values() or _numbered_like(path)) - {path}
    if index or is_named_like_a_model(path):
        checkpoint = replace(checkpoint, configuration=read_configuration(path.parent))
    if not others:
        return checkpoint
    elsewhere = {
        name: unreadable(TensorPlace(shard, name), (), "unknown", "as its shard cannot be read")
        for name, shard in homes.items()
    }
    is_whole = True
    for shard in sorted(others):
        try:
            elsewhere |= stack.enter_context(checkpoint.container.open(shard)).arrays
        except Error:
            is_whole = False
    return replace(
        checkpoint,
        elsewhere={name: array for name, array in elsewhere.items() if name not in checkpoint.arrays},
        whole=(index or path.parent) if is_whole and checkpoint.container is SAFETENSORS else None,
        has_unseen_arrays=not is_whole and index is None,
    )


def _index_listing(shard: Path) -> tuple[Path | None, dict[str, Path]]:
    """Return the index that lists this shard, if there is one, and the shard of each array in it."""
    for index in _matching(shard.parent, _INDEXES):
        with suppress(UsageError):  # it may have nothing to do with this file
            if shard in (homes := _read_index(index)).values():
                return index, homes
    return None, {}
