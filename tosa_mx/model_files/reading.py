"""Reads a model, as MLIR text or a flatbuffer, into the IR."""

import json
import mmap
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from io import UnsupportedOperation
from pathlib import Path

from tosa_mx.ir import Model
from tosa_mx.support.diagnostics import Diagnostic, Source, quoted
from tosa_mx.support.errors import ParseError, Problem, Status, UsageError
from tosa_mx.support.output import note_input

# --mlir-print-ir-after-all and similar flags print this before each dump.
_DUMP_HEADER = "// -----// IR Dump "
_CHUNK_SEPARATOR = re.compile(rf"^[ \t]*// -----[ \t\r]*$|^{_DUMP_HEADER}.*", re.MULTILINE)
_OTHER_FILES = {
    b"ML\xefR": ("MLIR bytecode", "print it as text first: tosa-opt FILE -o model.mlir"),
    b"PK\x03\x04": ("a zip archive, such as an .npz", "the model comes first, then its inputs"),
    b"\x93NUMPY": ("a numpy array", "the model comes first, then its inputs"),
    b"version https://git-lfs": ("a Git LFS pointer", "fetch the file itself with `git lfs pull`"),
}


def parse(text: str, path: str = "<string>") -> Model:
    """Read MLIR text, without checking it. Raises `ParseError` if it is malformed.

    Args:
        text: A module, or bare functions, in any generation of TOSA's syntax.
        path: What diagnostics call the text. No file is opened.
    """
    if not isinstance(text, str):
        raise UsageError(f"parse takes MLIR text as a str, not {type(text).__name__}; for a file use load")
    if text.endswith((".mlir", ".tosa")) and not re.search(r"\s", text):
        raise UsageError(f"parse takes MLIR text, and {quoted(text)} looks like a file's name; use load")
    return _read(Source(str(path), text.removeprefix("\ufeff")))


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model, without checking it. Raises `ParseError` if it is unreadable or malformed.

    Args:
        path: MLIR text or a `.tosa` flatbuffer, told apart by content. `-` is standard input.
    """
    return _read(*_open(path))


def load_chunks(path: str | os.PathLike[str]) -> Iterator[Model | ParseError]:
    """Yield a model or an error for each chunk of a file that is split by `// -----` lines."""
    try:
        source, flatbuffer = _open(path)
    except ParseError as error:
        yield error
        return
    for chunk in _chunks(source):
        try:
            yield _read(chunk, flatbuffer)
        except ParseError as error:
            yield error


def _chunks(source: Source) -> Iterator[Source]:
    if source.text is None:
        yield source
        return
    line = 1
    texts = _CHUNK_SEPARATOR.split(source.text)
    for text in texts[1:] if source.text.startswith(_DUMP_HEADER) else texts:
        yield Source(source.path, text, line)
        line += text.count("\n")


def _open(path: str | os.PathLike[str]) -> tuple[Source, bytes]:
    """Read a file, and return its source and, if it is a flatbuffer, its bytes."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"load takes a path, not {type(path).__name__}")
    standard_input = os.fspath(path) == "-"
    source = Source("<stdin>" if standard_input else os.fspath(path))
    try:
        data = _standard_input() if standard_input else _file_bytes(Path(source.path))
    except (OSError, ValueError) as error:
        message = f"cannot read the file: {getattr(error, 'strerror', None) or error}"
        raise ParseError([source.diagnostic(None, "unreadable", message)], Status.USAGE) from None
    head = data[:8]
    if _is_flatbuffer(head, source.path):
        return source, bytes(data)
    for magic, (what, remedy) in _OTHER_FILES.items():
        if data[: len(magic)] == magic:
            message = f"this is {what}, not MLIR text or a .tosa flatbuffer"
            raise Problem("not-a-model", message, remedy).parse_error(source)
    # The rule that tells UTF-8, -16 and -32 apart in JSON fits any text that starts in ASCII.
    encoding = json.detect_encoding(head)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    text = str(data, encoding, errors)
    if not text or text.isspace():  # MLIR takes this for a valid module
        remedy = "did the step that should have written it fail?"
        raise Problem("not-a-model", "the file is empty", remedy).parse_error(source)
    if "\n" not in text:  # lines that end in a lone CR must be counted and split too
        text = text.replace("\r", "\n")
    return Source(source.path, text), b""


def _file_bytes(path: Path) -> bytes | mmap.mmap:
    """Return a file's contents. Text is mapped rather than read, because decoding it makes a copy anyway."""
    note_input(path, path.stat())
    with path.open("rb") as file:
        if not _is_flatbuffer(file.peek()[:8], str(path)):
            with suppress(OSError, ValueError):  # A pipe or an empty file cannot be mapped.
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return file.read()


def _standard_input() -> bytes:
    if sys.stdin is None:
        raise ValueError("standard input is closed")
    with suppress(UnsupportedOperation):  # a stream in memory is no file
        note_input("on standard input", os.fstat(sys.stdin.fileno()))
    return sys.stdin.buffer.read()


def _is_flatbuffer(head: bytes, path: str) -> bool:
    if head[4:8] == b"TOSA":
        return b"//" not in head[:4]
    # Treat a damaged .tosa file as a flatbuffer, because that reader gives the better message. Look for two
    # zero bytes, because UTF-16 text has single ones.
    return path.endswith(".tosa") and b"\0\0" in head


def _read(source: Source, flatbuffer: bytes = b"") -> Model:
    if source.text is None:
        from tosa_mx.flatbuffer import read_flatbuffer

        return read_flatbuffer(flatbuffer, source.path)
    from tosa_mx.text import read_text

    warnings = _dump_warnings(source, source.text)
    try:
        model = read_text(source)
    except ParseError as error:
        explained = ParseError([*warnings, *error.diagnostics], error.status)
        explained.source = error.source  # its comments may expect the error
        raise explained from None
    return replace(model, warnings=(*warnings, *model.warnings)) if warnings else model


def _dump_warnings(source: Source, text: str) -> list[Diagnostic]:
    """Return a warning if the text is a log of several IR dumps.

    Copies of one model can cause many different errors, or none, so the cause is reported separately.
    """
    if (count := text.count(_DUMP_HEADER)) < 2:
        return []
    message = f"this is a log of {count} dumps of the IR, as --mlir-print-ir-after-all prints, not one model"
    remedy = "keep only the dump that you want, or check each with --split-input-file"
    problem = Problem("not-a-model", message, remedy, severity="warning", offset=text.index(_DUMP_HEADER))
    return [problem.diagnostic(source)]
