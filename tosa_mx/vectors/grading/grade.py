"""The verdict on one case."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tosa_mx.diagnosis.casts import Diagnosis, Evidence, Failure
from tosa_mx.diagnosis.dot_products import DotEvidence
from tosa_mx.vectors.suite import ManifestEntry

Requirement = Literal["exact", "spec"]
CaseResult = Evidence | DotEvidence | str  # a string says why the case has no result


@dataclass(frozen=True)
class Grade:
    """How an implementation did on one case."""

    entry: ManifestEntry
    exact: bool
    conforms: bool
    reason: str | None = None  # why it is not exact
    failure: Failure | None = None
    diagnosis: Diagnosis | None = None
    symptoms: Sequence[str] = ()  # of the whole conversion, where no design reproduces it

    def passes(self, require: Requirement) -> bool:
        return self.exact if require == "exact" else self.conforms
