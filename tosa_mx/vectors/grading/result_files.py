"""Reads a case from its suite, and what an implementation left for it."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tosa_mx.designs import Conversion
from tosa_mx.designs.accumulator import DotOperands
from tosa_mx.diagnosis.casts import Evidence
from tosa_mx.diagnosis.dot_products import DotEvidence
from tosa_mx.numerics import Tensor
from tosa_mx.support.errors import Error, RoundingWarning, UnrepresentableError, UsageError
from tosa_mx.vectors.grading.grade import CaseResult, Grade
from tosa_mx.vectors.suite import LAYOUTS, Layout, ManifestEntry, Role, digest

_REFUSED = "refused"


class _NoResultError(Exception):
    """Why a case cannot be judged, and so fails."""


def read_case(suite: Path, results: Path, layout: Layout, entry: ManifestEntry) -> CaseResult:
    conversion = entry.dot.product.result_cast if entry.dot else entry.conversion
    assert conversion is not None
    operands, expected = _read_vectors(suite / entry.name, layout, conversion, entry)
    try:
        actual = _read_result(results / entry.name, layout, conversion, entry)
    except _NoResultError as error:
        return str(error)
    if entry.dot:
        return DotEvidence(DotOperands(*operands), expected, actual)
    return Evidence(operands[0], expected, actual)


def refusal_grade(folder: Path, entry: ManifestEntry) -> Grade:
    if not os.path.lexists(folder / _REFUSED):
        return Grade(entry, False, False, f"the model must be refused, but there is no {folder / _REFUSED}")
    if outputs := _outputs_in(folder):
        return Grade(entry, False, False, _several_results(folder, [_REFUSED, *outputs]))
    return Grade(entry, True, True)


def _read_vectors(
    folder: Path, layout: Layout, conversion: Conversion, entry: ManifestEntry
) -> tuple[Sequence[Tensor], Tensor]:
    """The operands, and the expected result."""
    try:
        if entry.dot:
            with _reading(folder):
                operands = list(layout.read_dot(folder, entry.dot))
        else:
            operands = [_read(layout, folder, layout.operand_role(entry.constant), conversion, entry)]
        expected = _read(layout, folder, "expected", conversion, entry)
        if digest(*operands, expected) != entry.digest:
            raise _NoResultError(f"the data in {folder} does not have the digest in the manifest")
    except _NoResultError as error:
        raise UsageError(f"the suite is damaged: {error}; generate it again") from None
    return operands, expected


def _read_result(folder: Path, preferred: Layout, conversion: Conversion, entry: ManifestEntry) -> Tensor:
    if os.path.lexists(folder / _REFUSED):
        raise _NoResultError(f"the model is valid, but {folder / _REFUSED} says that it was refused")
    outputs = _outputs_in(folder)
    if len(outputs) > 1:
        raise _NoResultError(_several_results(folder, list(outputs)))
    return _read(next(iter(outputs.values()), preferred), folder, "outputs", conversion, entry)


def _outputs_in(folder: Path) -> dict[str, Layout]:
    """The layout of each result, by the name of its file."""
    paths = {layout.path(folder, "outputs"): layout for layout in LAYOUTS.values()}
    return {path.name: layout for path, layout in paths.items() if os.path.lexists(path)}


def _several_results(folder: Path, names: Sequence[str]) -> str:
    return f"{folder} holds more than one result, {' and '.join(names)}; remove what an earlier run left"


def _read(layout: Layout, folder: Path, role: Role, conversion: Conversion, entry: ManifestEntry) -> Tensor:
    path = layout.path(folder, role)
    with _reading(path):
        if not path.is_file():
            raise _NoResultError(f"{path} is {'not a file' if path.exists() else 'missing'}")
        return layout.read(folder, role, conversion, entry.shape)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        # Rounding a result on the way in would make a wrong one exact.
        with warnings.catch_warnings(action="error", category=UserWarning):
            yield
    except (RoundingWarning, UnrepresentableError) as change:
        finding = change.finding if isinstance(change, UnrepresentableError) else change
        raise _NoResultError(f"{finding}; a result must be codes, or exactly their values") from None
    except (Error, UserWarning) as error:
        raise _NoResultError(str(error)) from None
    except OSError as error:
        raise _NoResultError(f"cannot read {error.filename or path}: {error.strerror or error}") from None
