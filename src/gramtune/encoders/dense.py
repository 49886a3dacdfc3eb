"""The dense inputs of a study: learning their layout from the tuning documents, and reading them from a corpus."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gramtune.data.cleaning import usual_range
from gramtune.data.corpus import Corpus
from gramtune.encoders.encoder import Encoder
from gramtune.encoders.pairs import learn_overlap
from gramtune.runtime.arrays import Array
from gramtune.runtime.cells import category_of, is_missing_feature, parse_amount
from gramtune.runtime.dense import MOST_CATEGORIES, DenseLayout, RawInputs
from gramtune.runtime.errors import InputError, warn
from gramtune.studyfile.schema import Data

_FEWEST_NUMBERS = 20
_MOST_UNREADABLE_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class DenseInputs(DenseLayout):
    """A layout, together with the encoders that give its vectors."""

    encoders: Sequence[Encoder] = ()

    @classmethod
    def learn(cls, data: Data, tuning: Corpus, encoders: Sequence[Encoder]) -> "DenseInputs":
        widths = [[encoder.identity.dimension, *encoder.inner_widths] for encoder in encoders]
        if tuning.vectors is not None:
            widths = [[tuning.vectors.shape[1]]]
        ranges = {}
        categories: dict[str, list[str] | None] = {}
        for name in data.features:
            if name in tuning.categorical:
                categories[name] = _categories(name, tuning.features[name])
                continue
            clipping_range = _clipping_range(name, tuning) if data.outliers == "clip" else None
            if clipping_range:
                ranges[name] = clipping_range
            are_numbers = clipping_range or not _labels_in(tuning.features[name])
            categories[name] = None if are_numbers else _categories(name, tuning.features[name])
        # With the texts of a pair embedded apart, one pass of the encoder serves all variants.
        apart = data.has_pairs and any(encoder.inner for encoder in encoders)
        return cls(widths, categories, ranges, apart, encoders=encoders)

    def to_json(self) -> dict[str, Any]:
        return {
            "encoders": [encoder.to_json() for encoder in self.encoders],
            "widths": self.widths,
            "categories": self.categories,
            "ranges": self.ranges,
            "apart": self.apart,
            "overlap": self.overlap,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """`GRAMTUNE_ENCODER` may name a copy of each encoder, in the order of the encoders."""
        encoders = [Encoder.from_json(encoder) for encoder in stored["encoders"]]
        copies = os.environ.get("GRAMTUNE_ENCODER", "").split(os.pathsep)
        for encoder, copy in zip(encoders, copies, strict=False):
            encoder.name = copy or encoder.name
        return replace(super().from_json(stored), encoders=encoders)

    def columns_of(self, layers: str) -> Array:
        """The mask of the side columns, and of the vectors of "all" the `layers`, the "last" or the "inner" ones."""
        is_read = np.arange(self.width) < self.width - self.relations
        start = 0
        for last_width, *inner_widths in self.widths:
            inner_start = start + last_width
            stop = inner_start + sum(inner_widths)
            is_read[start:inner_start] = layers != "inner" or not inner_widths
            is_read[inner_start:stop] = layers != "last"
            start = stop
        return is_read

    def move_caches_to_memory(self) -> None:
        for encoder in self.encoders:
            encoder.move_cache_to_memory()

    def embedded_texts(self, corpus: Corpus) -> list[str]:
        """The texts that the encoders are given for the corpus."""
        if not self.apart:
            return corpus.preprocessing.for_encoders(list(map("\n".join, corpus.parts)))
        firsts, seconds = corpus.written_pairs
        return corpus.preprocessing.for_encoders(firsts + seconds)

    def embed(self, corpus: Corpus) -> None:
        """Fill the encoders' caches with the corpus's texts."""
        for encoder in self.encoders:
            encoder.embed(self.embedded_texts(corpus))

    def without_encoders(self) -> "DenseInputs":
        """The side columns and the overlap within a pair, which a model can read by itself."""
        return replace(self, encoders=(), widths=(), apart=False)

    def raw(self, corpus: Corpus) -> RawInputs:
        if not self.reads_pairs:
            return self.assemble(self._vectors(corpus), corpus.features, ([], []))
        if corpus.first_lengths is None:
            corpus = _cut_at_line_breaks(corpus, needs_both=bool(self.overlap))
        return self.assemble(self._vectors(corpus), corpus.features, corpus.pairs)

    def without_rare_values(self, corpus: Corpus, least: int) -> "DenseInputs":
        """These inputs without the categories and n-grams that fewer than `least` unrelated documents have."""
        kept = dict(self.categories)
        for name, categories in self.categories.items():
            if categories is not None:
                rows = defaultdict(list)
                for row, cell in enumerate(corpus.features[name]):
                    rows[category_of(cell)].append(row)
                kept[name] = [category for category in categories if corpus.unrelated_count(rows[category]) >= least]
        overlap = learn_overlap(corpus, least) if self.overlap else None
        return replace(self, categories=kept, overlap=overlap)

    def _vectors(self, corpus: Corpus) -> Array:
        if not self.widths:
            return np.zeros((len(corpus), 0), np.float32)
        if not self.encoders:
            assert corpus.vectors is not None
            return corpus.vectors
        parts = [encoder.embed(self.embedded_texts(corpus)) for encoder in self.encoders]
        return np.hstack(parts) if len(parts) > 1 else parts[0]


def _cut_at_line_breaks(corpus: Corpus, needs_both: bool) -> Corpus:
    """Take each single text for a pair that was joined as two columns are joined, by a line break."""
    first_lengths = []
    for parts in corpus.parts:
        first, line_break, _ = "".join(parts).partition("\n")
        if needs_both and not line_break:
            raise InputError(
                "This model compares two texts. Give it both columns, or join the two texts of each pair with a line "
                "break."
            )
        first_lengths.append(len(first))
    return replace(corpus, first_lengths=np.array(first_lengths))


def _labels_in(cells: Array) -> list[str]:
    """The cells of a side column that are neither plain numbers nor missing."""
    return [cell for cell in cells if isinstance(cell, str) and not is_missing_feature(cell)]


def _clipping_range(name: str, tuning: Corpus) -> tuple[float, float] | None:
    """The range of a column of numbers that has outliers, amounts such as $5, or a few cells that are no numbers.

    A column of categories, or of ordinary numbers alone, has no such range.
    """
    cells = tuning.features[name]
    labels = _labels_in(cells)
    numbers = np.array([parse_amount(cell) for cell in cells])
    known = numbers[~np.isnan(numbers)]
    unreadable = sum(math.isnan(parse_amount(label)) for label in labels)
    are_codes = any(map(str.isdigit, labels)) or (unreadable and len(set(known)) <= _FEWEST_NUMBERS)
    if not len(known) or are_codes or unreadable >= _MOST_UNREADABLE_SHARE * len(known):
        return None

    usual = usual_range(known)
    if usual:
        low, high = usual
        warn(
            f"The feature {name!r} usually runs from {low:g} to {high:g}, but lies far outside that in "
            f"{tuning.where((numbers < low) | (numbers > high))}. Those values are clipped to the usual range. "
            'Correct them, or if they are right, set `outliers = "keep"` under [data].'
        )
        return usual
    if labels:
        return float(known.min()), float(known.max())
    return None


def _categories(name: str, cells: Array) -> list[str]:
    """The commonest categories of a side column."""
    sizes = Counter(map(category_of, cells))
    if len(sizes) > MOST_CATEGORIES:
        warn(f"The feature {name!r} has {len(sizes):,} categories, of which the {MOST_CATEGORIES} commonest are used.")
    return sorted(category for category, _ in sizes.most_common(MOST_CATEGORIES))
