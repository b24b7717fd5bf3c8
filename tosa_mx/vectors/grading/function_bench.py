"""`tosa_mx.verify`: signs off a Python function, with no files."""

import difflib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tosa_mx.designs import Conversion, Design, conversions
from tosa_mx.designs.accumulator import DotProduct, dot_products
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_DOT_LENGTH
from tosa_mx.vectors.grading.function_results import Implementation, call
from tosa_mx.vectors.grading.grade import Grade, Requirement, Results
from tosa_mx.vectors.grading.reports import json_report, text_report
from tosa_mx.vectors.grading.verifier import Verifier
from tosa_mx.vectors.suite import ManifestEntry, cases_of, entry_of


@dataclass(frozen=True, repr=False)
class Verification:
    """The report of `verify`. It is true if the function passed, and prints as `tosa-mx verify` does."""

    _verifier: Verifier
    _seed: int
    _grades: Sequence[Grade]
    _require: Requirement

    @property
    def passed(self) -> bool:
        return all(grade.passes(self._require) for grade in self._grades)

    @cached_property
    def design(self) -> Design:
        """The design that best fits the function's results, whether they pass or not."""
        return self._verifier.fitted_design()[0]

    def as_dict(self) -> dict[str, Any]:
        """Return what `tosa-mx verify --format json` prints."""
        record = self._verifier.record(self._seed, [grade.entry for grade in self._grades])
        report = json_report(self._grades, self._require, record)
        return dict(json.loads(json.dumps(report)))  # a deep copy, with lists for tuples

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        notes = self._verifier.design_notes([grade.entry for grade in self._grades])
        report = text_report(self._grades, self._require, self._verifier.reference)
        return "\n".join([*(f"note: {note}" for note in notes), report])

    def __repr__(self) -> str:
        return f"<Verification of {str(self).splitlines()[-1]}>"


def verify(
    function: Implementation,
    conversion: str,
    design: Design | str | os.PathLike[str] = "tosa",
    *,
    seed: int = 0,
    require: Requirement = "exact",
    length: int | None = None,
    addend: bool = False,
    batch: bool = False,
    reference: Implementation | None = None,
) -> Verification:
    """Run a conversion's conformance vectors through a function, and judge and diagnose its results.

    Args:
        function: Takes a case's operand, which is an array of rank 0 to 6 or a `BlockScaled`. It returns
            an array, a `BlockScaled`, or a pair (codes, scales). Torch tensors may stand for arrays.
            For a dot product it takes two `BlockScaled`, [1, H, C] and [1, W, C], and returns [1, H, W].
            They are ml_dtypes arrays if the dot product's name has no "mx".
        conversion: Such as "f32-to-mxf4E2M1FN", "f32-to-bf16" or "dot-mxint8-mxint8-to-f32".
        design: What the function is meant to do: a `Design`, a preset such as "ocp", or a TOML file.
        seed: For the random cases.
        require: What passes: "exact" bits, or anything within the "spec"'s tolerance.
        length: The number of elements in every row of a dot product.
        addend: Whether the function takes a third argument, of the result's type and shape, from which
            each total of a dot product starts.
        batch: Whether to add dot products with a batch above 1. Some have one second operand for it all.
        reference: Your own golden model, which is called as `function` is. Its bits are then the expected
            ones, and the design only chooses the stimulus.

    Returns:
        A report that is true if it passed, prints as the command does, and has the fitted `design`.
        A result that cannot be read fails its case. What the function raises is passed on.
    """
    if not callable(function):
        raise UsageError(f"expected a function to verify, not {type(function).__name__}")
    if not (reference is None or callable(reference)):
        raise UsageError(f"reference must be a function, not {type(reference).__name__}")
    if not (_is_whole(seed) and seed >= 0):
        raise UsageError(f"seed must be a whole number, 0 or more, not {clip(repr(seed))}")
    if require not in ("exact", "spec"):
        raise UsageError(f"require must be 'exact' or 'spec', not {clip(repr(require))}")
    named, design, seed = _conversion_named(conversion), Design(design), int(seed)
    named = _with_ports(named, length, addend, batch)
    cases = ((case, case.tensors(seed)) for case in cases_of(named, design))
    vectors = {entry_of(case, *tensors): tensors for case, tensors in cases}

    def results_of(entry: ManifestEntry) -> Results:
        operands, expected = vectors[entry]
        if reference is not None:
            expected = call(reference, entry, operands, "reference")
        return Results(operands, expected, call(function, entry, operands, "function"))

    name = None if reference is None else str(getattr(reference, "__name__", type(reference).__name__))
    verifier = Verifier(design, fits=True, covers=True, reference=name)
    return Verification(verifier, seed, verifier.grades(list(vectors), results_of), require)


def _is_whole(number: object) -> bool:
    return isinstance(number, int | np.integer) and not isinstance(number, bool)


def _with_ports(
    conversion: Conversion | DotProduct, length: int | None, addend: bool, batch: bool
) -> Conversion | DotProduct:
    """Check the arguments that describe a dot-product unit, and return the conversion with them applied."""
    if not (length is None or (_is_whole(length) and 1 <= length <= MAX_DOT_LENGTH)):
        raise UsageError(
            f"length must be a whole number from 1 to {MAX_DOT_LENGTH}, not {clip(repr(length))}"
        )
    for name, flag in (("addend", addend), ("batch", batch)):
        if not isinstance(flag, bool | np.bool_):
            raise UsageError(f"{name} must be True or False, not {clip(repr(flag))}")
    if isinstance(conversion, DotProduct):
        return conversion.with_ports(length and int(length), bool(addend), bool(batch))
    if length or addend or batch:
        raise UsageError(f"length, addend and batch are for dot products, and {conversion.name} is a cast")
    return conversion


def _conversion_named(name: object) -> Conversion | DotProduct:
    known = {name.lower(): each for name, each in (conversions() | dot_products()).items()}
    if not isinstance(name, str):
        raise UsageError(f"the conversion is a name such as 'f32-to-mxf4E2M1FN', not {clip(repr(name))}")
    if name.lower() not in known:
        close = difflib.get_close_matches(name.lower()[:100], known, cutoff=0)
        nearest = [known[each].name for each in close]
        raise UsageError(f"there is no conversion {quoted(name)}; the nearest are {', '.join(nearest)}")
    return known[name.lower()]
