"""Validation of a model against the specification and a target. It needs no numpy."""

from tosa_mx.checker.operations import check_at_run_time
from tosa_mx.checker.report import Report, check, require_valid

__all__ = ["Report", "check", "check_at_run_time", "require_valid"]
