"""Finds the targets that run a case, by asking the checker about a small model of the same types."""

from functools import cache

from tosa_mx.checker import check, overridden
from tosa_mx.designs import LANE_COUNT, Conversion
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.ir import Model
from tosa_mx.spec import LEGACY_MX, Target
from tosa_mx.vectors.suite.forms import DotForm
from tosa_mx.vectors.suite.models import cast_graph


@cache
def smallest_target(conversion: Conversion | DotProduct, constant: bool = False) -> Target:
    """Return the smallest target that runs the conversion, whose operand may be a constant."""
    target = check(_small_model(conversion, constant)).minimal_target
    assert target is not None
    if isinstance(conversion, Conversion) and conversion.deprecated:
        # For these casts, MLIR requires an extension of its own besides the specification's.
        extensions = [*(target.extensions or ()), LEGACY_MX]
        return overridden(target, Target(profiles=target.profiles, extensions=extensions))
    return target


@cache
def allows(target: Target, conversion: Conversion | DotProduct, constant: bool = False) -> bool:
    return target == Target() or check(_small_model(conversion, constant), target).ok


def _small_model(conversion: Conversion | DotProduct, constant: bool) -> Model:
    if isinstance(conversion, DotProduct):
        return DotForm(conversion, (1, 1, 1), LANE_COUNT).graph.model()
    graph = cast_graph(conversion, (LANE_COUNT,))
    return graph.model(constants=graph.zero_inputs() if constant else ())
