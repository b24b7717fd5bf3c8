"""Decides which of a folder's other files, such as its tokeniser, go with the converted tensors."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_SIDE_FILES
from tosa_mx.tensor_files import CONFIG, QUANTISATION_FILES, Checkpoint

# transformers and diffusers load these in place of the shards on request, under the new configuration.
_OTHER_WEIGHTS = re.compile(
    r"((diffusion_)?pytorch_|tf_|flax_|rust_)?model([.-].*)?\.(bin|h5|msgpack|ot|safetensors)(\.index.*\.json)?"
)


class SideFiles(NamedTuple):
    """The files that are copied and those that are not, by their paths relative to the folder."""

    copied: list[Path]
    left_out: dict[Path, str]  # with the reason


def list_side_files(
    source: Checkpoint, output: Path, *, replaces_quantisation: bool, drop_config: bool
) -> SideFiles:
    """Decide which of the folder's files are copied. The shards and their index are rewritten instead."""
    folder, files = source.folder, SideFiles([], {})
    assert folder is not None
    rewritten = {source.index, *(array.place.path for array in source.arrays.values())}
    paths = list(islice(_walk(folder, os.path.realpath(output)), MAX_SIDE_FILES + 1))
    if len(paths) > MAX_SIDE_FILES:
        raise UsageError(
            f"{folder} holds more than the limit of {MAX_SIDE_FILES} files and folders; "
            "move the checkpoint to a folder of its own"
        )
    for path in sorted(set(paths) - rewritten):
        name = path.relative_to(folder)
        if path.is_file():
            if name.parent == Path() and _OTHER_WEIGHTS.fullmatch(name.name):
                files.left_out[name] = "it is for another copy of the weights, which was not converted"
            elif drop_config and str(name) in (CONFIG, *QUANTISATION_FILES):
                files.left_out[name] = "--drop-config was given"
            elif replaces_quantisation and str(name) in QUANTISATION_FILES:
                files.left_out[name] = "it declares a quantisation that the tensors no longer have"
            else:
                files.copied.append(name)
        elif not path.is_dir():
            files.left_out[name] = "it is a broken link, a pipe or a device"
        elif not _is_entered(path):
            files.left_out[name] = "it is a hidden folder, or a link to a folder"
    return files


def _walk(folder: Path, output: str) -> Iterator[Path]:
    """Yield everything below the folder, except the output, which may be inside it."""
    folders = [folder]
    while folders:
        for path in folders.pop().iterdir():
            if os.path.realpath(path) != output:
                yield path
                if path.is_dir() and _is_entered(path):
                    folders.append(path)


def _is_entered(folder: Path) -> bool:
    """Return whether the contents of a subfolder are copied.

    Hidden folders, such as `.git` and `.cache`, describe the old files, and a link may lead anywhere.
    """
    return not (folder.name.startswith(".") or folder.is_symlink())
