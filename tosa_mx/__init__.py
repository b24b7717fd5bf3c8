"""The reference for microscaling (MX) casts in TOSA. `docs/python.md` describes these names."""

import importlib

# Importing this from typing would take time, and the command cannot catch Ctrl-C until this file has run.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from tosa_mx import memref, nvvm, packing, spirv
    from tosa_mx.api import quantize, run
    from tosa_mx.comparing import compare
    from tosa_mx.designs import Design
    from tosa_mx.lowering import lower
    from tosa_mx.model_files import load, parse, save
    from tosa_mx.numerics import BlockScaled, from_block_scaled, to_block_scaled
    from tosa_mx.spec import Target
    from tosa_mx.support.errors import Error, ParseError, RoundingWarning
    from tosa_mx.vectors import verify
    from tosa_mx.verdicts import check, legalize

__version__ = "0.1.0"

__all__ = [
    "BlockScaled",
    "Design",
    "Error",
    "ParseError",
    "RoundingWarning",
    "Target",
    "check",
    "compare",
    "from_block_scaled",
    "legalize",
    "load",
    "lower",
    "memref",
    "nvvm",
    "packing",
    "parse",
    "quantize",
    "run",
    "save",
    "spirv",
    "to_block_scaled",
    "verify",
]

# These are imported on first use, so that checking a model does not import numpy.
_MODULE_OF = {
    "BlockScaled": "numerics",
    "Error": "support.errors",
    "ParseError": "support.errors",
    "RoundingWarning": "support.errors",
    "Design": "designs",
    "Target": "spec",
    "check": "verdicts",
    "legalize": "verdicts",
    "compare": "comparing",
    "from_block_scaled": "numerics",
    "load": "model_files",
    "lower": "lowering",
    "parse": "model_files",
    "quantize": "api",
    "run": "api",
    "save": "model_files",
    "to_block_scaled": "numerics",
    "verify": "vectors",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if name not in _MODULE_OF:
            return importlib.import_module(f"{__name__}.{name}")
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
