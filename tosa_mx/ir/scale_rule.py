"""The scale rule that a model records, so that its casts run under the rule that its author meant.

In the IR the rule is an attribute of the module. A flatbuffer has no such attributes, and tosa-translate
drops them, so both writers repeat the rule in the location of each operation that chose or chooses scales.
Both readers move it from there back to the module.
"""

import re
from collections.abc import Collection
from dataclasses import replace

from tosa_mx.formats import BlockFormat
from tosa_mx.ir.attributes import Attribute
from tosa_mx.ir.graph import Operation, element_of
from tosa_mx.ir.literals import location_literal
from tosa_mx.ir.model import Model, all_operations, modules
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import UsageError

SCALE_RULE = "tosa_mx.scale_rule"
# This is recorded in place of a rule when an upgrade has removed the deprecated casts that identify an
# ExecuTorch export.
UNSTATED_RULE = "unstated"

_NAME = r"[A-Za-z0-9_.-]+"
_MARK = re.compile(rf"{re.escape(SCALE_RULE)}=({_NAME})")
_DEPRECATED_CAST = "tosa.cast_to_block_scaled"


def recorded_scale_rule(model: Model) -> str | None:
    """Return the rule that the model records, which may be one that this release does not know."""
    records = _records(model)
    remedy = "choose one with --scale-rule"
    if not all(isinstance(each, str) and re.fullmatch(_NAME, each) for each in records):
        raise UsageError(f'{model.source.path}: {SCALE_RULE} must name a rule, such as "floor"; {remedy}')
    rules = sorted(set(map(str, records)))
    if len(rules) > 1:
        listed = clip(", ".join(rules), 200)
        raise UsageError(f"{model.source.path} records several scale rules ({listed}); {remedy}")
    return rules[0] if rules else None


def other_scale_rules(model: Model, rule: str) -> list[str]:
    """Return the names of the recorded rules that `rule` would override."""
    return sorted({each for each in _records(model) if isinstance(each, str)} - {rule, UNSTATED_RULE})


def with_scale_rule(model: Model, rule: str) -> Model:
    """Return a copy of the model that records `rule`, in place of any rule that it recorded before."""
    nested = tuple(with_scale_rule(module, rule) for module in model.modules)
    return replace(model, annotations={**model.annotations, SCALE_RULE: rule}, modules=nested)


def awaits_scale_rule(model: Model) -> bool:
    """Return whether the model records no rule, but seems to be from ExecuTorch, which has its own."""
    if records := _records(model):
        return UNSTATED_RULE in records
    return any(operation.name == _DEPRECATED_CAST for operation in all_operations(model))


def carries_scale_rule(operation: Operation) -> bool:
    """Return whether the operation's location repeats the model's rule in a file."""
    if operation.name not in ("tosa.cast", "tosa.const"):
        return operation.name == _DEPRECATED_CAST
    return any(isinstance(element_of(value), BlockFormat) for value in operation.results)


def marked_location(location: str | None, rule: str) -> str:
    """Return the location as `loc(...)`, with the rule as metadata that MLIR keeps."""
    place = "unknown" if location is None else location_literal(location).removeprefix("loc(")[:-1]
    return f'loc(fused<"{SCALE_RULE}={rule}">[{place}])'


def take_marks(text: str, rules: set[str]) -> str:
    """Add the rules that a location's text names to `rules`, and return the text without them.

    A mark may stand anywhere, because tosa-translate quotes a whole location inside a new one.
    """
    rules.update(_MARK.findall(text))
    return _MARK.sub("", text)


def with_marked_rules(model: Model, rules: Collection[str]) -> Model:
    """Return a model that was just read, with the rules from its locations added to its attribute."""
    own = _own_records(model)
    if not (new := [rule for rule in sorted(rules) if rule not in own]):
        return model
    record = (*own, *new) if own or len(new) > 1 else new[0]
    return replace(model, annotations={**model.annotations, SCALE_RULE: record})


def _records(model: Model) -> list[Attribute]:
    return [record for module in modules(model) for record in _own_records(module)]


def _own_records(module: Model) -> tuple[Attribute, ...]:
    record = module.annotations.get(SCALE_RULE, ())
    return record if isinstance(record, tuple) else (record,)
