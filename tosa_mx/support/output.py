"""Output that appears whole or not at all, and never in place of a file that must be kept."""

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
    draft: Path | None  # None removes the file


# By the file that each replaces.
_changes: ContextVar[dict[Path, _Change] | None] = ContextVar("changes", default=None)
# The names of the files read, by device and inode.
_inputs: ContextVar[dict[tuple[int, int], str] | None] = ContextVar("inputs", default=None)


@contextmanager
def protecting_inputs(protect: bool = True) -> Iterator[None]:
    """No output of this block may replace a file that it gave to `note_input`, under any name."""
    token = _inputs.set({} if protect else None)
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(name: str | Path, status: os.stat_result) -> None:
    """Every reader of users' files calls this."""
    if (inputs := _inputs.get()) is not None and stat.S_ISREG(status.st_mode):
        inputs[status.st_dev, status.st_ino] = str(name)


def require_replaceable(path: Path) -> None:
    """Renaming needs only the folder's permission, so the file's own is checked here."""
    if not path.is_file():
        return
    status = path.stat()
    if name := (_inputs.get() or {}).get((status.st_dev, status.st_ino)):
        raise UsageError(f"cannot write {path}: it would replace the input {name}; choose another name")
    if not (os.access(path, os.W_OK) and status.st_mode & 0o222):  # root has access to anything
        raise UsageError(f"cannot write {path}: the file is read-only (permission denied)")


@contextmanager
def together() -> Iterator[None]:
    """All that the block writes or removes through this module changes as it ends, or nothing does."""
    with _pending() as changes:
        token = _changes.set(changes)
        try:
            yield
        finally:
            _changes.reset(token)


@contextmanager
def _pending() -> Iterator[dict[Path, _Change]]:
    """The changes of the `together` around this block, or else new ones that are made as it ends."""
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
    """Yield a name to create a file or folder under; it replaces `path` if the block succeeds."""
    if str(path) == "-":
        raise UsageError("cannot write to '-': output needs a name of its own, not standard output")
    replaces_link = not follow_link and path.is_symlink()
    target = _itself(path) if replaces_link else Path(os.path.realpath(path))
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
        except Exception:  # which an outer block may survive
            _discard(draft)
            del changes[target]
            raise
        changes[target] = changes.pop(target)  # a folder is renamed after the files in it


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for writing; what was there stays until the block succeeds."""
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
    """Remove a file that the new output makes stale. Of a link, only the link goes."""
    with _pending() as changes, _writing(path):
        require_replaceable(path)
        changes.setdefault(_itself(path), _Change(path, None))


def inside(folder: Path, name: str, *, follow_link: bool = True) -> Path:
    """Join a name taken from a file to `folder`, refusing one that would lead out of it."""
    if name.isprintable() and "\\" not in name:
        path = folder / name
        target = _itself(path) if not follow_link and os.path.islink(path) else Path(os.path.realpath(path))  # noqa: PTH114
        if Path(os.path.realpath(folder)) in target.parents:
            return path
    raise UsageError(f"{quoted(name)} is not the name of a file inside {folder}")


def _commit(changes: dict[Path, _Change]) -> None:
    """Old files wait under another name until the last rename, so that a failure can bring them back."""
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


def _itself(path: Path) -> Path:
    """The full name of a file, or of a link rather than of what it points to."""
    return Path(os.path.realpath(path.parent)) / path.name


def _hidden_beside(target: Path, suffix: str) -> Path:
    return target.parent / f".{target.name[:48]}.{os.urandom(4).hex()}.{suffix}"


def _discard(draft: Path) -> None:
    if os.path.isdir(draft):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        shutil.rmtree(draft, ignore_errors=True)
    elif os.path.lexists(draft):
        draft.unlink()


def _is_stream(path: Path) -> bool:
    """A device or a pipe, such as /dev/null, must be written to and never replaced."""
    return path.exists() and not stat.S_ISREG(path.stat().st_mode)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None
