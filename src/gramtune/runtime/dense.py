"""Dense inputs: vectors, side columns and how the texts of a pair relate, as the rows of one matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from .arrays import Array
from .cells import category_of, is_missing_feature, parse_amount
from .errors import InputError, quoted, warn
from .pairs import OVERLAP_COLUMNS, Overlap, Pairs
from .tfidf import inverse_norms

MOST_CATEGORIES = 256
_UNSCALED = np.ones(1, np.float32)


class RawInputs(NamedTuple):
    """Dense inputs before they are scaled.

    Attributes:
        vectors: (documents, dimension) blocks of these `widths`, side by side.
        columns: (documents, columns) the side columns and the relations, with NaN for a missing number.
    """

    vectors: Array
    widths: Sequence[int]
    columns: Array

    def take(self, rows: Array) -> "RawInputs":
        return RawInputs(self.vectors[rows], self.widths, self.columns[rows])


class Scaling(NamedTuple):
    """The means and scales of a training set. `column_scales` are 0 for the columns that are constant in it."""

    vector_mean: Array
    column_means: Array
    column_scales: Array
    vector_scales: Array = _UNSCALED

    @classmethod
    def fit(cls, raw: RawInputs) -> "Scaling":
        is_known = ~np.isnan(raw.columns)
        means = np.where(is_known, raw.columns, 0).sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)
        deviations = np.where(is_known, raw.columns, means).std(axis=0)
        varies = deviations > 1e-12 * np.abs(means)
        scaling = cls(raw.vectors.mean(axis=0, dtype=np.float64), means, varies / np.where(varies, deviations, 1))
        if len(raw.widths) < 2:
            return scaling
        # A few dimensions of an inner layer vary far more than the rest, and would drown them.
        variances = raw.vectors.var(axis=0)
        for block in _blocks(variances[None], raw.widths):
            block += 1e-3 * np.median(block)
        return scaling._replace(vector_scales=inverse_norms(variances).astype(np.float32))

    def rows(self, raw: RawInputs) -> Array:
        """Float32 rows: centred vectors of unit length, and then z-scores, where a missing number is the mean."""
        centred = raw.vectors - self.vector_mean.astype(np.float32)
        centred *= self.vector_scales
        for block in _blocks(centred, raw.widths):  # Each block counts alike, whatever the scale of its numbers.
            block *= inverse_norms(len(raw.widths) * np.einsum("ij,ij->i", block, block))[:, None]
        z_scores = np.nan_to_num((raw.columns - self.column_means) * self.column_scales)
        return np.hstack([centred, z_scores], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class DenseLayout:
    """How documents become numbers: first the vectors, then the side columns, then the relations within a pair.

    Attributes:
        widths: for each encoder, the width of its last layer's vector and the widths of its inner layers' vectors.
            Without an encoder, the width of the user's own vectors, if there are any.
        categories: for each side column its categories, or None if it holds numbers.
        ranges: what the numbers of a column that had odd cells are clipped to.
        apart: whether the two texts of a pair have a vector each.
        overlap: None unless the relations within a pair are read.
    """

    widths: Sequence[Sequence[int]] = ()
    categories: Mapping[str, list[str] | None] = field(default_factory=dict)
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    apart: bool = False
    overlap: Overlap | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        overlap = Overlap(*stored["overlap"]) if stored["overlap"] else None
        return cls(stored["widths"], stored["categories"], stored["ranges"], stored["apart"], overlap)

    @property
    def sizes(self) -> dict[str, int]:
        """How many columns each input becomes. A number gets a second column, which says whether it is missing."""
        sizes = {}
        if self.widths:
            sizes["(embedding)"] = sum(self._block_widths)
        for name, categories in self.categories.items():
            sizes[name] = 2 if categories is None else len(categories)
        if self.overlap:
            sizes["(how the two texts relate)"] = self.relations
        return sizes

    @property
    def width(self) -> int:
        return sum(self.sizes.values())

    @property
    def relations(self) -> int:
        """How many of the last columns relate a pair's texts: their overlap, and a cosine for each block of vectors."""
        if not self.overlap:
            return 0
        return OVERLAP_COLUMNS + (len(self._block_widths) if self.apart else 0)

    @property
    def reads_pairs(self) -> bool:
        return self.apart or self.overlap is not None

    def assemble(self, vectors: Array, features: Mapping[str, Array], pairs: Pairs) -> RawInputs:
        """The inputs of some documents.

        Args:
            vectors: (documents, dimension), where the dimension may be 0. If the texts are embedded `apart`, the
                vectors of all first texts are followed by those of all second texts.
            features: the `feature_value`s of each side column.
            pairs: are ignored unless the layout `reads_pairs`.
        """
        widths = self._block_widths
        if vectors.shape[1] != sum(widths):
            raise InputError(f"The vectors have {vectors.shape[1]:,} numbers, but the model takes {sum(widths):,}.")
        columns = [self._side_column(name, features[name]) for name in self.categories]
        if self.overlap:
            columns.append(self.overlap.columns(pairs))
        if self.apart:
            firsts, seconds = np.split(vectors, 2)
            if self.overlap:
                columns += map(_cosines, _blocks(firsts, widths), _blocks(seconds, widths))
            vectors = _mean_by_length(firsts, seconds, pairs)
        return RawInputs(vectors, widths, np.hstack([np.zeros((len(vectors), 0)), *columns]))

    def totals_by_input(self, terms: Array) -> tuple[list[str], Array]:
        """The inputs' names, and for each input the sum of its rows of the (width, outputs) `terms`."""
        parts = np.split(terms, np.cumsum(list(self.sizes.values()))[:-1])
        return list(self.sizes), np.array([part.sum(axis=0) for part in parts])

    @property
    def _block_widths(self) -> list[int]:
        return [width for of_encoder in self.widths for width in of_encoder]

    def _side_column(self, name: str, cells: Array) -> Array:
        categories = self.categories[name]
        if categories is not None:
            return _one_hot(name, cells, categories)
        numbers = np.array([parse_amount(cell) for cell in cells])
        is_missing = np.isnan(numbers)
        unreadable = [cell for cell in cells[is_missing] if not is_missing_feature(cell)]
        if unreadable:
            examples = quoted(dict.fromkeys(unreadable), most=3)
            warn(f"The feature {name!r} holds numbers, so {examples} count as missing.")
        if name in self.ranges:
            low, high = self.ranges[name]
            numbers = numbers.clip(low, high)
        return np.column_stack([numbers, is_missing])


def _one_hot(name: str, cells: Array, categories: Sequence[str]) -> Array:
    """(documents, categories) truth values. An unseen category matches no column."""
    places = {category: place for place, category in enumerate(categories)}
    codes = np.array([places.get(category_of(cell), -1) for cell in cells], np.int64)
    if (codes < 0).any() and len(places) < MOST_CATEGORIES:
        warn(
            f"The feature {name!r} has values that are none of the model's categories, so they are ignored. Check "
            "their spelling."
        )
    return np.asarray(codes[:, None] == np.arange(len(places)))


def _blocks(vectors: Array, widths: Sequence[int]) -> list[Array]:
    """Views of the columns of each block."""
    return [vectors[:, start:stop] for start, stop in pairwise(np.cumsum([0, *widths]))]


def _cosines(firsts: Array, seconds: Array) -> Array:
    squared_norms = np.vecdot(firsts, firsts).astype(float) * np.vecdot(seconds, seconds)
    return np.asarray(np.vecdot(firsts, seconds) * inverse_norms(squared_norms))[:, None]


def _mean_by_length(firsts: Array, seconds: Array, pairs: Pairs) -> Array:
    """The mean of each pair's two vectors, weighted by the lengths of the texts."""
    first_lengths = 1e-3 + np.array([len(text) for text in pairs[0]], np.float32)[:, None]
    second_lengths = 1e-3 + np.array([len(text) for text in pairs[1]], np.float32)[:, None]
    return np.asarray((first_lengths * firsts + second_lengths * seconds) / (first_lengths + second_lengths))
