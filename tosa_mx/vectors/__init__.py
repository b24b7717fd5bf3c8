"""Makes conformance vectors, and grades the results that a unit gives for them.

The code uses these terms, besides those of docs/glossary.md:

- A case's *form* has the names and types of its operands and results. A *port* is one of them, as files
  name it.
- A *probe* is stimulus that is built to measure one thing.
- A *basic* dot product is one of TOSA's 72 products of two MX matrices to f32 or bf16, with no addend, batch
  or fixed length.
- A *shape case* is a dot product whose sums need no rounding, so that it tests only where a unit reads.
- A *step* is the addition of one group's sum to the total.
- A *bin* is one situation that the stimulus should hold. It is covered, not covered, or impossible.
"""

from tosa_mx.vectors.grading import (
    Verifier,
    by_conversion,
    json_report,
    junit_report,
    read_case,
    refusal_grade,
    text_report,
    verify,
)
from tosa_mx.vectors.suite import (
    LAYOUTS,
    Case,
    all_cases,
    choose,
    matching,
    own_cases,
    read_manifest,
    shard,
    without,
    write_suite,
)
