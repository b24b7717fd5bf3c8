"""What the C model takes from a design: its scale rule, and a description of each of its dot products."""

import math
from collections.abc import Iterable

import numpy as np

from tosa_mx.c_model.initialisers import braced, header
from tosa_mx.designs import CastKind, Design, accumulators_of, assignment, choices_of, conversions
from tosa_mx.designs.accumulator import DotProduct, unit_fields
from tosa_mx.designs.converter import KEYS, TOSA
from tosa_mx.formats import BF16, F16, F32, MX, NumberFormat
from tosa_mx.numerics import SCALE_RULES
from tosa_mx.support.errors import UnsupportedError

_RESULTS = F32, BF16, F16  # in the order of the enum in tosa_mx.h


def scale_rule_of(design: Design) -> str:
    """Return the design's scale rule. Raise `UnsupportedError` if its block casts make any other choice."""
    refused: dict[str, str] = {}
    rules: dict[str, str] = {}  # a conversion that follows each rule
    for conversion in conversions().values():
        if conversion.kind not in CastKind.ENCODE | CastKind.DECODE:
            continue
        choices = choices_of(design, conversion)
        for key, value in choices.changes_from(TOSA).items():
            is_named_rule = key == "scale_rule" and value in SCALE_RULES
            if KEYS[key].applies_to(conversion) and not is_named_rule:
                refused.setdefault(key, assignment(key, value))
        if conversion.kind is CastKind.ENCODE:
            rules.setdefault(str(choices.scale_rule), conversion.name)
    if refused:
        raise UnsupportedError(
            f"the C model cannot honour {', '.join(refused.values())}, since a named scale_rule is the only "
            "choice that its casts have; leave those keys out of the design, and test the casts with vectors"
        )
    if len(rules) > 1:
        uses = " and ".join(f'"{rule}" for {name}' for rule, name in rules.items())
        raise UnsupportedError(
            f"the C model has one default scale_rule, but the design has {uses}; "
            "state one in the design, and pass the others to each call"
        )
    return next(iter(rules))


def design_tables(design: Design) -> str:
    """Return tosa_mx_design.h, which has a `Unit` for each dot product whose sum the design states."""
    accumulators, constants = accumulators_of(design), _Constants()

    def unit(product: DotProduct, has_addend: bool) -> str:
        if accumulators.is_open(product):
            return "NULL"
        fields = unit_fields(accumulators.of(product), product, has_addend)
        assert fields is not None, "A design has no choices that conflict."
        *others, operations = fields
        assert isinstance(operations, tuple)
        name = constants.named("Operation {}[]", "operations", map(constants.written, operations))
        return "&" + constants.named("Unit {}", "unit", [*map(constants.written, others), name])

    def units(a: NumberFormat, b: NumberFormat) -> str:
        products = (DotProduct(a, b, result) for result in _RESULTS)
        return braced(braced([unit(product, False), unit(product, True)]) for product in products)

    table = [braced(units(a, b) for b in MX) for a in MX]
    definitions = constants.definitions | {
        f"Unit *const UNITS[][{len(MX)}][{len(_RESULTS)}][2]": table,
        "ResultType RESULT_TYPES[]": [
            braced([x.exponent_bits, x.fraction_bits, x.nan_code]) for x in _RESULTS
        ],
    }
    return header("from a design. dot_products.h and tosa_mx_dot_calls.h explain.", definitions)


class _Constants:
    """Collects the constants of a file, and defines equal ones only once."""

    def __init__(self) -> None:
        self.definitions: dict[str, Iterable[object]] = {}
        self._names: dict[tuple[str, ...], str] = {}

    def named(self, declaration: str, stem: str, items: Iterable[str]) -> str:
        """Return the name of a constant that has these items. It fills the braces of the declaration."""
        content = tuple(items)
        if content not in self._names:
            name = self._names[content] = f"{stem}_{len(self._names)}"
            self.definitions[declaration.format(name)] = content
        return self._names[content]

    def written(self, field: object) -> str:
        """Return one of the fields that `unit_fields` gives, as C."""
        if isinstance(field, tuple):
            return braced(map(self.written, field))
        if isinstance(field, bytes):
            return self.named("double {}[]", "values", map(self.written, np.frombuffer(field).tolist()))
        if isinstance(field, float) and not math.isfinite(field):
            return str(field).upper().replace("INF", "INFINITY")
        return repr(int(field) if isinstance(field, bool) else field)
