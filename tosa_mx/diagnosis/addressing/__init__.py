"""Says where a dot-product unit goes wrong, and what it read in place of the right operands."""

from tosa_mx.diagnosis.addressing.cases import Case, Matrices, Operand, row_products, unequal, values_in
from tosa_mx.diagnosis.addressing.locating import locate
from tosa_mx.diagnosis.addressing.location import Location
from tosa_mx.diagnosis.addressing.positions import Positions
