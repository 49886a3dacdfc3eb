"""The inner products between tf-idf rows, K = X Xᵀ, as something that multiplies vectors.

Few long texts get a Gram matrix. Many texts get a product with the counts, so memory stays linear.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dsyrk

from gramtune.arrays import Array, compiled
from gramtune.features.config import FeatureConfig, Stream, covering_orders
from gramtune.features.counts import Counts, inverse_norms
from gramtune.features.trie import Block

_MOST_GRAM_TEXTS = 5000  # 100 MB a matrix, and about a dozen are held
_DENSE_SHARE = 0.18  # BLAS beats the sparse loop for an n-gram in more than this share of the texts
_DENSE_COLUMNS_AT_ONCE = 1024
_TILE_ENTRIES = 100_000  # the part of a Gram matrix that stays in a core's cache


class Kernel(NamedTuple):
    """K = S G S, where G holds the products of the rows before their L2 norm and S their `scales`."""

    scales: Array
    raw_product: Callable[[Array], Array]

    def multiply(self, vectors: Array) -> Array:
        """K times each row of `vectors`, both (vectors, texts)."""
        product: Array = self.scales * self.raw_product(self.scales * vectors)
        return product


def suits_gram(texts: int, characters: int) -> bool:
    """Whether a Gram matrix is small, and cheaper to multiply by than the counts."""
    return texts <= _MOST_GRAM_TEXTS and texts**2 <= 20 * characters


def operator_kernels(
    counts: Counts, training: Array, configs: Iterable[FeatureConfig]
) -> Iterator[tuple[FeatureConfig, Kernel]]:
    """Each config's kernel, with the vocabulary and idf of the texts that `training` marks."""
    squared_idf = counts.idf(training) ** 2
    for config in configs:
        weights = counts.copies(config) * squared_idf
        matrix = (counts.starts, counts.rows, counts.counts, counts.tf_table(config.sublinear_tf), weights)
        scales = inverse_norms(_squared_norms(*matrix, counts.texts))
        yield config, Kernel(scales, partial(_sparse_product, *matrix))


def gram_kernels(
    counts: Counts, training: Array, configs: Iterable[FeatureConfig]
) -> Iterator[tuple[FeatureConfig, Kernel]]:
    """As `operator_kernels`, but in any order. The kernels share one buffer, so use each before taking the next.

    A config's Gram matrix is the sum of its blocks', so each block is multiplied out once for all configs.
    Only lower triangles are kept, row after row.
    """
    idf = counts.idf(training)
    diagonal = np.cumsum(np.arange(1, counts.texts + 1)) - 1
    gram = np.empty(diagonal[-1] + 1)
    in_order = sorted(configs, key=lambda config: (config.sublinear_tf, config.character_stream, config))
    for sublinear, group in groupby(in_order, key=lambda config: config.sublinear_tf):
        alike, tf = list(group), counts.tf_table(sublinear)
        wanted = {(config.word_stream, config.word_ngrams) for config in alike}
        words: dict[tuple[Stream, int], Array] = {}
        for stream, max_order in covering_orders(alike).items():
            if not stream.of_characters:
                total = np.zeros_like(gram)
                for order, block in enumerate(counts.blocks[stream][:max_order], 1):
                    _add_block(total, counts, block, tf, idf)
                    if (stream, order) in wanted:
                        words[stream, order] = total.copy()

        for stream, by_rising_order in groupby(alike, key=lambda config: config.character_stream):
            characters, added = np.zeros_like(gram), 0
            for config in by_rising_order:
                for block in counts.blocks.get(stream, [])[added : config.char_ngrams]:
                    _add_block(characters, counts, block, tf, idf)
                added = config.char_ngrams
                np.add(characters, words.get((config.word_stream, config.word_ngrams), 0), out=gram)
                yield config, Kernel(inverse_norms(gram[diagonal]), partial(_symmetric_product, gram))


def _add_block(gram: Array, counts: Counts, block: Block, tf: Array, idf: Array) -> None:
    seen = idf[block.columns] > 0
    columns = block.columns[seen]
    scales = np.sqrt(block.copies[seen]) * idf[columns]
    lengths = counts.starts[columns + 1] - counts.starts[columns]
    frequent = lengths > max(_DENSE_SHARE * counts.texts, 2)
    matrix = (counts.starts, counts.rows, counts.counts, tf)

    _add_sparse(gram, counts.texts, *_extract(*matrix, columns[~frequent], scales[~frequent]))
    if frequent.any():
        square = np.zeros((counts.texts, counts.texts), order="F")
        columns, scales = columns[frequent], scales[frequent]
        for start in range(0, len(columns), _DENSE_COLUMNS_AT_ONCE):
            chunk = slice(start, start + _DENSE_COLUMNS_AT_ONCE)
            dense = _densify(counts.texts, *_extract(*matrix, columns[chunk], scales[chunk]))
            square = dsyrk(1.0, dense.T, beta=1.0, c=square, overwrite_c=True)
        _add_triangle(gram, square.T)


@compiled
def _extract(
    starts: Array, rows: Array, counts: Array, tf: Array, columns: Array, scales: Array
) -> tuple[Array, Array, Array]:
    new_starts = np.zeros(len(columns) + 1, np.int64)
    for at, column in enumerate(columns):
        new_starts[at + 1] = new_starts[at] + starts[column + 1] - starts[column]
    new_rows, values = np.empty(new_starts[-1], np.uint16), np.empty(new_starts[-1])
    for at, column in enumerate(columns):
        for to in range(new_starts[at], new_starts[at + 1]):
            entry = starts[column] + to - new_starts[at]
            new_rows[to], values[to] = rows[entry], tf[counts[entry]] * scales[at]
    return new_starts, new_rows, values


@compiled
def _densify(texts: int, starts: Array, rows: Array, values: Array) -> Array:
    dense = np.zeros((len(starts) - 1, texts))
    for column in range(len(dense)):
        for entry in range(starts[column], starts[column + 1]):
            dense[column, rows[entry]] = values[entry]
    return dense


@compiled
def _add_sparse(gram: Array, texts: int, starts: Array, rows: Array, values: Array) -> None:
    """Add each column's outer product, to one cache-sized band of rows at a time."""
    cursors = starts[:-1].copy()
    next_rows = rows[cursors]
    band_end = 0
    while band_end < texts:
        band_end = min(texts, int(np.sqrt(band_end**2 + 2 * _TILE_ENTRIES)) + 1)
        for column in range(len(cursors)):
            if next_rows[column] >= band_end:
                continue
            first, entry, stop = starts[column], cursors[column], starts[column + 1]
            while entry < stop and rows[entry] < band_end:
                row, value = np.int64(rows[entry]), values[entry]
                offset = np.uint64(row * (row + 1) // 2)
                entry += 1
                for other in range(np.uint64(first), np.uint64(entry)):  # unsigned: no check for negative indices
                    gram[offset + rows[other]] += value * values[other]
            cursors[column], next_rows[column] = entry, rows[entry] if entry < stop else texts


@compiled
def _add_triangle(gram: Array, square: Array) -> None:
    at = 0
    for row in range(len(square)):
        for other in range(row + 1):
            gram[at] += square[row, other]
            at += 1


@compiled
def _symmetric_product(gram: Array, vectors: Array) -> Array:
    products = np.zeros_like(vectors)
    for row in range(vectors.shape[1]):
        entries = gram[row * (row + 1) // 2 :]
        for lane in range(len(vectors)):  # innermost but one, so that the matrix is read from memory once
            vector, product = vectors[lane], products[lane]
            value, total = vector[row], 0.0
            for other in range(row):
                total += entries[other] * vector[other]
                product[other] += entries[other] * value
            product[row] = total + entries[row] * value
    return products


@compiled
def _squared_norms(starts: Array, rows: Array, counts: Array, tf: Array, weights: Array, texts: int) -> Array:
    norms = np.zeros(texts)
    for column in np.flatnonzero(weights):
        for entry in range(starts[column], starts[column + 1]):
            norms[rows[entry]] += weights[column] * tf[counts[entry]] ** 2
    return norms


@compiled
def _sparse_product(starts: Array, rows: Array, counts: Array, tf: Array, weights: Array, vectors: Array) -> Array:
    products = np.zeros_like(vectors)
    for column in range(len(weights)):
        if weights[column] == 0:
            continue
        start, stop = np.uint64(starts[column]), np.uint64(starts[column + 1])
        for lane in range(len(vectors)):
            total = 0.0
            for entry in range(start, stop):
                total += tf[np.uint32(counts[entry])] * vectors[lane, np.uint32(rows[entry])]
            total *= weights[column]
            for entry in range(start, stop):
                products[lane, np.uint32(rows[entry])] += tf[np.uint32(counts[entry])] * total
    return products
