"""Writes a model to a file, as text or as a flatbuffer.

A malformed model is refused. There is only a warning for a size of -1, a level that is exceeded, or `f64`
written to text.
"""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from warnings import warn

from tosa_mx.checker import Code, check_tolerating
from tosa_mx.ir import Model
from tosa_mx.support.diagnostics import Diagnostic, counted
from tosa_mx.support.errors import InvalidModelError, UsageError
from tosa_mx.support.output import atomic_file
from tosa_mx.verdicts import advising_on_conversion, with_advice

_SUFFIXES = (".mlir", ".tosa")

# A model with these errors is well formed, and MLIR can read it, so it can be converted. It is merely invalid
# for its own target, or for every target.
_TOLERATED = {
    Code.ELEMENT_TYPE,
    Code.TYPE_COMBINATION,
    Code.INVALID_TARGET,
    Code.MISSING_EXTENSION,
    Code.MISSING_PROFILE,
    Code.SPEC_VERSION,
    Code.LEVEL,
    Code.NOT_CONSTANT,
    Code.INFERRED_DIMENSION,
    Code.REGION_CAPTURE,
    Code.RECURSIVE_CALL,
}


def as_warning(errors: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Return one warning that summarises the errors that the written model has, if there are any."""
    note = f"the model was converted, but tosa-mx check finds {counted(len(errors), 'error')} in it"
    return [replace(first, severity="warning", notes=(*first.notes, note)) for first in errors[:1]]


def save(model: Model, path: str | os.PathLike[str], generic: bool = False) -> None:
    """Write a model, as `tosa-mx convert` does and with the same warnings, such as about omissions.

    Args:
        model: From `load` or `parse`, or from a function that rewrites one.
        path: Ends in `.mlir` for text, or in `.tosa` for a flatbuffer. The file appears whole or not at all.
        generic: Writes text in MLIR's generic form, which compilers built on other releases of LLVM can read.
    """
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"save takes a model and then a path, not {type(path).__name__}")
    errors = tolerated_errors(model)
    model, dropped = inlined(model) if names_flatbuffer(Path(path), generic) else (model, [])
    for omission in (*dropped, *write_model(model, Path(path), generic)):
        warn(omission.message, stacklevel=2)
    for diagnostic in (*model.warnings, *as_warning(errors)):
        warn(str(diagnostic), stacklevel=2)


def names_flatbuffer(output: Path, generic: bool) -> bool:
    """Return whether `output` names a flatbuffer rather than text. Raise UsageError if it names neither."""
    if output.suffix.lower() not in _SUFFIXES and str(output) != "-":
        raise UsageError(f"cannot tell what to write to {output}: end its name in .mlir for text, or .tosa")
    is_flatbuffer = output.suffix.lower() == ".tosa"
    if is_flatbuffer and generic:
        raise UsageError(f"the generic form is text, and {output} names a flatbuffer; end its name in .mlir")
    return is_flatbuffer


def inlined(model: Model) -> tuple[Model, Sequence[Diagnostic]]:
    """Return a checked model with its calls inlined, as a flatbuffer needs, and any warnings."""
    from tosa_mx.rewrites import inline_calls

    with advising_on_conversion(model, _flatbuffer_of):
        return inline_calls(model)


def _flatbuffer_of(model: Model) -> bytes:
    from tosa_mx.flatbuffer import write_flatbuffer
    from tosa_mx.rewrites import inline_calls

    tolerated_errors(model)
    return write_flatbuffer(inline_calls(model)[0])


def write_model(model: Model, output: Path, generic: bool) -> Sequence[Diagnostic]:
    """Write the model, and return a warning for each omission. `-` writes text to standard output."""
    pieces: Iterable[bytes]
    if names_flatbuffer(output, generic):
        from tosa_mx.flatbuffer import omissions, write_flatbuffer

        with advising_on_conversion(model, _flatbuffer_of):
            pieces, omitted = [write_flatbuffer(model)], list(omissions(model))
    else:
        from tosa_mx.text import generic_omissions, write_in_chunks

        pieces = write_in_chunks(model, generic)
        omitted = list(generic_omissions(model)) if generic else []
    with nullcontext(sys.stdout.buffer) if str(output) == "-" else atomic_file(output) as file:
        for piece in pieces:
            rest = memoryview(piece)
            while rest:  # Under PYTHONUNBUFFERED, a write to standard output may be partial.
                rest = rest[file.write(rest) :]
    return omitted


def tolerated_errors(model: Model) -> list[Diagnostic]:
    """Return the model's errors that do not prevent rewriting and writing it. Raise if it has others."""
    report = check_tolerating(model, None, _TOLERATED)
    errors = [each for each in with_advice(report.diagnostics, model) if each.severity == "error"]
    if fatal := [each for each in errors if each.code not in _TOLERATED]:
        raise InvalidModelError(fatal)
    return errors
