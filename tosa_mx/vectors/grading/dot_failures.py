"""The first failing result of a dot product, with the products behind it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tosa_mx.designs import LANE_COUNT, codes_of, scale_words
from tosa_mx.designs.accumulator import DotOperands
from tosa_mx.diagnosis.casts import Failure, Line, cell_of
from tosa_mx.diagnosis.dot_products import DotEvidence
from tosa_mx.numerics import Array, Tensor, real_values

_PRODUCTS_SHOWN = 8


@dataclass(frozen=True)
class DotFailure(Failure):
    """Its one line is the result."""

    products: tuple[str, ...] = ()

    def table(self, brief: bool = False) -> Iterator[str]:
        (line,), (_, row, column) = self.lines, self.index
        assert line.expected and line.actual
        yield f"first failing result: number {self.number}, row {row} of arg0 times row {column} of arg1"
        yield f"  expected {line.expected.hex} {line.expected.value}"
        remark = "differs" if line.conforms else "beyond the tolerance"
        yield f"  actual   {line.actual.hex} {line.actual.value}  <- {remark}"
        yield from () if brief else (f"  {text}" for text in self.products)


def dot_failure(case: DotEvidence, number: int, conforms: bool) -> DotFailure:
    expected, actual = (
        cell_of(int(codes_of(result).flat[number]), result.format) for result in (case.expected, case.actual)
    )
    row, column = divmod(number, case.operands.b.shape[1])
    line = Line("", None, expected, actual, False, conforms)
    return DotFailure(number, (0, row, column), (line,), tuple(_products(case.operands, row, column)))


def _products(operands: DotOperands, row: int, column: int) -> Iterator[str]:
    """Those of one result that are not zero, or the largest of them."""
    a, b = _row(operands.a, row), _row(operands.b, column)
    with np.errstate(invalid="ignore"):
        products: Array = real_values(a) * real_values(b)
    count = np.count_nonzero(products)
    largest_first = np.argsort(-np.nan_to_num(abs(products), nan=np.inf), kind="stable")
    for position in sorted(largest_first[: min(count, _PRODUCTS_SHOWN)].tolist()):
        block, lane = divmod(position, LANE_COUNT)
        factors = " times ".join(_factor(each, position) for each in (a, b))
        yield f"block {block}, lane {lane}: {factors} is {products[position]:.9g}"
    if count > _PRODUCTS_SHOWN:
        yield f"and {count - _PRODUCTS_SHOWN} more that are no larger"
    elif not count:
        yield "every product is zero"


def _row(operand: Tensor, number: int) -> Tensor:
    assert operand.scales is not None
    return Tensor(operand.element, operand.data[0, number], operand.scales[0, number])


def _factor(row: Tensor, position: int) -> str:
    assert row.scales is not None
    element, scale = cell_of(int(row.data[position]), row.format), int(row.scales[position // LANE_COUNT])
    return f"{element.hex} ({element.value} * {scale_words(scale)})"
