"""Conformance vectors: making them, and judging and diagnosing what an implementation made of them."""

from tosa_mx.vectors.grading import REPORTS, Review, Verifier, by_conversion, json_report, verify
from tosa_mx.vectors.suite import (
    LAYOUTS,
    Case,
    all_cases,
    choose,
    matching,
    own_cases,
    read_manifest,
    shard,
    write_suite,
)
