"""The folder of a suite: it appears whole or not at all, and replaces nothing but a suite."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import UsageError
from tosa_mx.support.output import atomic_path, protecting_inputs, require_replaceable
from tosa_mx.support.signals import uninterrupted
from tosa_mx.vectors.suite.manifest import MANIFEST, read_manifest

_STAGING = ".tosa-mx-unfinished"  # the temporary folder inside a folder that is being refilled


@contextmanager
def draft_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, whose contents become those of `folder` if the block succeeds."""
    with _refilled(folder) if os.path.lexists(folder) else atomic_path(folder) as draft:
        draft.mkdir(parents=True)
        yield draft


@contextmanager
def _refilled(folder: Path) -> Iterator[Path]:
    """Replace only the contents, since the folder may be a mount point or someone's working directory."""
    _replaceable_contents(folder)
    staging = folder / _STAGING
    new, old = staging / "new", staging / "old"
    with ExitStack() as cleanup:
        with uninterrupted():
            try:
                staging.mkdir()
            except FileExistsError:
                raise UsageError(
                    f"{folder} is being written by another run; if there is none, remove {staging}"
                ) from None
            cleanup.callback(uninterrupted()(shutil.rmtree), staging, ignore_errors=True)
        old.mkdir()
        yield new
        _exchange(folder, new, old)


@uninterrupted()
def _exchange(folder: Path, new: Path, old: Path) -> None:
    # The manifest is removed first and added last, so that a mix of two suites never has one.
    leaving = sorted(_replaceable_contents(folder), key=lambda path: path.name != MANIFEST)
    coming = sorted(new.iterdir(), key=lambda path: path.name == MANIFEST)
    moves: list[tuple[Path, Path]] = []
    try:
        for path, place in [*((path, old) for path in leaving), *((path, folder) for path in coming)]:
            moves.append((path, place / path.name))
            path.rename(place / path.name)
    except BaseException:
        for source, destination in reversed(moves):
            if not source.exists():
                destination.rename(source)
        raise


def _replaceable_contents(folder: Path) -> list[Path]:
    """Return what the folder holds, and raise an error if any of it is not part of a suite."""
    if not folder.is_dir():
        raise UsageError(f"{folder} exists, and is not a folder")
    paths = [path for path in folder.iterdir() if path.name != _STAGING]
    if not paths:
        return []
    try:
        with protecting_inputs(False):  # it is read in order to be replaced
            manifest = read_manifest(folder)
    except UsageError:
        raise UsageError(
            f"{folder} is not empty, and holds no suite that we can replace; choose another folder"
        ) from None
    written = {entry.name: manifest.layout.file_names(entry.form) for entry in manifest.entries}
    for path in paths:
        if path.name == MANIFEST:
            continue
        foreign = [path]
        if path.name in written and path.is_dir() and not path.is_symlink():
            ours = written[path.name]
            foreign = [file for file in path.iterdir() if not (file.name in ours and file.is_file())]
        if foreign:
            culprit = clip(str(foreign[0].relative_to(folder)), 200)
            raise UsageError(
                f"{folder} holds {culprit}, which is not part of a suite; move it, or choose another folder"
            )
    for file in (folder / MANIFEST, *(folder / case / name for case in written for name in written[case])):
        require_replaceable(file)
    return paths
