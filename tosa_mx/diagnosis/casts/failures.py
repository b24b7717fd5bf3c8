"""Shows the first failing block of a case as a table of codes and values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import LANE_COUNT, CastKind, Conversion, codes_of, scale_words, values_of
from tosa_mx.diagnosis.evidence import Evidence
from tosa_mx.formats import NumberFormat
from tosa_mx.numerics import Array, Tensor

_SCALE_LABEL, _MAXIMUM_SUFFIX = "scale", " (max)"
_BRIEF_LINES = 3


class Cell(NamedTuple):
    """One code in the table of a failing block, in hexadecimal and as a number."""

    hex: str
    value: str  # exact enough to tell the code from its neighbours; text, since JSON has no NaN


@dataclass(frozen=True)
class Line:
    """The table's line for a lane or for the scale. A cell is None where that side has no scale."""

    label: str
    input: Cell | None
    expected: Cell | None
    actual: Cell | None
    exact: bool
    conforms: bool


@dataclass(frozen=True)
class Failure:
    """The first failing block or element of a case, with a line for its scale and for each lane."""

    number: int  # of the block or element, from 0; also the word's in a hex file
    index: tuple[int, ...]  # of its first element in the tensor
    lines: tuple[Line, ...]

    def table(self, brief: bool = False) -> Iterator[str]:
        """Yield a heading and then aligned lines of text, which show a failing block's inputs and results.

        `brief` keeps only the lines of the scale, the block's maximum and the first few wrong lanes.
        """
        wrong = [line for line in self.lines if not line.exact][:_BRIEF_LINES]
        lines = [
            line
            for line in self.lines
            if not brief or line in wrong or line.label.endswith((_SCALE_LABEL, _MAXIMUM_SUFFIX))
        ]
        rows: list[tuple[str, ...]] = [("", "input", "", "expected", "", "actual", "", "")]
        for line in lines:
            cells = [text for cell in (line.input, line.expected, line.actual) for text in cell or ("", "")]
            remark = "<- differs" if line.conforms else "<- beyond the tolerance"
            rows.append((line.label, *cells, "" if line.exact else remark))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        noun = "block" if len(self.lines) > LANE_COUNT else "element"
        yield f"first failing {noun}: number {self.number}, at {list(self.index)}"
        for row in rows:
            yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def first_failure(conversion: Conversion, evidence: Evidence, wrong: Array, forbidden: Array) -> Failure:
    """Return the first failing block or element of a case, with its input, expected and actual codes.

    `wrong` marks the elements that mismatch, and `forbidden` those that are beyond TOSA's tolerance, with a
    row for each block. A scale that is wrong, or forbidden, is shown in that mask by marking all its lanes.
    The first row with a forbidden element is chosen, or else the first with a wrong one.
    """
    number = int((forbidden if forbidden.any() else wrong).any(axis=1).argmax())
    operand, expected, actual = (
        codes_of(tensor).reshape(-1, conversion.lanes)[number].tolist() for tensor in evidence
    )
    given_scale, wanted_scale, actual_scale = (_scale(tensor, number) for tensor in evidence)
    lines = []
    if given_scale or wanted_scale:
        exact = wanted_scale == actual_scale
        conforms = exact or not forbidden[number].all()
        lines.append(
            Line(
                _SCALE_LABEL,
                input=given_scale,
                expected=wanted_scale,
                actual=actual_scale,
                exact=exact,
                conforms=conforms,
            )
        )
    lanes = [f"lane {n}" for n in range(LANE_COUNT)]
    # An NVVM cast packs the results of two operands into one word, with b in the low half and a in the high.
    labels = {CastKind.PLAIN: [""], CastKind.NVVM: ["b", "a"]}.get(conversion.kind, lanes)
    if conversion.kind is CastKind.ENCODE:
        labels[np.abs(values_of(np.array(operand), conversion.source)).argmax()] += _MAXIMUM_SUFFIX
    for lane, label in enumerate(labels):
        given = cell_of(operand[lane], conversion.source, conversion.unsigned)
        wanted, got = (cell_of(codes[lane], conversion.result) for codes in (expected, actual))
        conforms = not forbidden[number, lane]
        exact = conforms and (wanted == got or not wrong[number, lane])
        lines.append(Line(label, input=given, expected=wanted, actual=got, exact=exact, conforms=conforms))
    shape = evidence.operand.shape
    index = tuple(map(int, np.unravel_index(number * conversion.lanes, shape))) if shape else ()
    return Failure(number, index, tuple(lines))


def _scale(tensor: Tensor, block: int) -> Cell | None:
    """Return one block's scale byte in hexadecimal, with its value, or None if the tensor has no scales."""
    if tensor.scales is None:
        return None
    byte = int(tensor.scales.reshape(-1)[block])
    return Cell(f"0x{byte:02x}", scale_words(byte))


@lru_cache(maxsize=4096)  # a wrong suite shows the same few codes a thousand times
def cell_of(code: int, format: NumberFormat, unsigned: bool = False) -> Cell:
    """Return a code in hexadecimal, with its value in `format`, or as an unsigned integer if `unsigned`."""
    value = code if unsigned else format.value_of(code % (1 << format.bits))
    digits = -(-format.bits // 4)
    return Cell(f"0x{code:0{digits}x}", str(value) if isinstance(value, int) else f"{value:.9g}")
