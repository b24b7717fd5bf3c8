"""Makes dot-product cases from a user's own matrices."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, Design, block_count, short_name
from tosa_mx.designs.accumulator import DotOperands, DotProduct
from tosa_mx.formats import MX, BlockFormat, FloatFormat, NumberFormat
from tosa_mx.numerics import Tensor, cast, slices
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.tensor_files import ListedTensor
from tosa_mx.vectors.dot_stimulus import DotStimulus
from tosa_mx.vectors.suite.cases import result_of
from tosa_mx.vectors.suite.own_tensors import converted, is_castable

_PART_PRODUCTS = 1 << 22  # the most in a case
_PART_ELEMENTS = 1 << 17  # the most in each of its operands and in its result, unless one row has more
_OPERAND_NAMES = (("arg0", "arg1", "arg2"), ("a", "b", "c"))


class Matrices(NamedTuple):
    """Each row of `a` is multiplied by each row of `b`, and `c` is any addend."""

    a: ListedTensor
    b: ListedTensor
    c: ListedTensor | None = None

    @property
    def result_shape(self) -> tuple[int, int, int]:
        return *_sizes(self.a)[:2], _sizes(self.b)[1]

    @property
    def length(self) -> int:
        return _sizes(self.a)[2]

    def can_feed(self, product: DotProduct) -> bool:
        given = self.a.type.element, self.b.type.element
        return all(x == wanted or is_castable(x) for x, wanted in zip(given, product.elements, strict=True))


def _sizes(listed: ListedTensor) -> tuple[int, int, int]:
    """Return the batch, the number of rows, and their length."""
    *batch, rows, length = listed.type.static_shape or ()
    return math.prod(batch), rows, length


def _is_matrix(listed: ListedTensor) -> bool:
    element = listed.type.element
    is_number = element in MX.values() or isinstance(element, FloatFormat)
    return is_number and len(listed.type.static_shape or ()) >= 2 and bool(listed.type.size)


def _can_multiply(a: ListedTensor, b: ListedTensor) -> bool:
    """Return whether `a` can be multiplied by `b`."""
    (a_batch, _, a_length), (b_batch, _, b_length) = _sizes(a), _sizes(b)
    return a_length == b_length and b_batch in (1, a_batch)


def paired(tensors: Sequence[ListedTensor], has_addend: bool) -> list[Matrices]:
    """Return the products to form.

    Tensors with the names of operands make one product. Otherwise each matrix is multiplied by the next
    one that fits it, or by itself if none does.
    """
    by_name = {listed.name: listed for listed in tensors}
    for a, b, c in _OPERAND_NAMES:
        if a in by_name and b in by_name:
            return [_checked(Matrices(by_name[a], by_name[b], by_name.get(c) if has_addend else None))]
    products: list[Matrices] = []
    waiting: dict[int, list[ListedTensor]] = {}  # the matrices that have no partner yet, by their length
    for listed in filter(_is_matrix, tensors):
        others = waiting.setdefault(_sizes(listed)[2], [])
        if others and _can_multiply(others[-1], listed):
            products.append(Matrices(others.pop(), listed))
        elif others and _can_multiply(listed, others[-1]):
            products.append(Matrices(listed, others.pop()))
        else:
            others.append(listed)
    return products + [Matrices(listed, listed) for others in waiting.values() for listed in others]


def _checked(matrices: Matrices) -> Matrices:
    a, b, c = matrices
    if not (_is_matrix(a) and _is_matrix(b) and _can_multiply(a, b)):
        is_transposed = _is_matrix(a) and _is_matrix(b) and _sizes(a)[2] == _sizes(b)[1] != _sizes(b)[2]
        raise UsageError(
            f"{a.name} and {b.name} must be float or MX matrices of the shapes [H, C] and [W, C], with or "
            f"without a batch, not {clip(str(a.type))} and {clip(str(b.type))}"
            + (f"; save {b.name} transposed" if is_transposed else "")
        )
    if c and not (_is_matrix(c) and is_castable(c.type.element) and _sizes(c) == matrices.result_shape):
        raise UsageError(
            f"the addend {c.name} must be floats of the result's shape, {list(matrices.result_shape)}, "
            f"not {clip(str(c.type))}"
        )
    return matrices


class _Tile(NamedTuple):
    """The results that one case has."""

    batches: slice
    rows: slice
    columns: slice


class MatrixCases:
    """Cuts the user's products into cases. It keeps what the next case is likely to need again."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._factor = lru_cache(maxsize=2)(self._load_factor)
        self._last_total: dict[tuple[Matrices, DotProduct, int, int], Tensor] = {}

    def stimuli(self, matrices: Matrices, product: DotProduct, label: str) -> Iterator[DotStimulus]:
        """Yield a case for each tile of the result, and for each run of the unit's length along the rows."""
        length = _case_length(matrices, product)
        tiles, runs = _tiles(matrices, product, length), math.ceil(matrices.length / length)
        if product.has_scales and runs > 1 and length % LANE_COUNT and LANE_COUNT % length:
            raise UsageError(
                f"rows of {matrices.length} cannot be cut into runs of {length}, which would cross the "
                f"blocks that share a scale; give a --length that divides {LANE_COUNT} or is a multiple of it"
            )
        for number, (tile, run) in enumerate(itertools.product(range(len(tiles)), range(runs)), 1):
            name = f"inputs-{label}"
            purpose = f"the tensors {quoted(clip(matrices.a.name))} and {quoted(clip(matrices.b.name))}"
            if len(tiles) * runs > 1:
                batch, row, column = (part.start for part in tiles[tile])
                name += f"-part{number}"
                purpose += f", from result [{batch}, {row}, {column}] and element {run * length} on"
            make: Callable[..., DotOperands] = partial(self._operands, matrices, tiles, tile, run)
            yield DotStimulus(name, purpose, make)

    def _operands(
        self, matrices: Matrices, tiles: Sequence[_Tile], tile: int, run: int, product: DotProduct, _: object
    ) -> DotOperands:
        """Return a case's operands. Its addend is the total that the earlier runs leave, as in a kernel."""
        if not product.has_addend:
            return self._run(matrices, product, tiles[tile], run)
        total = self._last_total.get((matrices, product, tile, run - 1))
        first = 0 if total is None else run - 1
        total = total or _first_addend(matrices, product, tiles[tile])
        for earlier in range(first, run):
            a, b, _ = self._run(matrices, product, tiles[tile], earlier)
            total = result_of(self._design, product, [a, b, total])
        self._last_total = {(matrices, product, tile, run): total}
        return self._run(matrices, product, tiles[tile], run)._replace(c=total)

    def _run(self, matrices: Matrices, product: DotProduct, tile: _Tile, run: int) -> DotOperands:
        """Return the part of each factor that one tile multiplies in one run along the rows."""
        length = _case_length(matrices, product)
        padded = math.ceil(matrices.length / length) * length
        a, b = (self._factor(*each, padded) for each in zip(matrices[:2], product.elements, strict=True))
        elements = slice(run * length, (run + 1) * length)
        b_batches = tile.batches if b.shape[0] > 1 else slice(1)
        return DotOperands(
            _part(a, tile.batches, tile.rows, elements), _part(b, b_batches, tile.columns, elements)
        )

    def _load_factor(self, listed: ListedTensor, wanted: NumberFormat | BlockFormat, length: int) -> Tensor:
        """Return a matrix of rank 3 in the wanted type, with zeros that fill its rows to whole blocks."""
        whole, (batch, rows, given) = listed.load(), _sizes(listed)
        blocks = block_count(length)
        data = np.pad(whole.data.reshape(batch, rows, -1), [(0, 0), (0, 0), (0, blocks * LANE_COUNT - given)])
        scales = whole.scales
        if scales is not None:
            padding = [(0, 0), (0, 0), (0, blocks - given // LANE_COUNT)]
            scales = np.pad(scales.reshape(batch, rows, -1), padding, constant_values=E8M0.bias)
        return converted(Tensor(whole.element, data, scales), wanted, self._design)


def _case_length(matrices: Matrices, product: DotProduct) -> int:
    """Return the length of the rows in a case, which is the unit's own if it has one."""
    whole = block_count(matrices.length) * LANE_COUNT if product.has_scales else matrices.length
    return product.length or min(whole, _PART_ELEMENTS)


def _tiles(matrices: Matrices, product: DotProduct, length: int) -> list[_Tile]:
    """Cut the result into tiles that are each small enough for one case."""
    batch, height, width = matrices.result_shape
    most_rows, most_results = _PART_ELEMENTS // length, min(_PART_PRODUCTS // length, _PART_ELEMENTS)
    rows = min(height, most_rows, most_results)
    columns = min(width, most_rows, most_results // rows)
    most_batches = min(most_rows // max(rows, columns), most_results // (rows * columns))
    steps = (
        slices(batch, most_batches if product.has_batch else 1),
        slices(height, rows),
        slices(width, columns),
    )
    return list(itertools.starmap(_Tile, itertools.product(*steps)))


def _part(factor: Tensor, batches: slice, rows: slice, elements: slice) -> Tensor:
    blocks = slice(elements.start // LANE_COUNT, block_count(elements.stop))
    scales = None if factor.scales is None else factor.scales[batches, rows, blocks]
    return Tensor(factor.element, factor.data[batches, rows, elements], scales)


def _first_addend(matrices: Matrices, product: DotProduct, tile: _Tile) -> Tensor:
    if matrices.c is None:
        zeros = np.broadcast_to(np.zeros((), product.result.storage), matrices.result_shape)
        return Tensor(product.result, zeros[tile].copy())
    whole = matrices.c.load()
    return cast(replace(whole, data=whole.data.reshape(matrices.result_shape)[tile]), product.result)


def notes_on(matrices: Matrices, product: DotProduct) -> Iterator[tuple[str, str]]:
    """Yield each thing that is done to a tensor before it is used, with the tensor's name."""
    for listed, wanted in zip(matrices, (*product.elements, product.result), strict=True):
        if listed and listed.type.element != wanted:
            yield f"cast to {short_name(wanted)} first", listed.name
    if matrices.length % _case_length(matrices, product):
        yield from (("each row is filled up with zeros", listed.name) for listed in matrices[:2] if listed)
    if matrices.a is matrices.b:
        yield "multiplied by itself, as no other matrix fits it", matrices.a.name
    if product.has_addend and matrices.c is None:
        yield "the totals start from zero, as there is no addend arg2 beside arg0 and arg1", matrices.a.name
