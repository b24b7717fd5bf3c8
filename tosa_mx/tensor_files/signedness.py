"""Finds the inputs that a model reads as unsigned. In TOSA the operators decide that, not the types."""

from collections import defaultdict
from enum import Enum, auto

from tosa_mx.formats import UNSIGNED_OF, NumberFormat
from tosa_mx.ir import Function, Operation


class Signedness(Enum):
    SIGNED = auto()
    UNSIGNED = auto()
    BY_DTYPE = auto()  # An unsigned array of the same width holds the bits. Any other holds signed numbers.


# The operands whose elements reach the result unchanged. Every operand of `concat` does.
_MOVED_OPERANDS = {
    **{f"tosa.{name}": (0,) for name in ("identity", "reshape", "transpose", "slice", "reverse", "tile")},
    "tosa.gather": (0,),
    "tosa.scatter": (0, 2),
    "tosa.pad": (0, 2),
    "tosa.select": (1, 2),
}
# The flags that make operands of `cast` and `rescale` unsigned, by position.
_FLAG_OF_OPERAND = {0: "input_unsigned", 3: "input_unsigned", 4: "output_unsigned"}


def format_to_read(wanted: NumberFormat, found: object, signedness: Signedness) -> NumberFormat:
    """Return the format whose range an array of format `found` must keep to. It is as wide as `wanted`."""
    unsigned = UNSIGNED_OF.get(wanted, wanted)
    if signedness is Signedness.UNSIGNED:
        return wanted if found is wanted else unsigned
    return unsigned if signedness is Signedness.BY_DTYPE and found is unsigned else wanted


def input_signedness(function: Function) -> list[Signedness]:
    """Return how each input is read. It is unsigned if every operator that computes with it says so."""
    assert function.body is not None
    uses: defaultdict[str, set[Signedness]] = defaultdict(set)
    for operation in reversed(list(function.body.walk())):
        of_results = {use for result in operation.results for use in uses.pop(result.name, ())}
        for position, operand in enumerate(operation.operands):
            uses[operand.name] |= _uses_of_operand(operation, position, of_results)
    return [
        uses[argument.name].pop() if len(uses[argument.name]) == 1 else Signedness.SIGNED
        for argument in function.body.arguments
    ]


def _uses_of_operand(operation: Operation, position: int, of_results: set[Signedness]) -> set[Signedness]:
    if operation.name in ("func.return", "tosa.dim"):
        return set()
    if operation.name == "tosa.concat" or position in _MOVED_OPERANDS.get(operation.name, ()):
        return of_results
    if not (position in _FLAG_OF_OPERAND and operation.attributes.get(_FLAG_OF_OPERAND[position])):
        return {Signedness.SIGNED}
    # MLIR prints an unsigned zero point as a signed number, and users copy it from there.
    return {Signedness.UNSIGNED if position == 0 else Signedness.BY_DTYPE}
