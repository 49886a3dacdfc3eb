"""The type of an array, arrays of Python objects, and going through a large array in blocks."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_ENTRIES_PER_BLOCK = 2**18


def objects(values: Iterable[object]) -> Array:
    """An array that holds strings, or tuples of strings, just as they are."""
    return np.fromiter(values, dtype=object)


def row_blocks(array: Array) -> Iterator[slice]:
    """Slices that cover the array's rows, each so short that a copy of its rows takes only a few megabytes."""
    row_size = max(math.prod(array.shape[1:]), 1)
    step = max(_ENTRIES_PER_BLOCK // row_size, 1)
    for start in range(0, len(array), step):
        yield slice(start, start + step)
