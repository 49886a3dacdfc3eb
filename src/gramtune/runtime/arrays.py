"""The type of an array, and arrays of Python objects."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def objects(values: Iterable[object]) -> Array:
    """An array that holds strings, or tuples of strings, just as they are."""
    return np.fromiter(values, dtype=object)
