"""The public `lower`."""

import warnings

from tosa_mx.api import scale_rule_for
from tosa_mx.ir import Model, require_model
from tosa_mx.lowering.model import lower_model


def lower(model: Model, *, scale_rule: str | None = None) -> Model:
    """Return a new model, in which block-scaled tensors and their operators are plain TOSA 1.0.

    The casts give the same bits. A sum is rounded in f32, so its last bits depend on the device.
    A warning names each operator that still needs TOSA 1.1.

    Args:
        model: From `load` or `parse`, or from a function that rewrites one. It is not changed.
        scale_rule: How each cast chooses its scales. The default is the rule that the model records, or
            else "tosa".

    Raises:
        Error: If the model is invalid, or if a size that lowering needs is not known.
    """
    require_model(model)
    lowered = lower_model(model, scale_rule_for(model, scale_rule))
    for diagnostic in lowered.warnings:
        warnings.warn(str(diagnostic), stacklevel=2)
    return lowered.model
