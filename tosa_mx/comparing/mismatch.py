"""One result that is not as it should be, and how its first wrong element is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tosa_mx.comparing.lineage import Step
from tosa_mx.comparing.tracing import Event, Subject
from tosa_mx.formats import BlockFormat
from tosa_mx.ir import Operation
from tosa_mx.numerics import Array, Tensor, code_dtype, decode, real_values
from tosa_mx.precision import Allowance
from tosa_mx.spec import operator_names
from tosa_mx.support.diagnostics import clip, counted, quoted
from tosa_mx.support.table import render_table

Index = tuple[int, ...]

_GROUPS = ("elementwise-unary", "elementwise-binary", "elementwise-ternary", "activation", "comparison")
_ELEMENTWISE = (*operator_names(*_GROUPS, "type-conversion"), "tosa.identity")
_NUMBERS_SHOWN = 4
_SUSPECTS_SHOWN = 8


@dataclass(frozen=True)
class Mismatch:
    """The value that a report explains: the first that fails, or else the first that is not accurate."""

    subject: Subject
    event: Event  # with the tensors that were expected
    position: int  # among the event's values
    name: str
    actual: Sequence[Tensor]  # one for each of the event's values
    complaint: str
    wrong: Array | None  # a mask, unless the shapes differ
    allowance: Allowance | None = None
    steps: Sequence[Step] = ()  # from the last values that were seen, up to the event
    obstacle: str | None = None  # why no case can be made of those steps
    is_failure: bool = True  # False for a value that conforms, but is not accurate

    @property
    def suspects(self) -> list[Step]:
        """Return the operators that may be at fault. A constant counts only if it is the wrong value."""
        return [step for step in self.steps if not step.is_constant or step is self.steps[-1]]

    def lines(self) -> Iterator[str]:
        """Yield the lines that name the value, the operators that may be at fault, and one wrong element."""
        title = "first failure" if self.is_failure else "first inaccurate value"
        if len(self.suspects) > 1:
            yield f"{title}: {quoted(self.name)} {self.complaint}"
            details = self._range()
        else:
            yield f"{title}: {quoted(self.name)}, from {self.event.operator}, {self.complaint}"
            details = self._source()
        yield from (f"  {line}" for line in (*details, *self._element()))

    def _range(self) -> Iterator[str]:
        suspects = self.suspects
        yield f"any of these {len(suspects):,} operators may be at fault, as no value between them was seen:"
        rows = [(clip(step.name), step.operation.name, self._place(step.operation)) for step in suspects]
        if len(rows) > _SUSPECTS_SHOWN:
            rows[_SUSPECTS_SHOWN // 2 : -_SUSPECTS_SHOWN // 2] = [("...", "", "")]
        yield from (f"  {line}" for line in render_table(rows, "<<<").splitlines())

    def _place(self, operation: Operation) -> str:
        place = self.subject.model.source.diagnostic(operation.offset, "", "")
        line = f"{place.path}:{place.line}" if place.line else None
        return ", from ".join(filter(None, [line, operation.location and clip(operation.location, 200)]))

    def _source(self) -> Iterator[str]:
        if (operation := self.event.operation) is None:
            return
        place = self.subject.model.source.diagnostic(operation.offset, "", "")
        if place.excerpt is not None:
            yield f"{place.path}:{place.line}: {place.excerpt[0].strip()}"
        if operation.location:
            yield f"from {clip(operation.location, 200)}"

    def _element(self) -> Iterator[str]:
        if self.wrong is None:
            return
        index = tuple(map(int, np.unravel_index(self.wrong.argmax(), self.wrong.shape)))
        rows = [*self._operands(index), ("expected", _cell(self.event.tensors[self.position], index))]
        if self.allowance is not None:
            low, high = self.allowance.range_at(index)
            if low < high:
                rows.append(("allowed", f"{low:.12g} to {high:.12g}"))
        rows.append(("actual", _cell(self.actual[self.position], index)))
        count = f"{np.count_nonzero(self.wrong):,} of {counted(self.wrong.size, 'element')}"
        yield f"at {list(index)}, the first of {count}:"
        yield from (f"  {line}" for line in render_table(rows, "<<").splitlines())

    def _operands(self, index: Index) -> Iterator[tuple[str, str]]:
        """Yield the operands' elements that went into one element, or their types if that is hard to tell."""
        operation = self.event.operation
        # With several suspects, the operands would be ours, and not the other run's.
        if operation is None or len(self.suspects) > 1:
            return
        result = self.event.tensors[self.position]
        for side, (value, tensor) in enumerate(zip(operation.operands, self.event.operands, strict=True)):
            label, at = f"%{clip(value.name)}", _source_of(operation, side, tensor, result, index)
            if at is None:
                yield (
                    label,
                    _numbers(real_values(tensor))
                    if tensor.data.size <= 2 * _NUMBERS_SHOWN
                    else str(tensor.type),
                )
            elif None in at:
                line = real_values(tensor)[tuple(slice(None) if each is None else each for each in at)]
                yield label + str(list(at)).replace("None", ":"), _numbers(line)
            else:
                whole = tuple(each or 0 for each in at)
                yield f"{label}{list(at)}", _cell(tensor, whole)
                if isinstance(block := result.element, BlockFormat) and operation.name == "tosa.cast":
                    yield "its block's largest", _cell(tensor, _largest_in_block(tensor, whole, block))


def _source_of(
    operation: Operation, side: int, operand: Tensor, result: Tensor, index: Index
) -> tuple[int | None, ...] | None:
    """Return where in an operand the result's element comes from, with None for a whole axis."""
    rank = len(index)
    at: list[int | None] = list(index)
    if len(operand.shape) != rank:
        return None
    if operation.name.startswith("tosa.reduce_"):
        axis = operation.attributes["axis"]
        assert isinstance(axis, int)
        at[axis] = None
    elif operation.name in ("tosa.matmul", "tosa.matmul_t") and side < 2:
        at[-2:] = [None, at[-1]] if (operation.name, side) == ("tosa.matmul", 1) else [at[side - 2], None]
    elif (
        operation.name not in _ELEMENTWISE
        or any(size not in (1, other) for size, other in zip(operand.shape, result.shape, strict=True))
        or (operation.name == "tosa.table" and side == 1)
    ):
        return None
    return tuple(each and min(each, size - 1) for each, size in zip(at, operand.shape, strict=True))


def _largest_in_block(tensor: Tensor, index: Index, block: BlockFormat) -> Index:
    start = index[-1] - index[-1] % block.size
    numbers = decode(tensor.data[index[:-1]][start : start + block.size], tensor.format)
    return (*index[:-1], start + int(np.abs(numbers).argmax()))


def _numbers(numbers: Array) -> str:
    flat = numbers.reshape(-1)
    count = _NUMBERS_SHOWN if flat.size > 2 * _NUMBERS_SHOWN else flat.size
    shown = ", ".join(map(_spell, flat[:count].tolist()))
    return shown if count == flat.size else f"{shown}, ... ({flat.size:,} in all)"


def _spell(number: float) -> str:
    return f"{number:.9g}" if isinstance(number, float) else str(number)


def _cell(tensor: Tensor, index: Index) -> str:
    """Return one element as a number and as bits."""
    format, element = tensor.format, np.asarray(tensor.data[index])
    number, code = decode(element, format).item(), element.view(code_dtype(format)).item()
    bits = f"0x{code % (1 << format.bits):0{-(-format.bits // 4)}x}"
    if tensor.scales is None or not isinstance(block := tensor.element, BlockFormat):
        return f"{_spell(number)} ({bits})"
    byte = int(tensor.scales[(*index[:-1], index[-1] // block.size)])
    scale = block.scale.value_of(byte)
    power = "nan" if np.isnan(scale) else f"2^{byte - block.scale.bias}"
    return f"{_spell(number * scale)} = {_spell(number)} ({bits}) times {power} (0x{byte:02x})"
