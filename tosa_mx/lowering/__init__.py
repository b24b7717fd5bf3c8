"""Rewrites a block-scaled model as plain TOSA 1.0 with the same numerics. See `docs/lowering.md`."""

from tosa_mx.lowering.api import lower
from tosa_mx.lowering.model import Lowered, lower_model
