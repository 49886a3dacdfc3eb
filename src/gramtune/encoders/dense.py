"""Dense inputs: vectors, side columns and how the texts of a pair relate, as the rows of one matrix."""

import math
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cleaning import usual_range
from gramtune.data.corpus import Corpus
from gramtune.encoders.encoder import Encoder
from gramtune.encoders.pairs import OVERLAP_COLUMNS, Overlap
from gramtune.errors import InputError, quoted, warn
from gramtune.runtime.tfidf import inverse_norms
from gramtune.studyfile.schema import Data

MOST_CATEGORIES = 256
_UNSCALED = np.ones(1, np.float32)
_FEWEST_NUMBERS = 20
_MOST_ODD_SHARE = 0.2
_AMOUNT = re.compile(r"(-?)[$€£¥₹]?\s?(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|-?[\d.]+,\d\d?)\s?[$€£¥₹%]?")
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "none", "null", "-", "?", "."})


class RawInputs(NamedTuple):
    """(documents, dimension) `vectors` in blocks of these `widths`, and other `columns`, with NaN for a gap."""

    vectors: Array
    widths: Sequence[int]
    columns: Array

    def take(self, rows: Array) -> "RawInputs":
        return RawInputs(self.vectors[rows], self.widths, self.columns[rows])


class Scaling(NamedTuple):
    """The means and scales of a training set. `column_scales` are 0 for columns that are constant in it."""

    vector_mean: Array
    column_means: Array
    column_scales: Array
    vector_scales: Array = _UNSCALED

    @classmethod
    def fit(cls, raw: RawInputs) -> "Scaling":
        known = ~np.isnan(raw.columns)
        means = np.where(known, raw.columns, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        deviations = np.where(known, raw.columns, means).std(axis=0)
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
        """Float32 rows: centred vectors of unit length, then z-scores, where a missing number is the mean."""
        centred = raw.vectors - self.vector_mean.astype(np.float32)
        centred *= self.vector_scales
        for block in _blocks(centred, raw.widths):  # Each counts alike, whatever the scale of its numbers.
            block *= inverse_norms(len(raw.widths) * np.einsum("ij,ij->i", block, block))[:, None]
        z_scores = np.nan_to_num((raw.columns - self.column_means) * self.column_scales)
        return np.hstack([centred, z_scores], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class DenseInputs:
    """How to turn documents into numbers: the vectors, then the side columns, then the relations within a pair.

    Attributes:
        widths: for each encoder, the widths of its last layer's vector and of those of its inner layers. Without an
            encoder, that of the corpus's own vectors, if it has any.
        categories: for each side column its categories, or None if it holds numbers.
        ranges: what the numbers of a column that had odd cells are clipped to.
        apart: whether the texts of a pair are embedded apart, so that one pass serves all variants.
        overlap: is there if the relations are wanted.
    """

    encoders: Sequence[Encoder] = ()
    widths: Sequence[Sequence[int]] = ()
    categories: Mapping[str, list[str] | None] = field(default_factory=dict)
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    apart: bool = False
    overlap: Overlap | None = None

    @classmethod
    def learn(cls, data: Data, tuning: Corpus, encoders: Sequence[Encoder]) -> "DenseInputs":
        widths = [[encoder.identity.dimension, *encoder.inner_widths] for encoder in encoders]
        if tuning.vectors is not None:
            widths = [[tuning.vectors.shape[1]]]
        ranges = {name: ends for name in data.features if data.outliers == "clip" and (ends := _range(name, tuning))}
        categories = {
            name: None if name in ranges else _categories(name, tuning.features[name]) for name in data.features
        }
        return cls(encoders, widths, categories, ranges, data.has_pairs and any(one.inner for one in encoders))

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"encoders": [encoder.to_json() for encoder in self.encoders]}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "DenseInputs":
        if "dimension" in stored:  # Up to version 2, a model file had at most one encoder, and only its last layer.
            entry = stored["encoder"]
            width = stored["dimension"]
            entries = [entry | {"dimension": width}] if entry else []
            widths = [[width]] if width else []
            stored = {"encoders": entries, "widths": widths, "categories": stored["categories"]}
        encoders = list(map(Encoder.from_json, stored["encoders"]))
        for encoder, copy in zip(encoders, os.environ.get("GRAMTUNE_ENCODER", "").split(os.pathsep), strict=False):
            encoder.name = copy or encoder.name
        overlap = Overlap(*stored["overlap"]) if stored.get("overlap") else None
        return cls(**{**stored, "encoders": encoders, "overlap": overlap})

    @property
    def sizes(self) -> dict[str, int]:
        """How many columns each input becomes. A number gets a second one, which says whether it is missing."""
        sizes = {"(embedding)": sum(map(sum, self.widths))} if self.widths else {}
        sizes |= {name: 2 if values is None else len(values) for name, values in self.categories.items()}
        return sizes | ({"(how the two texts relate)": self.relations} if self.overlap else {})

    @property
    def relations(self) -> int:
        """The number of the last columns, which hold the overlap and the cosine of each of the encoders' blocks."""
        return OVERLAP_COLUMNS + sum(map(len, self.widths if self.apart else ())) if self.overlap else 0

    @property
    def width(self) -> int:
        return sum(self.sizes.values())

    def columns_of(self, layers: str) -> Array:
        """The mask of the side columns, and of the vectors of "all" the `layers`, the "last" or the "inner" ones."""
        is_read = np.arange(self.width) < self.width - self.relations
        start = 0
        for last, *inner in self.widths:
            is_read[start : start + last] = layers != "inner" or not inner
            is_read[start + last : start + last + sum(inner)] = layers != "last"
            start += last + sum(inner)
        return is_read

    def move_caches_to_memory(self) -> None:
        for encoder in self.encoders:
            encoder.move_cache_to_memory()

    def embedded_texts(self, corpus: Corpus) -> list[str]:
        return [text for texts in corpus.pairs for text in texts] if self.apart else corpus.texts

    def raw(self, corpus: Corpus) -> RawInputs:
        if (self.apart or self.overlap) and corpus.first_lengths is None:
            corpus = _cut_at_line_breaks(corpus, needs_both=bool(self.overlap))
        widths = [width for of_encoder in self.widths for width in of_encoder]
        parts = [encoder.embed(self.embedded_texts(corpus)) for encoder in self.encoders]
        if not widths:
            parts = [np.zeros((len(corpus), 0), np.float32)]
        elif not parts:
            assert corpus.vectors is not None
            parts = [corpus.vectors]
        vectors = np.hstack(parts) if len(parts) > 1 else parts[0]
        if vectors.shape[1] != sum(widths):
            raise InputError(f"The vectors have {vectors.shape[1]:,} numbers, but the model takes {sum(widths):,}.")
        columns = [
            np.zeros((len(corpus), 0)),
            *(self._encoded(name, corpus.features[name]) for name in self.categories),
        ]
        if self.overlap:
            columns.append(self.overlap.columns(corpus))
        if self.apart:
            firsts, seconds = np.split(vectors, 2)
            if self.overlap:
                columns += map(_cosines, _blocks(firsts, widths), _blocks(seconds, widths))
            lengths = 1e-3 + np.array([list(map(len, texts)) for texts in corpus.pairs], np.float32)[:, :, None]
            vectors = (lengths[0] * firsts + lengths[1] * seconds) / lengths.sum(axis=0)
        return RawInputs(vectors, widths, np.hstack(columns))

    def totals_by_input(self, terms: Array) -> tuple[list[str], Array]:
        """Add up the rows of the (width, outputs) `terms` for each input, and name them."""
        parts = np.split(terms, np.cumsum(list(self.sizes.values()))[:-1])
        return list(self.sizes), np.array([part.sum(axis=0) for part in parts])

    def without_rare_values(self, corpus: Corpus, least: int) -> "DenseInputs":
        """Without the categories and n-grams that fewer than `least` documents have."""
        kept: dict[str, list[str] | None] = {}
        for name, values in self.categories.items():
            sizes = Counter(map(_category, corpus.features[name]))
            kept[name] = None if values is None else [value for value in values if sizes[value] >= least]
        return replace(self, categories=kept, overlap=self.overlap and Overlap.learn(corpus, least))

    def _encoded(self, name: str, cells: Array) -> Array:
        if (categories := self.categories[name]) is not None:  # An unseen category matches no column.
            places = {value: place for place, value in enumerate(categories)}
            codes = np.array([places.get(_category(cell), -1) for cell in cells], np.int64)
            if (codes < 0).any() and len(places) < MOST_CATEGORIES:
                warn(f"The feature {name!r} has values that are none of the model's categories. Check their spelling.")
            return np.asarray(codes[:, None] == np.arange(len(places)))
        numbers = np.array(list(map(_number, cells)))
        if odd := [cell for cell in cells[np.isnan(numbers)] if cell.casefold() not in _MISSING]:
            warn(f"The feature {name!r} holds numbers, so {quoted(dict.fromkeys(odd), most=3)} count as missing.")
        return np.column_stack([numbers.clip(*self.ranges.get(name, (None, None))), np.isnan(numbers)])


def _cut_at_line_breaks(corpus: Corpus, needs_both: bool) -> Corpus:
    """Take single texts for pairs that were joined as two columns are."""
    cut = ["".join(parts).partition("\n") for parts in corpus.parts]
    if needs_both and not all(line_break for _, line_break, _ in cut):
        raise InputError("This model compares two texts. Give it both columns, or join each two with a line break.")
    return replace(corpus, first_lengths=np.array([len(first) for first, _, _ in cut]))


def _blocks(vectors: Array, widths: Sequence[int]) -> list[Array]:
    return [vectors[:, start:stop] for start, stop in pairwise(np.cumsum([0, *widths]))]


def _cosines(firsts: Array, seconds: Array) -> Array:
    squares = np.vecdot(firsts, firsts).astype(float) * np.vecdot(seconds, seconds)
    return np.asarray(np.vecdot(firsts, seconds) * inverse_norms(squares))[:, None]


def _range(name: str, tuning: Corpus) -> tuple[float, float] | None:
    """The range of a column of numbers, if it has wild ones, amounts such as $5, or a few cells that are no numbers."""
    cells = tuning.features[name]
    labels = [cell for cell in cells if isinstance(cell, str) and cell.casefold() not in _MISSING]
    numbers = np.array(list(map(_number, cells)))
    known = numbers[~np.isnan(numbers)]
    odd = sum(math.isnan(_number(label)) for label in labels)
    are_codes = any(map(str.isdigit, labels)) or (odd and len(set(known)) <= _FEWEST_NUMBERS)
    if not len(known) or are_codes or odd >= _MOST_ODD_SHARE * len(known):
        return None
    if usual := usual_range(known):
        warn(
            f"The feature {name!r} runs from {usual[0]:g} to {usual[1]:g}, but lies far outside that in "
            f"{tuning.where((numbers < usual[0]) | (numbers > usual[1]))}. There it is clipped to that range."
        )
    return usual or ((float(known.min()), float(known.max())) if labels else None)


def _categories(name: str, cells: Array) -> list[str] | None:
    labels = [cell for cell in cells if isinstance(cell, str) and cell.casefold() not in _MISSING]
    if not labels:
        return None
    sizes = Counter(map(_category, cells))
    if len(sizes) > MOST_CATEGORIES:
        warn(f"The feature {name!r} has {len(sizes):,} categories, of which the {MOST_CATEGORIES} commonest are used.")
    return sorted(value for value, _ in sizes.most_common(MOST_CATEGORIES))


def _category(cell: str | float) -> str:
    """One spelling for gaps and truth values, which CSV, JSON and pandas each write in their own way."""
    if not isinstance(cell, str):
        return f"{cell:.15g}"
    folded = cell.casefold()
    return "" if folded in _MISSING else folded if folded in ("true", "false") else cell


def _number(cell: str | float) -> float:
    if isinstance(cell, str) and (amount := _AMOUNT.fullmatch(cell)):
        sign, digits = amount.groups()
        has_decimal_comma = re.search(r",\d\d?$", digits)
        cell = sign + (digits.replace(".", "").replace(",", ".") if has_decimal_comma else digits.replace(",", ""))
    with suppress(ValueError):
        if math.isfinite(number := float(cell)):
            return number
    return math.nan
