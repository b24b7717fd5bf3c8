"""Finds ordinary inputs that a model accepts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tosa_mx.interpreter import Settings, execute
from tosa_mx.interpreter.random_inputs.draws import OrdinarySource, distributions
from tosa_mx.interpreter.random_inputs.inputs import Inputs, Sizes
from tosa_mx.interpreter.random_inputs.search import Search
from tosa_mx.interpreter.random_inputs.sizes import FIRST_SIZE, likely_sizes
from tosa_mx.interpreter.random_inputs.trial import Budget
from tosa_mx.interpreter.random_inputs.uses import Dimension
from tosa_mx.ir import Function, Model, Operation
from tosa_mx.numerics import Tensor
from tosa_mx.support import limits
from tosa_mx.support.errors import Error

_GAVE_UP = "no random inputs were found that get past this; give some or all of them in files"


def random_inputs(
    model: Model,
    function: Function,
    seed: int = 0,
    *,
    given: Mapping[int, Tensor] | None = None,
    max_iterations: int = limits.MAX_LOOP_ITERATIONS,
    max_tensor_bytes: int = limits.MAX_TENSOR_BYTES,
) -> list[Tensor]:
    """Return a tensor for each input of a checked function. Those that are `given`, by position, are kept."""
    inputs = Inputs(model, function, given or {})
    settings = Settings(max_iterations=max_iterations, max_tensor_bytes=max_tensor_bytes)
    return ordinary_search(inputs, ordinary_sources(inputs, seed), settings).tensors


def ordinary_sources(inputs: Inputs, seed: int) -> dict[int, OrdinarySource]:
    """Return the source of each input that is not given."""
    uses = inputs.uses
    return {
        index: OrdinarySource(
            element, distributions(element, uses.of_integer[index], index in uses.zero_points), (seed, index)
        )
        for index, element in inputs.elements.items()
    }


def ordinary_search(inputs: Inputs, sources: Mapping[int, OrdinarySource], settings: Settings) -> Search:
    """Return a search that has succeeded, or raise the error that it could not get past."""
    fixed = inputs.uses.sizes
    # These go by axis, because a mask most likely has the batch size and the length of its tokens.
    given_sizes = {
        axis: tensor.shape[axis]
        for index, tensor in inputs.given.items()
        for _, axis in inputs.open_dimensions(index)
    }

    def resizer(operation: Operation, dimensions: Sequence[Dimension]) -> list[Sizes]:
        free = [each for each in dimensions if each not in fixed]
        return likely_sizes(operation, free, list(given_sizes.values())) if free else []

    sizes = {each: fixed.get(each) or given_sizes.get(each[1], FIRST_SIZE) for each in inputs.dimensions}
    search = Search(inputs, sources, sizes, resizer, settings, Budget(limits.MAX_SEARCH_RUNS))
    if not search.run():
        _raise_failure(inputs, search, settings)
    return search


def _raise_failure(inputs: Inputs, search: Search, settings: Settings) -> None:
    """Run the whole function, so that the error has the wording and the exit status of a real run."""
    try:
        execute(inputs.model, inputs.function, search.tensors, settings)
    except Error as error:
        if not search.changes_tried or not error.diagnostics:
            raise
        raise type(error)(
            [replace(each, notes=(*each.notes, _GAVE_UP)) for each in error.diagnostics]
        ) from None
