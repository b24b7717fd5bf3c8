"""The targets that run a case. The checker is asked, about a small model of the same types."""

from functools import cache

from tosa_mx.checker import check, overridden
from tosa_mx.designs import LANE_COUNT, Conversion
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.ir import Model
from tosa_mx.spec import LEGACY_MX, Target
from tosa_mx.vectors.suite.models import dot_graph_of, graph_of, zeros_of


@cache
def smallest_target(subject: Conversion | DotProduct, constant: bool = False) -> Target:
    target = check(_sample(subject, constant)).minimal_target
    assert target is not None
    if isinstance(subject, Conversion) and subject.deprecated:
        # MLIR asks for its own extension, and the specification for the others.
        extensions = [*(target.extensions or ()), LEGACY_MX]
        return overridden(target, Target(profiles=target.profiles, extensions=extensions))
    return target


@cache
def allows(target: Target, subject: Conversion | DotProduct, constant: bool = False) -> bool:
    return target == Target() or check(_sample(subject, constant), target).ok


def _sample(subject: Conversion | DotProduct, constant: bool) -> Model:
    if isinstance(subject, DotProduct):
        return dot_graph_of(subject, 1, 1, LANE_COUNT).model()
    graph = graph_of(subject, (LANE_COUNT,))
    return graph.model(constants=[zeros_of(type_) for type_ in graph.inputs.values()] if constant else ())
