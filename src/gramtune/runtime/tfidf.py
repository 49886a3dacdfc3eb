"""The parts of tf-idf, as scikit-learn defines them, and the product of tf-idf rows with a model's weights."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array
from .features import Norm

_CHARACTERS_PER_BATCH = 8000


def smooth_idf(frequencies: Array, texts: int) -> Array:
    """The idf of n-grams that occur in `frequencies` of so many `texts`. An n-gram that no text has gets 0."""
    return np.where(frequencies > 0, np.log((1 + texts) / (1 + frequencies)) + 1, 0.0)


def term_frequency(counts: Array, sublinear: bool) -> Array:
    if sublinear:
        return 1 + np.log(np.maximum(counts, 1))
    return counts.astype(np.float64)


def inverse_norms(squared_norms: Array) -> Array:
    """The factor that scales each row to unit length, or 0 for a row with no features."""
    scales: Array = np.divide(1, np.sqrt(squared_norms), out=np.zeros(len(squared_norms)), where=squared_norms > 0)
    return scales


class Counts(NamedTuple):
    """A sparse matrix in the CSR layout: text `row` has the entries from `starts[row]` to `starts[row + 1]`."""

    starts: Array
    columns: Array
    counts: Array


def count(rows: Array, columns: Array, texts: int) -> Counts:
    """Count the occurrences that have the same row and column. Each row's columns come in ascending order."""
    # Each occurrence becomes one number. Those of 32 bits are sorted twice as fast.
    column_bits = int(columns.max(initial=0)).bit_length()
    key_type: Any = np.int32 if texts << column_bits < 2**31 else np.int64
    keys = (rows.astype(key_type) << column_bits) | columns
    keys.sort()

    is_boundary = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_boundary[1:-1])
    boundaries = is_boundary.nonzero()[0]
    distinct = keys.take(boundaries[:-1])
    starts = distinct.searchsorted(np.arange(texts + 1, dtype=key_type) << column_bits)
    distinct &= (1 << column_bits) - 1
    return Counts(starts, distinct.astype(np.intp), boundaries[1:] - boundaries[:-1])


def weighted_outputs(
    texts: Sequence[str],
    counts_of: Callable[[Sequence[str]], Counts],
    idf: Array,
    weights: Array,
    sublinear: bool,
    norm: Norm,
) -> Array:
    """(texts, outputs) each text's tf-idf row times the (columns, outputs) `weights`, in float64.

    Each row is multiplied by itself, so that its rounding does not depend on the other texts.
    """
    outputs = np.zeros((len(texts), weights.shape[1]))
    row = 0
    for batch in _batches(texts):
        starts, columns, counts = counts_of(batch)
        all_values = term_frequency(counts, sublinear) * idf.take(columns)
        for start, end in pairwise(starts.tolist()):
            values = all_values[start:end]
            length = _length(values, norm)
            if length > 0:
                outputs[row] = values.dot(weights.take(columns[start:end], axis=0)) / length
            row += 1
    return outputs


def _length(values: Array, norm: Norm) -> float:
    if norm == "l2":
        return math.sqrt(values.dot(values))
    return float(np.abs(values).sum()) if norm == "l1" else 1.0


def _batches(texts: Sequence[str]) -> Iterator[list[str]]:
    """Runs of texts that are long enough to outweigh the cost of a call to numpy, and fit in the processor's cache."""
    batch = []
    characters = 0
    for text in texts:
        batch.append(text)
        characters += len(text) + 1
        if characters >= _CHARACTERS_PER_BATCH:
            yield batch
            batch = []
            characters = 0
    if batch:
        yield batch
