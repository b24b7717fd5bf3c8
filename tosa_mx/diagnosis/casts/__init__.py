"""Measures what a converter does, and says it in the terms of a design."""

from tosa_mx.diagnosis.casts.examination import diagnose, examine
from tosa_mx.diagnosis.casts.failures import Cell, Failure, Line, cell_of, first_failure
from tosa_mx.diagnosis.casts.symptoms import symptoms
from tosa_mx.diagnosis.evidence import Evidence, gathered
from tosa_mx.diagnosis.fits import Diagnosis
