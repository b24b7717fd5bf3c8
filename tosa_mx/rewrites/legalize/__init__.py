"""Turns what frontends emit into valid TOSA. `docs/models.md` lists the changes.

The model has not been checked, so each pass leaves alone whatever it does not understand. A value keeps
its name, and whatever is wrong with it in other ways stays wrong, for the checker to report.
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

# Each may leave work for a later one.
_PASSES = (Dialects, Harness, Elements, Captures, TypeRows, Sizes, Powers)


def legalize_model(model: Model, allow_overflow: bool = False) -> tuple[Model, Log]:
    """Where the log has a refusal, a change would have lost a value, and that part is as it was."""
    log = Log(allow_overflow)
    for rewrite in _PASSES:
        model = rewrite(model.source, log).module(model)
    return model, log
