"""Says where a dot-product unit goes wrong, and what it read in place of the right operands."""

from tosa_mx.diagnosis.addressing.cases import Case
from tosa_mx.diagnosis.addressing.location import Location, locate
