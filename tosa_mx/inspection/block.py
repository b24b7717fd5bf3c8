"""Explains one block: why it has its scale, and what became of each element."""

import math
from collections.abc import Sequence

import numpy as np

from tosa_mx.formats import F32, MX, BlockFormat, FloatFormat, NumberFormat
from tosa_mx.inspection import losses
from tosa_mx.inspection.listing import Item, some_names, with_blocks
from tosa_mx.inspection.rows import as_floats, block_of
from tosa_mx.numerics import (
    SCALE_RULES,
    Tensor,
    as_rows,
    cast,
    decode,
    encode,
    limit_of,
    real_values,
    scale_bytes,
)
from tosa_mx.support.diagnostics import counted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.table import render_table

Rows = list[list[str]]


def explain_block(items: Sequence[Item], index: int, format: NumberFormat | None, rule: str | None) -> str:
    items = with_blocks(items)
    if len(items) > 1:
        raise UsageError(f"--block needs the NAME of one of these {len(items)} tensors: {some_names(items)}")
    name, tensor = items[0].name, items[0].read()
    if tensor.scales is not None and format is None and rule is None:
        return _explain_stored(name, tensor, index)
    return _explain_cast(
        name, tensor, index, MX[format] if format else block_of(tensor.element), rule or "tosa"
    )


def _explain_stored(name: str, tensor: Tensor, index: int) -> str:
    """Describe a block of an MX tensor as it is stored. Its inputs and its scale rule are unknown."""
    block = _pick(tensor, index)
    facts = [
        ["block", _describe(name, tensor, index)],
        ["format", f"{block.format}, as stored"],
        ["maximum", _number(_maximum(block))],
        ["scale", _describe_scale(block)],
    ]
    return _report(facts, _element_columns(block))


def _explain_cast(name: str, tensor: Tensor, index: int, to: BlockFormat, rule: str) -> str:
    source, format = as_floats(_pick(tensor, index)), to.value
    block = cast(source, to, scale_rule=rule)
    assert block.scales is not None
    maximum, limit = _maximum(source), limit_of(format, rule)
    under = "at or below" if limit.inclusive else "below"
    others = (f"{other} {scale_bytes(maximum, format, other)}" for other in SCALE_RULES if other != rule)
    facts = [
        ["block", _describe(name, tensor, index)],
        ["cast", f"{tensor.format if tensor.scales is None else 'decoded values'} to {format}, rule {rule}"],
        ["maximum", _number(maximum)],
        [
            "threshold",
            f"{_number(limit.value)}; the scale is the smallest that brings the maximum {under} it",
        ],
        ["scale", _describe_scale(block) + _scale_remark(maximum, int(block.scales[0, 0]), to.scale)],
        ["other rules", ", ".join(others)],
    ]
    inputs, results = real_values(source), real_values(block)
    with np.errstate(all="ignore"):
        errors = results - inputs
    notes = np.select(
        [losses.clipped(inputs, results, block.scales[0], to), losses.flushed(inputs, results)],
        ["clipped", "flushed"],
        "",
    )
    columns = {
        "input": [_number(value) for value in inputs[0]],
        **_element_columns(block),
        "error": [
            f"{error:+.3g}" if error and not math.isnan(error) else _number(abs(error)) for error in errors[0]
        ],
        "": notes[0].tolist(),
    }
    return _report(facts, columns)


def _pick(tensor: Tensor, index: int) -> Tensor:
    rows = as_rows(tensor, block_of(tensor.element).size)
    if index >= rows.shape[0]:
        raise UsageError(
            f"there is no block {index}: the tensor has {counted(rows.shape[0], 'block')}, from 0"
        )
    return rows.part(slice(index, index + 1))


def _describe(name: str, tensor: Tensor, index: int) -> str:
    block = block_of(tensor.element)
    *outer, last = map(int, np.unravel_index(index, block.scale_shape(tensor.shape)))
    where = [*map(str, outer), f"{last * block.size}:{(last + 1) * block.size}"]
    return f"{index}, which is {name}[{', '.join(where)}]"


def _maximum(block: Tensor) -> float:
    with np.errstate(invalid="ignore"):
        return float(np.abs(real_values(block)).max())


def _describe_scale(block: Tensor) -> str:
    assert block.scales is not None
    byte, scale = int(block.scales[0, 0]), block_of(block.element).scale
    meaning = "NaN, which makes every value NaN" if byte == scale.nan_code else f"2^{byte - scale.bias}"
    return f"byte {byte} ({byte:#04x}) is {meaning}"


def _scale_remark(maximum: float, byte: int, scale: FloatFormat) -> str:
    if byte == scale.nan_code:
        return ""
    if math.isinf(maximum):
        return ", this rule's choice for a block with an infinity"
    end = {0: ", the smallest there is", scale.largest_code: ", the largest there is"}.get(byte, "")
    return f"{end}; maximum / scale = {_number(maximum / scale.value_of(byte))}"


def _element_columns(block: Tensor) -> dict[str, list[str]]:
    return {
        "code": [f"{code:#04x}" for code in block.data[0]],
        "element": [_number(value) for value in decode(block.data[0], block.format)],
        "value": [_number(value) for value in real_values(block)[0]],
    }


def _report(facts: Rows, columns: dict[str, list[str]]) -> str:
    cells = zip(map(str, range(len(columns["code"]))), *columns.values(), strict=True)
    elements = render_table([["i", *columns], *cells], ">" * (1 + len(columns)))
    return f"{render_table(facts, '<<')}\n\n{elements}"


def _number(value: float) -> str:
    """Format a number with enough digits to tell it from its neighbours in f32, or else in f64."""
    is_single = decode(encode(value, F32), F32) == value
    return f"{value:.9g}" if is_single else str(float(value))
