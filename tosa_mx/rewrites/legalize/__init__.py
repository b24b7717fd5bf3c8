"""Turns what frontends emit into valid TOSA. `changes` lists the kinds of change.

The model has not been checked, so each pass leaves alone whatever it does not understand. Values keep their
names, and errors that no pass handles are left for the checker to report.

Legalizing a second time changes nothing.
"""

from tosa_mx.ir import Model
from tosa_mx.rewrites.legalize.captures import Captures
from tosa_mx.rewrites.legalize.changes import Log
from tosa_mx.rewrites.legalize.dialects import Dialects
from tosa_mx.rewrites.legalize.elements import Elements
from tosa_mx.rewrites.legalize.harness import Harness
from tosa_mx.rewrites.legalize.powers import Powers
from tosa_mx.rewrites.legalize.rows import TypeRows
from tosa_mx.rewrites.legalize.sizes import Sizes

__all__ = ["legalize_model"]

# The order matters, because a pass may emit operations that a later pass has to legalize.
_PASSES = (Dialects, Harness, Elements, Captures, TypeRows, Sizes, Powers)


def legalize_model(model: Model, allow_overflow: bool = False) -> tuple[Model, Log]:
    """Return the legalized model and a log of the changes.

    If a change would lose a value, the operation is left as it was and the log records a refusal.
    """
    log = Log(allow_overflow)
    for rewrite in _PASSES:
        model = rewrite(model.source, log).module(model)
    return model, log
