"""The scale rule that a model records, so that its casts run under the rule that its author meant."""

from dataclasses import replace

from tosa_mx.diagnostics import clip
from tosa_mx.errors import UsageError
from tosa_mx.ir.model import Model, all_operations, modules

SCALE_RULE = "tosa_mx.scale_rule"  # the attribute of the module


def recorded_scale_rule(model: Model) -> str | None:
    """Return the rule that the model records, which may be one that this release does not know."""
    values = [module.annotations[SCALE_RULE] for module in modules(model) if SCALE_RULE in module.annotations]
    if not all(isinstance(value, str) for value in values):
        raise UsageError(f'{model.source.path}: {SCALE_RULE} must be a string, such as "floor"')
    rules = sorted(set(map(str, values)))
    if len(rules) > 1:
        listed = clip(", ".join(rules), 200)
        raise UsageError(f"{model.source.path} records several scale rules ({listed}), and can run under one")
    return rules[0] if rules else None


def with_scale_rule(model: Model, rule: str) -> Model:
    """Return a copy of the model that records `rule`, in place of any rule that it recorded before."""
    nested = tuple(with_scale_rule(module, rule) for module in model.modules)
    return replace(model, annotations={**model.annotations, SCALE_RULE: rule}, modules=nested)


def casts_as_executorch(model: Model) -> bool:
    """Return whether the model has the deprecated cast, which only ExecuTorch is known to write."""
    return any(operation.name == "tosa.cast_to_block_scaled" for operation in all_operations(model))
