"""The kinds of change that legalizing makes, with the words that report them."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum

from tosa_mx.ir import Operation
from tosa_mx.support.diagnostics import Diagnostic, counted


class Change(Enum):
    """Each member holds a description, and the reason that the change can alter a result, or None."""

    ARITH_CONSTANT = "arith.constant became tosa.const", None
    TENSOR_CAST = "tensor.cast became tosa.identity, or was dropped", None
    TENSOR_EMPTY = "tensor.empty became zeros", "MLIR leaves its values open"
    PRINTED = "what printMemref prints became an output", None
    F64 = "f64 became f32", "f32 has fewer digits and less range"
    QUANTIZED = "!quant types became the integers that they store, with no scale or zero point applied", None
    UNSIGNED = "unsigned integers became signed ones that hold the same numbers", None
    WRAPS = "unsigned results keep their low bits, as numpy's do", "one that is out of range wraps around"
    SAME_CAST = "a cast to the same type became tosa.identity", None
    CAST_IN_STEPS = "a cast that TOSA lacks was split into casts that it has", None
    NARROWED = "integers pass through a narrower type, and the run fails if one does not fit", None
    INDICES = "indices were cast to a type that the operator takes", None
    CLAMP = "an integer clamp became tosa.maximum and tosa.minimum", None
    WIDENED = "arithmetic on i1, i8 or i16 is done in i32", None
    BOOLEAN_SUM = "a sum of booleans is true if any is, as in PyTorch", "MLIR's own lowering wraps around"
    BOOLEAN_INVERSE = "bitwise_not of booleans became logical_not", None
    MATMUL = "an integer matmul that TOSA lacks became i8 matmuls of its bytes, summed in i64", None
    BF16_MATMUL = "a matmul to bf16 gives f32, which is then cast", "the sum is rounded twice"
    SCALES = (
        "a reshape or slice of bare scales became a block-scaled operator on placeholder data",
        "the model reads its scales in row-major order, so undo any swizzle that PyTorch gave them",
    )
    CAPTURE = "values that a region took from around it are passed in", None
    SIZE = "a size of -1 became the size that it stands for", None
    POWER = "pow by a constant integer was rewritten to allow a negative base", None

    def describe(self, count: int) -> str:
        what, risk = self.value
        return f"{what} ({counted(count, 'place')})" + (f"; this can move a result: {risk}" if risk else "")


@dataclass
class Log:
    allow_overflow: bool = False  # whether a finite constant may become infinite
    changes: Counter[Change] = field(default_factory=Counter)
    refusals: list[Diagnostic] = field(default_factory=list)
    powers: list[Operation] = field(default_factory=list)  # the original of each `pow` that was rewritten
