"""Says where a dot-product unit goes wrong, and what it read in place of the right operands.

An error is *beyond rounding* if it is more than 1/64 of the size of the terms: their root sum of squares, or
their sum if that is larger. It is *far beyond rounding* above 1/8. Where most such errors are far beyond,
only those decide the region. Results under extreme scales are not judged.

A *region* is the results that meet up to four conditions: on the row, column or batch of a result, on the
shape of its case, and on the length of its rows. The conditions hold only on the shapes in the suite, so a
limit such as "a length above 1056" comes with the next length that was tried.

The results are then recomputed as each known misread would give them. One is named only if that holds
throughout the region. This also works against a reference, whatever that reference's arithmetic is.
"""

from tosa_mx.diagnosis.addressing.cases import DotEvidence, JoinedCases
from tosa_mx.diagnosis.addressing.locating import locate
from tosa_mx.diagnosis.addressing.location import Location
from tosa_mx.diagnosis.addressing.matrices import Matrices, row_products, unequal, values_in
from tosa_mx.diagnosis.addressing.positions import Positions
