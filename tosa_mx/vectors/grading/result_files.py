"""Reads a case from its suite, with the results that a unit and any reference left in their folders."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

from tosa_mx.numerics import Tensor
from tosa_mx.support.errors import Error, RoundingWarning, UnrepresentableError, UsageError
from tosa_mx.vectors.grading.grade import Grade, NoResultError, Results
from tosa_mx.vectors.grading.staleness import is_unrelated
from tosa_mx.vectors.suite import LAYOUTS, Form, Layout, ManifestEntry, Role, digest, operand_role

_REFUSED = "refused"


def read_case(
    suite: Path, layout: Layout, results: Path, reference: Path | None, entry: ManifestEntry
) -> Results:
    """Return a case's results. Raise `NoResultError` if one is unusable, and `UsageError` if the suite is."""
    form, folder = entry.form, suite / entry.name
    assert form is not None
    try:
        operands = _read(layout, folder, operand_role(form), form)
        [expected] = _read(layout, folder, "expected", form)
        if digest(*operands, expected) != entry.digest:
            raise NoResultError(f"the data in {folder} does not have the digest in the manifest")
    except NoResultError as error:
        raise UsageError(f"the suite is damaged: {error}; generate it again") from None
    if reference is None:
        return Results(operands, expected, _read_result(results / entry.name, layout, form))
    try:
        golden = _read_result(reference / entry.name, layout, form)
    except NoResultError as error:
        raise NoResultError(f"the reference has no usable result: {error}") from None
    if is_unrelated(entry, expected, golden):
        raise NoResultError(
            f"the results in {reference / entry.name} bear no relation to the case's operands; check that "
            "they were made for this suite by a working bench, or else state in the design how the reference "
            "differs"
        )
    actual = _read_result(results / entry.name, layout, form)
    _refuse_shared_file(results / entry.name, reference / entry.name)
    return Results(operands, golden, actual)


def _refuse_shared_file(folder: Path, reference: Path) -> None:
    """Raise if a link makes the unit's result and the reference's one file, which would always pass."""
    for name in _outputs_in(folder).keys() & _outputs_in(reference).keys():
        if (reference / name).samefile(folder / name):
            raise NoResultError(f"{reference / name} and {folder / name} are one file, by way of a link")


def refusal_grade(results: Path, entry: ManifestEntry) -> Grade:
    """Grade a case whose model must be refused."""
    folder = results / entry.name
    if not os.path.lexists(folder / _REFUSED):
        return Grade(entry, False, False, f"the model must be refused, but there is no {folder / _REFUSED}")
    if outputs := _outputs_in(folder):
        return Grade(entry, False, False, _several_results(folder, [_REFUSED, *outputs]))
    return Grade(entry, True, True)


def _read_result(folder: Path, suite_layout: Layout, form: Form) -> Tensor:
    if os.path.lexists(folder / _REFUSED):
        raise NoResultError(f"the model is valid, but {folder / _REFUSED} says that it was refused")
    outputs = _outputs_in(folder)
    if len(outputs) > 1:
        raise NoResultError(_several_results(folder, list(outputs)))
    layout = next(iter(outputs.values()), suite_layout)
    if not (path := folder / layout.results_file).is_file():
        raise NoResultError(f"{path} is {'not a file' if path.exists() else 'missing'}")
    return _read(layout, folder, "outputs", form)[0]


def _outputs_in(folder: Path) -> dict[str, Layout]:
    """Return the layout of each result in a case's folder, under the name of its file."""
    layouts = {layout.results_file: layout for layout in LAYOUTS.values()}
    return {name: layout for name, layout in layouts.items() if os.path.lexists(folder / name)}


def _several_results(folder: Path, names: Sequence[str]) -> str:
    return f"{folder} holds more than one result, {' and '.join(names)}; remove what an earlier run left"


def _read(layout: Layout, folder: Path, role: Role, form: Form) -> Sequence[Tensor]:
    try:
        # Rounding a result as it is read could make a wrong one exact, so that warning is an error.
        with warnings.catch_warnings(action="error", category=UserWarning):
            return layout.read(folder, role, form)
    except (RoundingWarning, UnrepresentableError) as change:
        finding = change.finding if isinstance(change, UnrepresentableError) else change
        raise NoResultError(f"{finding}; a result must be codes, or exactly their values") from None
    except (Error, UserWarning) as error:
        raise NoResultError(str(error)) from None
    except OSError as error:
        raise NoResultError(f"cannot read {error.filename or folder}: {error.strerror or error}") from None
