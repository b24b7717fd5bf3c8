"""Makes a series of inputs on which two models that differ are likely to give different results."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from tosa_mx.formats import I8
from tosa_mx.interpreter import Settings
from tosa_mx.interpreter.random_inputs.inputs import Inputs, Sizes
from tosa_mx.interpreter.random_inputs.narrowing import PatternSource
from tosa_mx.interpreter.random_inputs.ordinary import ordinary_search, ordinary_sources
from tosa_mx.interpreter.random_inputs.patterns import PATTERNS, SPECIAL, Pattern
from tosa_mx.interpreter.random_inputs.search import Search, Source
from tosa_mx.interpreter.random_inputs.sizes import groups_of
from tosa_mx.interpreter.random_inputs.trial import Budget, steps_for
from tosa_mx.interpreter.random_inputs.uses import Dimension
from tosa_mx.ir import Constant, Function, Model, Operation, Scalar, all_operations, stored_type
from tosa_mx.numerics import Tensor
from tosa_mx.support import limits
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import Error

_SEARCH_RUNS = 25  # the search for one draw may do the work of this many runs
_STEPS_FOR_REPEATS = 2500  # the runs of all repeated patterns together may cost this much
_SHORT_LOOP = 256  # iterations
_DIMENSIONS_VARIED_ALONE = 8
_CONSTANTS_KEPT = 64
_LARGEST_SPLAT = 4096  # elements


class Draw(NamedTuple):
    """One tensor for each input of a function."""

    description: str  # this completes the sentence "the inputs were ..."
    tensors: list[Tensor]


class _Plan(NamedTuple):
    """Says what to aim for in one draw."""

    pattern: Pattern | None  # None stands for ordinary numbers
    sizes: Sizes  # the sizes that are to differ from the ordinary ones
    repeat: int = 0


def varied_inputs(
    model: Model,
    function: Function,
    seed: int = 0,
    *,
    given: Mapping[int, Tensor] | None = None,
    max_iterations: int = limits.MAX_LOOP_ITERATIONS,
    max_tensor_bytes: int = limits.MAX_TENSOR_BYTES,
) -> Iterator[Draw]:
    """Yield distinct inputs that a checked function accepts, starting with those of `random_inputs`.

    Only the first draw can raise an error. If the model refuses a later one, the inputs at fault are made
    more ordinary, and if that does not help, the draw is left out.
    """
    inputs = Inputs(model, function, given or {})
    settings = Settings(max_iterations=max_iterations, max_tensor_bytes=max_tensor_bytes)
    series = _Series(inputs, seed, settings)
    seen = set()
    for draw in series.draws():
        fingerprint = _fingerprint([draw.tensors[index] for index in inputs.elements])
        if fingerprint not in seen:
            seen.add(fingerprint)
            yield draw


class _Series:
    """Plans the draws for one function, and searches for each in turn."""

    def __init__(self, inputs: Inputs, seed: int, settings: Settings) -> None:
        self._inputs, self._seed, self._settings = inputs, seed, settings
        self._sources = ordinary_sources(inputs, seed)
        self._sizes: Sizes = {}  # the ordinary sizes
        self._constants: Sequence[float] = ()
        self._avoids_nan_casts = True
        self._loop_steps = 0  # the cost of the ordinary trial, which includes the iterations of its loops

    def draws(self) -> Iterator[Draw]:
        yield self._first()
        if self._sources:
            self._constants = _constants(self._inputs.model)
            # The cast of a NaN to an integer is unpredictable, so avoid it if ordinary inputs can.
            self._avoids_nan_casts = self._draw(_Plan(None, {})) is not None
            yield from filter(None, map(self._draw, self._plans()))

    def _first(self) -> Draw:
        """Find the ordinary inputs. Later draws fall back on the sizes and distributions of these."""
        search = ordinary_search(self._inputs, self._sources, self._settings)
        self._sizes = search.sizes
        self._sources = {
            index: replace(source, distributions=source.distributions[search.choices[index] :])
            for index, source in self._sources.items()
        }
        # A huge number of iterations is slow to run, and shows nothing that a few hundred do not.
        iterations = min(self._settings.max_iterations, _SHORT_LOOP + 2 * search.trial.steps)
        self._settings = self._settings._replace(max_iterations=iterations)
        self._loop_steps = search.trial.steps
        return Draw("ordinary", search.tensors)

    def _plans(self) -> Iterator[_Plan]:
        for sizes in self._other_sizes():
            yield _Plan(None, sizes)
        for pattern in PATTERNS:
            yield _Plan(pattern, {})
        if self._sizes:
            yield _Plan(SPECIAL, dict.fromkeys(self._sizes, 1))
        yield from islice(self._repeats(), _STEPS_FOR_REPEATS // self._steps_of_a_run())

    def _other_sizes(self) -> Iterator[Sizes]:
        if not self._sizes:
            return
        yield dict.fromkeys(self._sizes, 1)
        yield {each: self._larger(each, 1) for each in self._sizes}
        yield {each: self._larger(each, 2 + each[1]) for each in self._sizes}  # no two axes are alike
        for each in islice(self._sizes, _DIMENSIONS_VARIED_ALONE):
            yield {each: 1}
            yield {each: self._larger(each, 1)}

    def _larger(self, dimension: Dimension, extra: int) -> int:
        """Return a size above the ordinary one. A size that is made of whole blocks grows by whole blocks."""
        index, axis = dimension
        size = self._inputs.shape(index, self._sizes)[axis]
        return size + extra * math.gcd(size, 32) if size > 2 else size + extra

    def _repeats(self) -> Iterator[_Plan]:
        """Yield the patterns again, for as long as the smallest input has shown too little of them."""
        shapes = [self._inputs.shape(index, self._sizes) for index in self._sources if self._can_vary(index)]
        elements = min((math.prod(shape) for shape in shapes), default=math.inf)
        for repeat in range(1, max(pattern.most_repeats for pattern in PATTERNS)):
            for pattern in PATTERNS:
                if repeat < pattern.most_repeats and repeat * elements < pattern.coverage:
                    yield _Plan(pattern, {}, repeat)

    def _steps_of_a_run(self) -> int:
        """Estimate the cost of running the model, taking each tensor to be as large as the largest input."""
        largest = max(math.prod(self._inputs.shape(index, self._sizes)) for index in self._sources)
        steps = self._loop_steps + len(self._inputs.types)
        for operation in all_operations(self._inputs.model):
            sizes = [
                stored_type(each.type).size or largest for each in (*operation.operands, *operation.results)
            ]
            steps += steps_for(sum(sizes))
        return steps

    def _can_vary(self, index: int) -> bool:
        return index not in self._inputs.uses.zero_points or self._inputs.elements[index] is I8

    def _draw(self, plan: _Plan) -> Draw | None:
        def resizer(_: Operation, dimensions: Sequence[Dimension]) -> Iterator[Sizes]:
            """Let other dimensions follow one that changed alone, or else give some their ordinary sizes."""
            for group in groups_of(dimensions) if plan.sizes else ():
                if len(plan.sizes) == 1:
                    yield dict.fromkeys(group, *plan.sizes.values())
                else:
                    yield {each: self._sizes[each] for each in group}

        sources = {index: self._source(plan, index) for index in self._sources}
        sizes, budget = {**self._sizes, **plan.sizes}, Budget(_SEARCH_RUNS)
        try:
            search = Search(
                self._inputs, sources, sizes, resizer, self._settings, budget, self._avoids_nan_casts
            )
            if not search.run():
                return None
        except Error:  # a tensor is over the limit on size, or an operation cannot be run
            return None
        return Draw(self._description(plan, search), search.tensors)

    def _source(self, plan: _Plan, index: int) -> Source:
        ordinary = self._sources[index]
        if plan.pattern is None or not self._can_vary(index):
            return ordinary
        seed = (self._seed, index, 1 + PATTERNS.index(plan.pattern), plan.repeat)
        return PatternSource(plan.pattern, ordinary, seed, index, plan.repeat, self._constants)

    def _description(self, plan: _Plan, search: Search) -> str:
        parts = ["ordinary" if plan.pattern is None else plan.pattern.description]
        if plan.pattern is not None and any(search.choices.values()):
            parts.append("as far as the model accepts that")
        resized = list(
            dict.fromkeys(each[0] for each, size in search.sizes.items() if size != self._sizes[each])
        )
        sizes = {search.tensors[index].shape[axis] for index, axis in search.sizes}
        if resized and len(sizes) == 1:
            parts.append(f"with each ? as {sizes.pop()}")
        elif resized:
            shapes = [
                f"{quoted(self._inputs.names[index])} as {'x'.join(map(str, search.tensors[index].shape))}"
                for index in resized[:3]
            ]
            parts.append("with " + " and ".join(shapes + ["others resized"] * (len(resized) > 3)))
        return ", ".join(parts)


def _constants(model: Model) -> list[float]:
    """Return the first few finite scalars of a model, such as thresholds and the bounds of a clamp."""
    found: dict[float, None] = {}
    for operation in all_operations(model):
        for attribute in operation.attributes.values():
            if isinstance(attribute, Scalar):
                found[float(attribute.value)] = None
            elif isinstance(attribute, Constant) and _is_splat(attribute):
                found[float(attribute.values[0])] = None
    return list(islice(filter(math.isfinite, found), _CONSTANTS_KEPT))


def _is_splat(constant: Constant) -> bool:
    """Return whether a constant repeats one number. Large ones are not decoded to find out."""
    if constant.unavailable or not 0 < (constant.type.size or 0) <= _LARGEST_SPLAT:
        return False
    return len(constant.decode()) == constant.format.code_bytes


def _fingerprint(tensors: Sequence[Tensor]) -> bytes:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(repr(tensor.shape).encode())
        for array in (tensor.data, tensor.scales):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
