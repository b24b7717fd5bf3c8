"""Shows one failing dot product, with the products that make it up."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tosa_mx.designs import LANE_COUNT, codes_of, scale_words
from tosa_mx.designs.accumulator import DotOperands
from tosa_mx.diagnosis.casts import Failure, Line, cell_of
from tosa_mx.numerics import Array, Tensor, real_values
from tosa_mx.vectors.grading.grade import Results
from tosa_mx.vectors.suite import DotForm

_PRODUCTS_SHOWN = 8


@dataclass(frozen=True)
class _DotFailure(Failure):
    """A failing dot product. Its only line is the result, with any addend as its input."""

    products: tuple[str, ...] = ()
    has_batch: bool = False

    def table(self, brief: bool = False) -> Iterator[str]:
        (line,), (batch, row, column) = self.lines, self.index
        assert line.expected and line.actual
        place = f"row {row} of arg0 times row {column} of arg1"
        place += f", in batch {batch}" if self.has_batch else ""
        yield f"first failing result: number {self.number}, {place}"
        yield f"  expected {line.expected.hex} {line.expected.value}"
        remark = "differs" if line.conforms else "beyond the tolerance"
        yield f"  actual   {line.actual.hex} {line.actual.value}  <- {remark}"
        if line.input:
            yield f"  addend   {line.input.hex} {line.input.value}"
        yield from () if brief else (f"  {text}" for text in self.products)


def dot_failure(form: DotForm, results: Results, number: int, conforms: bool) -> Failure:
    """Return the description of the result that has this flat index."""
    operands = DotOperands(*results.operands)
    addend, expected, actual = (
        None if each is None else cell_of(int(codes_of(each).flat[number]), each.format)
        for each in (operands.c, results.expected, results.actual)
    )
    batch, row, column = map(int, np.unravel_index(number, form.shape))
    rows = operands.a.part(batch, row), operands.b.part(0 if form.broadcasts else batch, column)
    line = Line("", addend, expected, actual, False, conforms)
    return _DotFailure(number, (batch, row, column), (line,), tuple(_products(*rows)), form.shape[0] > 1)


def _products(a: Tensor, b: Tensor) -> Iterator[str]:
    """Describe the nonzero products of two rows, or the largest ones if there are many."""
    with np.errstate(invalid="ignore"):
        products: Array = real_values(a) * real_values(b)
    count = np.count_nonzero(products)
    largest_first = np.argsort(-np.nan_to_num(abs(products), nan=np.inf), kind="stable")
    for position in sorted(largest_first[: min(count, _PRODUCTS_SHOWN)].tolist()):
        block, lane = divmod(position, LANE_COUNT)
        factors = " times ".join(_factor(each, position) for each in (a, b))
        place = f"element {position}" if a.scales is None else f"block {block}, lane {lane}"
        yield f"{place}: {factors} is {products[position]:.9g}"
    if count > _PRODUCTS_SHOWN:
        yield f"and {count - _PRODUCTS_SHOWN} more that are no larger"
    elif not count:
        yield "every product is zero"


def _factor(row: Tensor, position: int) -> str:
    element = cell_of(int(row.data[position]), row.format)
    scale = "" if row.scales is None else f" * {scale_words(int(row.scales[position // LANE_COUNT]))}"
    return f"{element.hex} ({element.value}{scale})"
