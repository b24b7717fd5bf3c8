"""Measures what a dot-product unit does, and says it in the terms of an accumulator."""

from tosa_mx.diagnosis.dot_products.sample import DotEvidence
from tosa_mx.diagnosis.dot_products.statement import diagnose_dot, examine
