"""The one warning that a model gets for all of its deprecated operators."""

from collections import Counter

from tosa_mx.checker.codes import Code
from tosa_mx.ir import Model, all_operations
from tosa_mx.spec import Operator, find_operator
from tosa_mx.support.errors import Problem


def deprecated_uses(model: Model) -> dict[str, int]:
    """Count the uses of each deprecated operator in a model."""
    counts = Counter(operation.name for operation in all_operations(model))
    return {
        name: count for name, count in counts.items() if (known := find_operator(name)) and known.successor
    }


def deprecation(first: Operator, model: Model) -> Problem:
    uses = deprecated_uses(model)
    listed = ", ".join(f"{count:,} {name}" for name, count in uses.items())
    return Problem(
        Code.DEPRECATED,
        "this operator is deprecated, and the latest draft of the specification has removed it; "
        f"use {first.successor} on !tosa.block_scaled tensors",
        "tosa-mx convert --upgrade rewrites the model",
        notes=(f"the same goes for all of these: {listed}",) if sum(uses.values()) > 1 else (),
        severity="warning",
    )
