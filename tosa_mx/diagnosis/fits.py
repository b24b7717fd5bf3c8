"""The records of a diagnosis, and the choice among fits. They are the same for casts and for dot products."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

ChoicesT = TypeVar("ChoicesT")
SampleT = TypeVar("SampleT")
_Candidate = TypeVar("_Candidate", contravariant=True)

Bracket = tuple[float, float]  # two numbers between which a measured threshold lies
Names = tuple[tuple[str, ...], ...]  # for each finding, its identifier and those of its alternatives


class Finding(NamedTuple):
    """One way in which the fit differs from the design, with the alternatives that give the same results."""

    keys: tuple[str, ...]
    names: tuple[str, ...]  # the identifiers that the JSON report uses
    descriptions: tuple[str, ...]  # one for each alternative
    is_sure: bool


class AspectReport(NamedTuple):
    """How many results test one behaviour of a unit, and how many of those the fit does not give."""

    name: str
    settled: bool
    results: int
    unexplained: int
    first_unexplained: tuple[tuple[str, int], ...]  # each is a case's name, and the number of a block in it
    bracket: Bracket | None


class Diagnosis(NamedTuple):
    """What the report says about a case that is not exact."""

    text: str
    faults: Names = ()  # the findings, but only if together they explain every result
    remarks: tuple[str, ...] = ()
    findings: Names = ()  # the sure findings, even if some results are unexplained
    aspects: tuple[AspectReport, ...] = ()
    symptoms: tuple[str, ...] = ()
    summary: str | None = None  # the text for the whole conversion, if `text` is about this case alone


@dataclass(frozen=True)
class Fit(Generic[ChoicesT, SampleT]):
    """The choices that best explain a unit's results in one conversion."""

    sample: SampleT  # the results, corrected for any bench mistake
    choices: ChoicesT
    unexplained: int  # the number of rows that these choices do not give
    remarks: tuple[str, ...]  # for the comments of a saved design
    diagnoses: Sequence[Diagnosis | None]  # one for each case, or None if the case is exact
    findings: Sequence[Finding] = ()

    @property
    def guessed_keys(self) -> frozenset[str]:
        """Return the design keys that the fit sets only as a guess, because their finding is not sure."""
        return frozenset(key for finding in self.findings if not finding.is_sure for key in finding.keys)


class Explainable(Protocol[_Candidate]):
    """The fit of one conversion, which tells whether other choices explain its results too."""

    def is_explained_by(self, candidate: _Candidate, /) -> bool:
        """Return whether the candidate explains the conversion's results as well as its own fit does."""


def explaining_most(candidates: Iterable[ChoicesT], fits: Sequence[Explainable[ChoicesT]]) -> ChoicesT:
    """Return the first candidate that explains the most conversions as well as their own fits do.

    The candidates are the choices of converters, or else accumulators.
    """
    return max(
        dict.fromkeys(candidates), key=lambda candidate: sum(fit.is_explained_by(candidate) for fit in fits)
    )
