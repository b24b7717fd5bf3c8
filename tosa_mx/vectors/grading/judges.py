"""Judges one case: whether its results are exact, whether they conform, and where they first fail."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tosa_mx.designs import (
    LANE_COUNT,
    Conversion,
    Design,
    accumulators_of,
    choices_of,
    codes_of,
    differences,
    scale_words,
    violations,
)
from tosa_mx.designs.accumulator import EXACT, DotOperands
from tosa_mx.designs.converter import TOSA, deviations
from tosa_mx.diagnosis.casts import Failure, Line, cell_of, first_failure
from tosa_mx.numerics import Array, Tensor, decode, encode, real_values
from tosa_mx.precision import dot_magnitudes
from tosa_mx.support.diagnostics import plural
from tosa_mx.vectors.dot_stimulus import is_shape_case
from tosa_mx.vectors.grading.grade import Grade, Results
from tosa_mx.vectors.suite import DotForm, ManifestEntry

_PRODUCTS_SHOWN = 8


def judge(entry: ManifestEntry, results: Results, design: Design | None) -> Grade:
    """Return the grade of a case. The design is None if the expected result is a reference's."""
    assert entry.form is not None
    if isinstance(entry.form, DotForm):
        return _judge_dot_product(entry, entry.form, results, design)
    return _judge_cast(entry, entry.form.conversion, results, design)


def _judge_cast(entry: ManifestEntry, cast: Conversion, results: Results, design: Design | None) -> Grade:
    evidence = results.of_cast()
    choices = choices_of(design, cast) if design else TOSA  # TOSA's choices leave no result open
    wrong = deviations(choices, cast, *evidence)
    if design and choices == TOSA and not wrong.any():
        return Grade(entry, True, True)
    forbidden = violations(cast, evidence.operand, evidence.actual)
    if not wrong.any():
        return Grade(entry, True, not forbidden.any())
    differing, beyond = (mask.any(axis=1).sum() for mask in (wrong, forbidden))
    reason = f"{differing} of {len(wrong)} {cast.row_noun}s differ, {beyond} beyond the tolerance"
    return Grade(entry, False, not beyond, reason, first_failure(cast, evidence, wrong, forbidden & wrong))


def _judge_dot_product(entry: ManifestEntry, form: DotForm, results: Results, design: Design | None) -> Grade:
    product = form.conversion
    accumulator = accumulators_of(design).of(product) if design else None
    wrong = differences(product.result_cast, results.expected, results.actual).reshape(-1)
    is_open = design is not None and accumulators_of(design).is_open(product)
    if accumulator == EXACT and not wrong.any():
        return Grade(entry, True, True, sum_is_open=is_open)
    forbidden, broken = _dot_violations(form, results)
    conforms = not (forbidden.any() or broken)
    inaccurate = np.zeros_like(wrong)
    if is_open and wrong.any() and is_shape_case(entry.name.removeprefix(f"{entry.group}-")):
        inaccurate = _beyond_rounding(form, results)
    if not wrong.any() or (is_open and conforms and not inaccurate.any()):
        return Grade(entry, True, conforms, sum_is_open=is_open)
    reason = f"{wrong.sum()} of {len(wrong)} results differ, {forbidden.sum()} beyond the tolerance"
    if broken:
        reason += f"; the errors break the {plural('limit', len(broken))} on {' and '.join(broken)}"
    if inaccurate.any():
        reason += (
            f"; the sum is left open, but {inaccurate.sum()} of these sums of small integers are far off"
        )
    number = int(next(mask for mask in (wrong & forbidden, inaccurate, wrong) if mask.any()).argmax())
    return Grade(entry, False, conforms, reason, _dot_failure(form, results, number, not forbidden[number]))


def _beyond_rounding(form: DotForm, results: Results) -> Array:
    """Return a flat mask of a shape case's results that are further off than rounding explains.

    TOSA's bound allows for products of one sign and errors in one direction, so for a long row in bf16 it
    passes any result. Here the signs are mixed, so a partial sum is about the root sum of squares of the
    terms. Each term may cost a unit in that sum's last place, in the result's type, and those errors add up
    as random ones do.
    """
    a, b = (real_values(factor)[..., : form.length] for factor in results.operands[:2])
    squares = a**2 @ b.swapaxes(1, 2) ** 2 + sum(real_values(each) ** 2 for each in results.operands[2:])
    term_counts = np.count_nonzero(a, axis=2, keepdims=True) + 1
    limits = np.ldexp(np.sqrt(term_counts * squares), -form.conversion.result.fraction_bits)
    errors = abs(real_values(results.actual) - real_values(results.expected))
    return np.asarray(~(errors <= limits)).reshape(-1)


def _dot_violations(form: DotForm, results: Results) -> tuple[Array, list[str]]:
    """Return a flat mask of the results beyond TOSA's bound, and the limits on a test set that are broken."""
    limits, format = form.limits, form.conversion.result
    with np.errstate(all="ignore"):
        factors, addends = results.operands[:2], results.operands[2:]
        a, b = (real_values(factor)[..., : form.length] for factor in factors)
        a_magnitudes, b_magnitudes = (dot_magnitudes(factor)[..., : form.length] for factor in factors)
        exact = a @ b.swapaxes(1, 2) + sum(map(real_values, addends))
        bound = a_magnitudes @ b_magnitudes.swapaxes(1, 2) + sum(map(dot_magnitudes, addends))
        # The pseudocode holds each operand in the result's type. Where that overflows, so may any unit.
        a_overflows, b_overflows = (np.isinf(decode(encode(x, format), format)).any(axis=2) for x in (a, b))
        bound[np.expand_dims(a_overflows, 2) | np.expand_dims(b_overflows, 1)] = np.inf
        errors = limits.errors(decode(results.actual.data, format), exact, bound).reshape(-1)
        if form.test_set is None:
            return limits.violations(errors), []
        met = {"variance": limits.allows_variance(errors), "bias": limits.allows_bias(errors, form.test_set)}
    return limits.violations(errors), [name for name in met if not met[name]]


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


def _dot_failure(form: DotForm, results: Results, number: int, conforms: bool) -> Failure:
    operands = DotOperands(*results.operands)
    addend, expected, actual = (
        None if each is None else cell_of(int(codes_of(each).flat[number]), each.format)
        for each in (operands.c, results.expected, results.actual)
    )
    batch, row, column = map(int, np.unravel_index(number, form.shape))
    rows = _row(operands.a, batch, row), _row(operands.b, 0 if form.broadcasts else batch, column)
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


def _row(operand: Tensor, batch: int, number: int) -> Tensor:
    scales = None if operand.scales is None else operand.scales[batch, number]
    return Tensor(operand.element, operand.data[batch, number], scales)


def _factor(row: Tensor, position: int) -> str:
    element = cell_of(int(row.data[position]), row.format)
    scale = "" if row.scales is None else f" * {scale_words(int(row.scales[position // LANE_COUNT]))}"
    return f"{element.hex} ({element.value}{scale})"
