"""What a sign-off rests on, for the JSON report."""

import hashlib
from collections.abc import Sequence

from tosa_mx import __version__
from tosa_mx.designs import Conversion, Design, choices_of
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.diagnosis.casts import Evidence, gathered
from tosa_mx.diagnosis.dot_products import DotEvidence
from tosa_mx.spec import specification_commit
from tosa_mx.vectors.grading.coverage import coverage_of
from tosa_mx.vectors.suite import ManifestEntry


class Review:
    """Names a suite, and gathers what its judged cases cover."""

    def __init__(self, design: Design, seed: int, entries: Sequence[ManifestEntry]) -> None:
        self._design, self._seed, self._entries = design, seed, entries
        # A conversion that is never judged keeps this record, so that its absence shows.
        self._coverage: dict[str, dict[str, object]] = {
            entry.group: {"cases": 0, "elements": 0} for entry in entries if not entry.is_refusal
        }

    def add(self, conversion: Conversion, judged: Sequence[Evidence]) -> None:
        choices = choices_of(self._design, conversion)
        operand, expected, _ = gathered(judged, conversion.lanes)
        self._coverage[conversion.name] = {
            "cases": len(judged),
            "elements": operand.data.size,
            "left_open": sorted(choices.open),
            **coverage_of(conversion, choices, operand, expected),
        }

    def add_dot(self, product: DotProduct, judged: Sequence[DotEvidence]) -> None:
        results = sum(case.actual.data.size for case in judged)
        self._coverage[product.name] = {"cases": len(judged), "elements": results}

    def as_dict(self) -> dict[str, object]:
        lines = sorted(f"{entry.name} {entry.digest}\n" for entry in self._entries)
        return {
            "version": __version__,
            "specification_commit": specification_commit(),
            "seed": self._seed,
            "design": self._design.as_dict(),
            "suite_digest": hashlib.sha256("".join(lines).encode()).hexdigest(),
            "suite_cases": len(self._entries),
            "coverage": self._coverage,
        }
