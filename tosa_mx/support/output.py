"""Writes output that appears whole or not at all, and never replaces an input or a read-only file."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.signals import uninterrupted


class _Change(NamedTuple):
    path: Path  # as the user gave it
    draft: Path | None  # the new contents under a temporary name, or None to remove the file


# The pending changes of the current `together` block, keyed by the file that each replaces.
_changes: ContextVar[dict[Path, _Change] | None] = ContextVar("changes", default=None)
# The names of the files that have been read, keyed by device and inode.
_inputs: ContextVar[dict[tuple[int, int], str] | None] = ContextVar("inputs", default=None)


@contextmanager
def protecting_inputs(protect: bool = True) -> Iterator[None]:
    """Within the block, refuse to replace any file that was passed to `note_input`, under any name."""
    token = _inputs.set({} if protect else None)
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(name: str | Path, status: os.stat_result) -> None:
    """Record a file as an input, so that no output replaces it. Every reader of users' files calls this."""
    if (inputs := _inputs.get()) is not None and stat.S_ISREG(status.st_mode):
        inputs[status.st_dev, status.st_ino] = str(name)


def require_replaceable(path: Path) -> None:
    """Raise UsageError if `path` is an input or is read-only.

    A rename needs permission only on the folder, so it would otherwise replace a read-only file.
    """
    if not path.is_file():
        return
    status = path.stat()
    if name := (_inputs.get() or {}).get((status.st_dev, status.st_ino)):
        raise UsageError(f"cannot write {path}: it would replace the input {name}; choose another name")
    if not (os.access(path, os.W_OK) and status.st_mode & 0o222):  # os.access is always true for root.
        raise UsageError(f"cannot write {path}: the file is read-only (permission denied)")


@contextmanager
def together() -> Iterator[None]:
    """Apply all of the block's writes and removals when it ends, or none of them if it fails.

    This covers only the changes that are made through this module.
    """
    with _pending() as changes:
        token = _changes.set(changes)
        try:
            yield
        finally:
            _changes.reset(token)


@contextmanager
def _pending() -> Iterator[dict[Path, _Change]]:
    """Yield the changes of the enclosing `together`, or else new ones that are committed on exit."""
    if (changes := _changes.get()) is not None:
        yield changes
        return
    changes = {}
    try:
        yield changes
        with uninterrupted() if len(changes) > 1 else nullcontext():
            _commit(changes)
    except BaseException:
        with uninterrupted():
            for change in changes.values():
                if change.draft is not None:
                    _discard(change.draft)
        raise


@contextmanager
def atomic_path(path: Path, *, follow_link: bool = True) -> Iterator[Path]:
    """Yield a temporary path for a new file or folder, which replaces `path` if the block succeeds."""
    if str(path) == "-":
        raise UsageError("cannot write to '-': output needs a name of its own, not standard output")
    replaces_link = not follow_link and path.is_symlink()
    target = _resolve_parent(path) if replaces_link else Path(os.path.realpath(path))
    draft = _hidden_beside(target, "part")
    with _pending() as changes, _writing(path):
        if target in changes:
            raise UsageError(f"cannot write {path}: another output, {changes[target].path}, is the same file")
        if not replaces_link:
            require_replaceable(path)
        changes[target] = _Change(path, draft)
        try:
            yield draft
            if target.exists() and not replaces_link:
                shutil.copymode(target, draft)
        except Exception:  # An enclosing block may catch this and still commit its other changes.
            _discard(draft)
            del changes[target]
            raise
        # Move it to the end, so that a folder is renamed after the files in it.
        changes[target] = changes.pop(target)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for writing. Any existing file is replaced only if the block succeeds."""
    with _writing(path):
        if _is_stream(path):
            from tempfile import TemporaryFile  # slow to import, and seldom needed

            with path.open("wb") as stream, TemporaryFile() as file:  # writers may seek
                yield file
                file.seek(0)
                shutil.copyfileobj(file, stream)
        elif not path.parent.exists():
            raise UsageError(f"cannot write {path}: the folder {path.parent} does not exist")
        else:
            with atomic_path(path) as draft, draft.open("xb") as file:
                yield file


def remove(path: Path) -> None:
    """Remove a file that the new output makes stale. A link is removed, and its target is kept."""
    with _pending() as changes, _writing(path):
        require_replaceable(path)
        changes.setdefault(_resolve_parent(path), _Change(path, None))


def inside(folder: Path, name: str, *, follow_link: bool = True) -> Path:
    """Join a name taken from a file to `folder`, refusing one that would lead out of it."""
    if name.isprintable() and "\\" not in name:
        path = folder / name
        keeps_link = not follow_link and os.path.islink(path)  # noqa: PTH114
        target = _resolve_parent(path) if keeps_link else Path(os.path.realpath(path))
        if Path(os.path.realpath(folder)) in target.parents:
            return path
    raise UsageError(f"{quoted(name)} is not the name of a file inside {folder}")


def _commit(changes: dict[Path, _Change]) -> None:
    """Apply the changes. Old files are kept under hidden names until the end, so a failure can be undone."""
    moves: list[tuple[Path, Path]] = []
    old_files = []

    def move(source: Path, destination: Path) -> None:
        source.replace(destination)
        moves.append((source, destination))

    try:
        for target, (path, draft) in changes.items():
            with _writing(path):
                if (draft is None or len(changes) > 1) and (target.is_file() or target.is_symlink()):
                    old_files.append(_hidden_beside(target, "old"))
                    move(target, old_files[-1])
                if draft is not None:
                    move(draft, target)
    except UsageError:
        for source, destination in reversed(moves):
            destination.replace(source)
        raise
    for path in old_files:
        path.unlink()


def _resolve_parent(path: Path) -> Path:
    """Return the absolute path, resolving links in its folders but not in its last component."""
    return Path(os.path.realpath(path.parent)) / path.name


def _hidden_beside(target: Path, suffix: str) -> Path:
    return target.parent / f".{target.name[:48]}.{os.urandom(4).hex()}.{suffix}"


def _discard(draft: Path) -> None:
    if os.path.isdir(draft):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        shutil.rmtree(draft, ignore_errors=True)
    elif os.path.lexists(draft):
        draft.unlink()


def _is_stream(path: Path) -> bool:
    """Return whether `path` is a device or a pipe, such as /dev/null, which must never be replaced."""
    return path.exists() and not stat.S_ISREG(path.stat().st_mode)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None
