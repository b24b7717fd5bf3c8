"""What the specification's precision requirements allow a result to be."""

from tosa_mx.precision.allowance import Allowance, exactly
from tosa_mx.precision.casts import cast_violations
from tosa_mx.precision.dot_products import DotLimits, dot_limits, dot_magnitudes
from tosa_mx.precision.requirements import CASTS, allowances, is_determined, joined
