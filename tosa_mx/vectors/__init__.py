"""Makes conformance vectors, and grades the results that a unit gives for them."""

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
