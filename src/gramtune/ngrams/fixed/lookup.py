"""The compiled lookup. It gives the results of the runtime's `PlainLookup`, and makes no string for any n-gram."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gramtune.arrays import compiled_in_order
from gramtune.ngrams.fixed.hashtrie import HashTrie, RowCounts
from gramtune.ngrams.intrinsics import gather_from_cache, prefetch
from gramtune.ngrams.lexicon import Lexicon, Packed, characters_of, code_points
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import Norm
from gramtune.runtime.vocabulary import Vocabulary, repeated_ngram_error

_BATCH_CHARACTERS = 1 << 17
"""With batches of this size, each kernel runs long enough to have its tables in the cache, and needs only megabytes."""
_POWERS = {"l2": 2, "l1": 1, "none": 0}
_SUBLINEAR_TF = 1 + np.log(np.maximum(np.arange(256), 1))
_LANES = (0,) * 16


class CountingLookup(ABC):
    """Counts a fixed list of features in texts, and multiplies their tf-idf rows by weights."""

    def __init__(self, columns: int, sublinear_tf: bool, norm: Norm) -> None:
        self.columns = columns
        self._sublinear_tf = bool(sublinear_tf)
        self._power = _POWERS[norm]

    def counts(self, texts: Sequence[str]) -> Any:
        """(texts, columns) a SciPy `csr_array` of int64 counts, with sorted indices."""
        from scipy.sparse import csr_array, vstack

        blocks = [csr_array((0, self.columns), dtype=np.int64)]
        for batch in _batches(texts):
            counts, columns, starts = self._count(texts[batch])
            # scikit-learn's liblinear models refuse 64-bit indices.
            arrays = (counts.astype(np.int64), columns.astype(np.int32), starts.astype(np.int32))
            blocks.append(csr_array(arrays, shape=(len(starts) - 1, self.columns)))
        matrix = vstack(blocks, format="csr")
        matrix.sort_indices()
        return matrix

    def term_frequencies(self, texts: Sequence[str]) -> Any:
        """(texts, columns) a SciPy `csr_array` of float32 counts, or with `sublinear_tf` of 1 + log(count)."""
        rows = self.counts(texts).astype(np.float32)
        if self._sublinear_tf:
            rows.data = 1 + np.log(rows.data)
        return rows

    def outputs(self, texts: Sequence[str], idf: Array, weights: Array, threads: int = 1) -> Array:
        """(texts, outputs) each text's tf-idf row times `weights`, in float64; 0 for a text with no known feature.

        A text's result depends neither on the other texts nor on `threads`.

        Args:
            idf: (columns,) float64. The kernel checks no bounds, so both shapes must be right.
            weights: (columns, outputs) float32 in C order. Any other kind of array, here or for `idf`, is converted
                at each call, which takes far longer than one short text does.
        """
        idf = _read_only(idf, np.float64)
        weights = _read_only(weights, np.float32)
        outputs = np.zeros((len(texts), weights.shape[1]))

        def fill(batch: slice) -> None:
            rows = self._count(texts[batch])
            values = np.empty(len(rows.counts))
            _multiply(*rows, idf, weights, self._sublinear_tf, self._power, values, outputs[batch])

        batches = list(_batches(texts))
        if threads == 1 or len(batches) < 2:
            for batch in batches:
                fill(batch)
        else:
            with ThreadPoolExecutor(threads) as pool:  # After an error or Ctrl-C, `map` cancels the waiting batches.
                list(pool.map(fill, batches))
        return outputs

    @abstractmethod
    def _count(self, texts: Sequence[str]) -> RowCounts: ...


class NgramLookup(CountingLookup):
    """Finds the n-grams of a vocabulary in texts, in compiled code."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        vocabulary.check()
        super().__init__(len(vocabulary), vocabulary.config.sublinear_tf, vocabulary.config.norm)
        self.vocabulary = vocabulary
        self._config = vocabulary.config
        self._lexicon = Lexicon(vocabulary.words, self._config.tokens, self._config.stop_words)
        self._trie = HashTrie(code_points(vocabulary.characters), self._lexicon.ngrams)
        if self._trie.repeated is not None:
            raise repeated_ngram_error(vocabulary.ngram(self._trie.repeated).text)

    def __reduce__(self) -> tuple[Any, ...]:
        # The tables are far larger than the n-grams, and quick to build again.
        return type(self), (self.vocabulary,)

    def _count(self, texts: Sequence[str]) -> RowCounts:
        lowercase = self._config.lowercase
        points = code_points(texts)
        characters = Packed(np.empty(0, np.uint32), np.zeros(len(texts) + 1, np.int64))
        words = characters
        if self.vocabulary.words:
            cased, kinds = characters_of(texts, points, lowercase != "none")
            words = self._lexicon.tokenize(cased, kinds)
        if self.vocabulary.characters:
            if self.vocabulary.words and lowercase != "words":  # Both kinds of n-gram read the text in the same case.
                characters = cased
            else:
                characters, _ = characters_of(texts, points, lowercase == "all")
        return self._trie.count(characters, words)


def _read_only(array: Array, dtype: type[np.floating[Any]]) -> Array:
    """A read-only view, since numba would compile a kernel once for writable arrays and again for others."""
    view = np.asarray(array, dtype, order="C").view()
    view.setflags(write=False)
    return view


def _batches(texts: Sequence[str]) -> Iterator[slice]:
    """Runs of texts with about `_BATCH_CHARACTERS` characters in all."""
    first = 0
    size = 0
    for stop, text in enumerate(texts, 1):
        size += len(text) + 1
        if size >= _BATCH_CHARACTERS:
            yield slice(first, stop)
            first = stop
            size = 0
    if size:
        yield slice(first, None)


@compiled_in_order
def _multiply(
    counts: Array,
    columns: Array,
    starts: Array,
    idf: Array,
    weights: Array,
    sublinear: bool,
    power: int,
    values: Array,
    outputs: Array,
) -> None:
    """Fill `outputs` with the normalised tf-idf rows times `weights`; `values` is scratch space.

    The sums are unrolled, 16 or 4 outputs at a time, so that they stay in registers while a row's entries pass.
    """
    width = weights.shape[1]
    for text in range(len(starts) - 1):
        begin = np.uint64(starts[text])
        end = np.uint64(starts[text + 1])
        total = 0.0
        for entry in range(begin, end):
            count = counts[entry]
            frequency = float(count)
            if sublinear:
                frequency = _SUBLINEAR_TF[count] if count < len(_SUBLINEAR_TF) else 1 + np.log(frequency)
            value = frequency * idf[columns[entry]]
            values[entry] = value
            if width >= len(_LANES):
                prefetch(weights, columns[entry] * width, (columns[entry] + 1) * width)
            total += value * value if power == 2 else abs(value)
        # The last pass may repeat some outputs of the pass before it.
        if width >= len(_LANES):
            for first in range(0, width, len(_LANES)):
                first = min(first, width - len(_LANES))
                sums = outputs[text, first:]
                gather_from_cache(weights[:, first:], columns, values, sums, starts[text], starts[text + 1], _LANES)
        else:
            for first in range(0, width, 4):
                output_0 = np.uint64(first)
                output_1 = np.uint64(min(first + 1, width - 1))
                output_2 = np.uint64(min(first + 2, width - 1))
                output_3 = np.uint64(min(first + 3, width - 1))
                sum_0 = 0.0
                sum_1 = 0.0
                sum_2 = 0.0
                sum_3 = 0.0
                for entry in range(begin, end):
                    value = values[entry]
                    row = weights[columns[entry]]
                    sum_0 += value * row[output_0]
                    sum_1 += value * row[output_1]
                    sum_2 += value * row[output_2]
                    sum_3 += value * row[output_3]
                outputs[text, output_0] = sum_0
                outputs[text, output_1] = sum_1
                outputs[text, output_2] = sum_2
                outputs[text, output_3] = sum_3
        if power and total > 0:
            scale = 1 / (np.sqrt(total) if power == 2 else total)
            for output in range(width):
                outputs[text, output] *= scale
