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
from tosa_mx.vectors.grading.function_results import Implementation, run_case
from tosa_mx.vectors.grading.grade import Grade, Requirement
from tosa_mx.vectors.grading.reports import REPORTS, json_report
from tosa_mx.vectors.grading.review import Review
from tosa_mx.vectors.grading.verifier import Verifier
from tosa_mx.vectors.suite import cases_of, dot_cases_of


@dataclass(frozen=True, repr=False)
class Verification:
    """True if it passed. It prints as `tosa-mx verify` does."""

    _verifier: Verifier
    _review: Review
    _grades: Sequence[Grade]
    _require: Requirement

    @property
    def passed(self) -> bool:
        return all(grade.passes(self._require) for grade in self._grades)

    @cached_property
    def design(self) -> Design:
        """The one that best fits the results, whether they pass or not."""
        return self._verifier.fitted_design()[0]

    def as_dict(self) -> dict[str, Any]:
        """What `tosa-mx verify --format json` prints."""
        report = json_report(self._grades, self._require, self._review)
        return dict(json.loads(json.dumps(report)))  # with lists for tuples, and nothing shared

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return REPORTS["text"](self._grades, self._require)

    def __repr__(self) -> str:
        return f"<Verification of {str(self).splitlines()[-1]}>"


def verify(
    function: Implementation,
    conversion: str,
    design: Design | str | os.PathLike[str] = "tosa",
    *,
    seed: int = 0,
    require: Requirement = "exact",
) -> Verification:
    """Run a conversion's conformance vectors through a function, and judge and diagnose its results.

    Args:
        function: Takes a case's operand, which is an array of rank 0 to 6 or a `BlockScaled`. It returns
            an array, a `BlockScaled`, or a pair (codes, scales). Torch tensors may stand for arrays.
            For a dot product it takes two `BlockScaled`, [1, H, C] and [1, W, C], and returns [1, H, W].
        conversion: Such as "f32-to-mxf4E2M1FN", "f32-to-bf16" or "dot-mxint8-mxint8-to-f32".
        design: What the function is meant to do: a `Design`, a preset such as "ocp", or a TOML file.
        seed: For the random cases.
        require: What passes: "exact" bits, or anything within the "spec"'s tolerance.

    Returns:
        A report that is true if it passed, prints as the command does, and has the fitted `design`.
        A result that cannot be read fails its case. What the function raises is passed on.
    """
    if not callable(function):
        raise UsageError(f"expected a function to verify, not {type(function).__name__}")
    if not (isinstance(seed, int | np.integer) and not isinstance(seed, bool) and seed >= 0):
        raise UsageError(f"seed must be a whole number, 0 or more, not {clip(repr(seed))}")
    if require not in ("exact", "spec"):
        raise UsageError(f"require must be 'exact' or 'spec', not {clip(repr(require))}")
    named, design, seed = _conversion_named(conversion), Design(design), int(seed)
    cases = dot_cases_of(named, design) if isinstance(named, DotProduct) else cases_of(named, design)
    results = dict(run_case(function, case, seed) for case in cases)
    review = Review(design, seed, list(results))
    verifier = Verifier(design, fits=True, review=review)
    return Verification(verifier, review, verifier.grades(results), require)


def _conversion_named(name: object) -> Conversion | DotProduct:
    subjects: list[Conversion | DotProduct] = [*conversions().values(), *dot_products().values()]
    known = {subject.name.lower(): subject for subject in subjects}
    if not isinstance(name, str):
        raise UsageError(f"the conversion is a name such as 'f32-to-mxf4E2M1FN', not {clip(repr(name))}")
    if name.lower() not in known:
        nearest = [
            known[each].name for each in difflib.get_close_matches(name.lower()[:100], known, cutoff=0)
        ]
        raise UsageError(f"there is no conversion {quoted(name)}; the nearest are {', '.join(nearest)}")
    return known[name.lower()]
