"""Judges a unit's results, from files or from a function, and reports on them."""

from tosa_mx.vectors.grading.function_bench import verify
from tosa_mx.vectors.grading.reports import json_report, junit_report, text_report
from tosa_mx.vectors.grading.result_files import read_case, refusal_grade
from tosa_mx.vectors.grading.verifier import Verifier, by_conversion
