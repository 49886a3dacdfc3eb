"""The inner products between tf-idf rows, K = X Xᵀ, as something that multiplies vectors.

Few long texts get a Gram matrix. Many texts get a product with the counts, so memory stays linear.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dsyrk
from scipy.sparse import csr_array

from gramtune.arrays import compiled
from gramtune.ngrams.counting.counts import Counts
from gramtune.ngrams.counting.trie import Block
from gramtune.ngrams.intrinsics import aligned_zeros, gather_from_cache, scatter_after_gather
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import FeatureConfig, Stream
from gramtune.runtime.tfidf import inverse_norms

_MOST_GRAM_TEXTS = 5000  # 100 MB a matrix, and about twenty are held
_MOST_TERMS_AT_ONCE = 16
_COLUMNS_AT_ONCE = 512  # four rows and their vectors then stay in the first-level cache
_LANES = (0,) * 8  # Eight doubles fill a cache line. The intrinsics take a width as the length of a tuple.
_DENSE_SHARE = 0.18  # BLAS beats the sparse loop for an n-gram in more than this share of the texts
_DENSE_COLUMNS_AT_ONCE = 1024
_TILE_ENTRIES = 100_000  # the part of a Gram matrix that stays in a core's cache

_Product = Callable[[Array], Array]
_Kernels = Iterator[tuple[FeatureConfig, "Kernel"]]


class Kernel(NamedTuple):
    """K = S G S, where G holds the products of the rows before their L2 norm and S their `scales`.

    G is a sum of `terms`, each of which multiplies (vectors, texts) arrays. Several kernels may share a term.
    """

    scales: Array
    terms: tuple[_Product, ...]


def multiply_each(kernels: Sequence[Kernel], vectors: Array) -> Array:
    """Each kernel times its own row of `vectors`. A term that several of them share is read from memory once."""
    scales = np.array([kernel.scales for kernel in kernels])
    rows_by_term = defaultdict(list)
    for row, kernel in enumerate(kernels):
        for term in kernel.terms:
            rows_by_term[term].append(row)
    scaled = scales * vectors
    products = np.zeros(vectors.shape)
    for term, rows in rows_by_term.items():
        products[rows] += term(scaled[rows])
    return np.asarray(scales * products)


def grouped(kernels: _Kernels) -> Iterator[dict[FeatureConfig, Kernel]]:
    """Consecutive Gram kernels in groups that gain from `multiply_each`, and whose terms fit in memory together."""
    group: dict[FeatureConfig, Kernel] = {}
    terms: set[_Product] = set()
    for config, kernel in kernels:
        if len(terms.union(kernel.terms)) > _MOST_TERMS_AT_ONCE:
            yield group
            group = {}
            terms = set()
        group[config] = kernel
        terms.update(kernel.terms)
    if group:
        yield group


def suits_gram(texts: int, characters: int) -> bool:
    """Whether a Gram matrix is small, and cheaper to multiply by than the counts."""
    return texts <= _MOST_GRAM_TEXTS and texts**2 <= 20 * characters


class Operator:
    """The kernels of one config under several training sets, each with its own vocabulary and idf.

    They differ only in the columns' weights, so one pass over the counts multiplies by eight of them.
    """

    def __init__(self, counts: Counts, trainings: Sequence[Array], config: FeatureConfig) -> None:
        copies = counts.copies(config)
        columns = np.flatnonzero(copies)
        tf = counts.tf_table(config.sublinear_tf)
        ones = np.ones(len(columns))
        self._matrix = _extract(counts.starts, counts.rows, counts.counts, tf, columns, ones, np.uint32)
        self._weights = np.array([(copies * counts.idf(training) ** 2)[columns] for training in trainings])
        starts, rows, values = self._matrix
        squares = csr_array((values**2, rows, starts), (len(columns), counts.texts))
        self.scales = np.array([inverse_norms(weights @ squares) for weights in self._weights])
        self._packed_weights = lru_cache(len(trainings))(self._pack_weights)

    def _pack_weights(self, sets: tuple[int, ...]) -> Array:
        return _side_by_side(self._weights[list(sets)])

    def multiply(self, sets: Array, vectors: Array) -> Array:
        """Each of the (vectors, texts) times the kernel of the training set with that number in `sets`."""
        scaled = self.scales[sets] * vectors
        products = np.empty(vectors.shape)
        for first in range(0, len(sets), len(_LANES)):
            part = slice(first, first + len(_LANES))
            packed = _side_by_side(scaled[part])
            product = _side_by_side(0 * scaled[part])
            _sparse_product(*self._matrix, self._packed_weights(tuple(sets[part])), packed, product)
            products[part] = product.T[: len(products[part])]
        return np.asarray(self.scales[sets] * products)


def _side_by_side(vectors: Array) -> Array:
    """Up to eight vectors as the columns of a float64 matrix, each row of which is one cache line."""
    packed = aligned_zeros(vectors.shape[1], 2 * len(_LANES)).view(np.float64)
    packed[:, : len(vectors)] = vectors.T
    return packed


def gram_kernels(counts: Counts, training: Array, configs: Iterable[FeatureConfig]) -> _Kernels:
    """Each config's kernel, in any order, with the vocabulary and idf of the texts that `training` marks.

    A kernel has one Gram matrix for its characters and one for its words. Such a matrix is the sum of the matrices
    of its orders, so each order is multiplied out once for all configs. Only lower triangles are kept, row after row.
    """
    idf = counts.idf(training)
    diagonal = np.cumsum(np.arange(1, counts.texts + 1)) - 1

    def by_rising_order(stream: Stream, orders: set[int], tf: Array) -> Iterator[tuple[int, Array, _Product]]:
        """For each order: the order, the diagonal of the matrix up to it, and the product with that matrix."""
        total = np.zeros(diagonal[-1] + 1)
        for order, block in enumerate(counts.blocks[stream][: max(orders)], 1):
            _add_block(total, counts, block, tf, idf)
            if order in orders:
                yield order, total[diagonal], partial(_symmetric_product, total.copy())

    in_order = sorted(configs, key=lambda config: (config.sublinear_tf, config.character_stream, config))
    for sublinear, group in groupby(in_order, key=lambda config: config.sublinear_tf):
        alike = list(group)
        tf = counts.tf_table(sublinear)
        wanted = defaultdict[Stream, set[int]](set)
        for config in alike:
            for stream, order in config.orders.items():
                wanted[stream].add(order)
        pending = {stream: by_rising_order(stream, orders, tf) for stream, orders in wanted.items()}
        ready: dict[tuple[Stream, int], tuple[Array, _Product]] = {}
        for config in alike:
            for stream, order in config.orders.items():
                if stream.of_characters and (stream, order) not in ready:
                    # No later config needs the character matrices so far, so free their memory.
                    ready = {key: term for key, term in ready.items() if not key[0].of_characters}
                while (stream, order) not in ready:
                    next_order, squared_norms, product = next(pending[stream])
                    ready[stream, next_order] = squared_norms, product
            terms = [ready[key] for key in config.orders.items()]
            squared_norms = sum((norms for norms, _ in terms), np.zeros(counts.texts))
            yield config, Kernel(inverse_norms(squared_norms), tuple(product for _, product in terms))


def _add_block(gram: Array, counts: Counts, block: Block, tf: Array, idf: Array) -> None:
    """Add the products of one order's columns: rare n-grams in a sparse loop, and frequent ones with BLAS."""
    seen = idf[block.columns] > 0
    columns = block.columns[seen]
    scales = np.sqrt(block.copies[seen]) * idf[columns]
    lengths = counts.starts[columns + 1] - counts.starts[columns]
    frequent = lengths > max(_DENSE_SHARE * counts.texts, 2)
    matrix = (counts.starts, counts.rows, counts.counts, tf)

    _add_sparse(gram, counts.texts, *_extract(*matrix, columns[~frequent], scales[~frequent], np.uint16))
    if frequent.any():
        square = np.zeros((counts.texts, counts.texts), order="F")
        columns = columns[frequent]
        scales = scales[frequent]
        for start in range(0, len(columns), _DENSE_COLUMNS_AT_ONCE):
            chunk = slice(start, start + _DENSE_COLUMNS_AT_ONCE)
            starts, rows, values = _extract(*matrix, columns[chunk], scales[chunk], np.uint16)
            dense = csr_array((values, rows, starts), (len(starts) - 1, counts.texts)).toarray()
            square = dsyrk(1.0, dense.T, beta=1.0, c=square, overwrite_c=True)
        _add_triangle(gram, square.T)


@compiled
def _extract(
    starts: Array, rows: Array, counts: Array, tf: Array, columns: Array, scales: Array, row_type: Any
) -> tuple[Array, Array, Array]:
    """The starts, rows and scaled term frequencies of some columns, as a sparse matrix of their own."""
    new_starts = np.zeros(len(columns) + 1, np.int64)
    for at, column in enumerate(columns):
        new_starts[at + 1] = new_starts[at] + starts[column + 1] - starts[column]
    new_rows = np.empty(new_starts[-1], row_type)
    values = np.empty(new_starts[-1])
    for at, column in enumerate(columns):
        for to in range(new_starts[at], new_starts[at + 1]):
            entry = starts[column] + to - new_starts[at]
            new_rows[to] = rows[entry]
            values[to] = tf[counts[entry]] * scales[at]
    return new_starts, new_rows, values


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
            first = starts[column]
            entry = cursors[column]
            stop = starts[column + 1]
            while entry < stop and rows[entry] < band_end:
                row = np.int64(rows[entry])
                value = values[entry]
                offset = np.uint64(row * (row + 1) // 2)
                entry += 1
                for other in range(np.uint64(first), np.uint64(entry)):  # unsigned: no check for negative indices
                    gram[offset + rows[other]] += value * values[other]
            cursors[column] = entry
            next_rows[column] = rows[entry] if entry < stop else texts


@compiled
def _add_triangle(gram: Array, square: Array) -> None:
    at = 0
    for row in range(len(square)):
        for other in range(row + 1):
            gram[at] += square[row, other]
            at += 1


@compiled
def _symmetric_product(gram: Array, vectors: Array) -> Array:
    """Multiply vectors by a symmetric matrix that is stored as its lower triangle.

    The loop is unrolled by hand for speed. A vector's product, even its rounding, does not depend on the others.
    """
    products = np.zeros_like(vectors)
    texts = vectors.shape[1]
    for row in range(0, texts - 3, 4):  # Four rows at a time share their loads and stores.
        for start in range(0, row, _COLUMNS_AT_ONCE):
            stop = min(start + _COLUMNS_AT_ONCE, row)
            first = row * (row + 1) // 2 + start
            row_a = gram[first:]
            row_b = gram[first + row + 1 :]
            row_c = gram[first + 2 * row + 3 :]
            row_d = gram[first + 3 * row + 6 :]
            for lane in range(len(vectors)):
                vector = vectors[lane, start:stop]
                product = products[lane, start:stop]
                factor_a = vectors[lane, row]
                factor_b = vectors[lane, row + 1]
                factor_c = vectors[lane, row + 2]
                factor_d = vectors[lane, row + 3]
                sum_a = 0.0
                sum_b = 0.0
                sum_c = 0.0
                sum_d = 0.0
                for other in range(len(vector)):
                    a = row_a[other]
                    b = row_b[other]
                    c = row_c[other]
                    d = row_d[other]
                    value = vector[other]
                    sum_a += a * value
                    sum_b += b * value
                    sum_c += c * value
                    sum_d += d * value
                    product[other] += a * factor_a + b * factor_b + c * factor_c + d * factor_d
                products[lane, row] += sum_a
                products[lane, row + 1] += sum_b
                products[lane, row + 2] += sum_c
                products[lane, row + 3] += sum_d

    for row in range(texts):  # What is left: the small triangles on the diagonal, and up to three last rows.
        entries = gram[row * (row + 1) // 2 :]
        first_left = row // 4 * 4 if row < texts // 4 * 4 else 0
        for lane in range(len(vectors)):
            for other in range(first_left, row):
                products[lane, row] += entries[other] * vectors[lane, other]
                products[lane, other] += entries[other] * vectors[lane, row]
            products[lane, row] += entries[row] * vectors[lane, row]
    return products


@compiled
def _sparse_product(starts: Array, rows: Array, values: Array, weights: Array, vectors: Array, products: Array) -> None:
    """Add X diag(weights) Xᵀ vectors to `products`, for all lanes in one pass over the columns of X."""
    totals = np.empty(len(_LANES))
    for column in range(len(weights)):
        gather_from_cache(vectors, rows, values, totals, starts[column], starts[column + 1], _LANES)
        for lane in range(len(_LANES)):
            totals[lane] *= weights[column, lane]
        scatter_after_gather(products, rows, values, totals, starts[column], starts[column + 1], _LANES)
