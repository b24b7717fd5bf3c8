"""Validation of a model against the specification and a target. It needs no numpy."""

from tosa_mx.checker.codes import Code
from tosa_mx.checker.expectations import verify_diagnostics
from tosa_mx.checker.operations import check_at_run_time, faults_alone, inferred
from tosa_mx.checker.report import Report, check, check_tolerating, require_valid
from tosa_mx.checker.rules.shape import FOLDS
from tosa_mx.checker.symbols import is_printer
from tosa_mx.checker.targets import overridden
from tosa_mx.checker.tensor_types import byte_size, type_fault
