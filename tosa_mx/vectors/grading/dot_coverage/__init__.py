"""Measures what a dot product's cases exercise, from the operands that were judged."""

from tosa_mx.vectors.grading.dot_coverage.report import dot_coverage_of
