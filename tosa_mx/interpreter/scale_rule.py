"""Chooses the scale rule that a model runs under when none is given."""

from tosa_mx.ir import UNSTATED_RULE, Model, recorded_scale_rule
from tosa_mx.numerics import SCALE_RULES
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import UnsupportedError


def scale_rule_of(model: Model) -> str:
    """Return the rule that the model records, or else "tosa". A rule that we do not know is an error."""
    recorded = recorded_scale_rule(model)
    if recorded is None or recorded == UNSTATED_RULE:
        return "tosa"
    if recorded not in SCALE_RULES:
        raise UnsupportedError(
            f"{model.source.path} records the scale rule {quoted(recorded)}, which this release does not "
            f"know; upgrade tosa-mx, or choose one with --scale-rule: {', '.join(SCALE_RULES)}"
        )
    return recorded
