"""Work on large arrays a piece at a time, so that temporaries stay small and in the cache."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import DTypeLike

from tosa_mx.numerics.tensor import Array

CHUNK_ELEMENTS = 1 << 15

# Until glibc has seen a large block freed, it gives the temporaries of every chunk back to the system and
# faults them in again, which doubles the time. This block is never touched, so it costs nothing.
np.empty(CHUNK_ELEMENTS * 64, np.uint8)


def slices(count: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, count, step))


def map_elements(function: Callable[[Array], Array], array: Array, dtype: DTypeLike) -> Array:
    """Apply an elementwise function to one flat chunk at a time, with numpy's warnings silenced."""
    flat = array.reshape(-1)
    result = np.empty(flat.size, dtype)
    with np.errstate(all="ignore"):
        for part in slices(flat.size, CHUNK_ELEMENTS):
            result[part] = function(flat[part])
    return result.reshape(array.shape)
