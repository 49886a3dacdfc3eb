"""Choosing the n-grams of a compact model, for each fold and for the final training set."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gramtune.console import ProgressBar
from gramtune.ngrams.common import CommonNgrams, KeptNgrams, Subset
from gramtune.processes import map_in_pool
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import FeatureConfig
from gramtune.variants.cache import SharedCache, name_for
from gramtune.variants.compact.cut import FEWEST_NGRAMS, Probe, Size, smallest_sufficient_size
from gramtune.variants.compact.limits import NgramLimits
from gramtune.variants.inputs import TrainSet

_MOST_WEIGHTS = 250_000_000  # without `max_ngrams`; the loaded model then takes up to 1 GB
_ENOUGH_HELD_OUT = 4000  # rows on which to judge a cut
_CHARACTERS_WORTH_FORKING = 2_000_000  # times the outputs; smaller probes are done before a process has started


class NgramChoice:
    """One count of the tuning texts, and the n-grams that each training set keeps of it.

    Each training set chooses by its own documents alone, so its outputs for the others are honest. Only the number of
    n-grams is the same for all. Every choice is deterministic, so the cache only saves time.

    Args:
        config: says which n-grams are counted.
        folds: the training set of each fold, with the numbers of the documents that it holds out.
        final_training: the training set of the model that ships.
        key: tells these documents and limits from any others in the cache.
    """

    def __init__(
        self,
        config: FeatureConfig,
        folds: Sequence[tuple[TrainSet, Array]],
        final_training: TrainSet,
        limits: NgramLimits,
        cache: SharedCache,
        key: str,
    ) -> None:
        self._config = config
        self._folds = folds
        self._final_training = final_training
        self._limits = limits
        self._cache = cache
        self._key = key
        self._pool = folds[0][0].pool
        self._kept: dict[int, KeptNgrams] = {}
        self._counts: dict[Subset, int] = {}

    def prepare(self, workers: int) -> None:
        """Choose for every fold now, so that forked workers inherit the choices."""
        _ = self.size  # Measuring the size also chooses the n-grams of some folds.
        missing = [(fold,) for fold in range(len(self._folds)) if fold not in self._kept]
        if sum(map(len, self._pool.corpus.texts)) * self._output_count < _CHARACTERS_WORTH_FORKING:
            workers = 1
        with ProgressBar("Choosing n-grams", len(missing)) as bar:
            _ = self._common  # Count the texts here, and not once in each process.
            chosen = map_in_pool(_chosen_in_fold, self, missing, workers, lambda _: bar.advance())
        for (fold,), ngrams in zip(missing, chosen, strict=True):
            self._kept[fold] = _uncut(self._common, self._folds[fold][0]).only(ngrams)
        _ = self.of_final_training  # Each trial records its size, and should not hold up the search for that.
        self._common.counts.release_buffers()

    def of_fold(self, fold: int) -> KeptNgrams:
        if fold not in self._kept:
            self._kept[fold] = self._choose(self._common, self._folds[fold][0], self._cache_name(fold))
        return self._kept[fold]

    @cached_property
    def of_final_training(self) -> KeptNgrams:
        return self._choose(self._common, self._final_training, self._cache_name("final"))

    def of_training(self, train: TrainSet) -> KeptNgrams:
        """The n-grams of any training set. If it has documents of its own, they are counted anew."""
        if train.pool.corpus is not self._pool.corpus:
            common = CommonNgrams(train.pool.corpus.texts, self._config, self._limits.min_texts)
            return self._choose(common, train, None)
        if np.array_equal(train.rows, self._final_training.rows):
            return self.of_final_training
        return self._choose(self._common, train, None)

    def count(self, subset: Subset) -> int:
        """How many n-grams of the subset the final model has."""
        if subset not in self._counts:
            self._counts[subset] = self.of_final_training.count(subset)
        return self._counts[subset]

    @cached_property
    def size(self) -> Size:
        """The user's `max_ngrams`, or else as few n-grams as lose next to nothing out of fold."""
        if self._limits.max_ngrams:
            return Size(self._limits.max_ngrams)
        name = self._cache_name("size")
        if (stored := self._cache.get(name)) is not None:
            return Size(int(stored[0]), float(stored[1]))
        size = self._measured_size()
        self._cache.put(name, np.array(size))
        return size

    def _measured_size(self) -> Size:
        most = _MOST_WEIGHTS // self._output_count
        if len(self._common.columns) <= FEWEST_NGRAMS:
            return Size(most)
        probes: dict[int, Probe] = {}
        with ProgressBar("Finding how many n-grams to keep", 1):
            for fold in reversed(range(len(self._folds))):  # With `date`, the last folds are most like the final fit.
                train, held_out = self._folds[fold]
                probes[fold] = Probe(train, _uncut(self._common, train), held_out)
                if sum(len(probe.held_out) for probe in probes.values()) >= _ENOUGH_HELD_OUT:
                    break
            size = smallest_sufficient_size(list(probes.values()), train, most)
        for fold, probe in probes.items():
            self._kept[fold] = probe.cut(size.ngrams)
            self._cache.put(self._cache_name(fold), self._kept[fold].ngrams)
        return size

    def _choose(self, common: CommonNgrams, train: TrainSet, cache_name: str | None) -> KeptNgrams:
        size = self.size.ngrams
        uncut = _uncut(common, train)
        if len(uncut) <= size:
            return uncut
        if cache_name and (stored := self._cache.get(cache_name)) is not None:
            return uncut.only(stored)
        kept = Probe(train, uncut, held_out=np.zeros(0, np.int64)).cut(size)
        if cache_name:
            self._cache.put(cache_name, kept.ngrams)
        common.counts.release_buffers()
        return kept

    @cached_property
    def _common(self) -> CommonNgrams:
        return CommonNgrams(self._pool.corpus.texts, self._config, self._limits.min_texts)

    @property
    def _output_count(self) -> int:
        task = self._pool.task
        return sum(map(task.score_columns, task.output_names))

    def _cache_name(self, part: int | str) -> str:
        return name_for(self._key, self._config, part)

    def __reduce__(self) -> tuple[object, ...]:
        """Where workers cannot fork, each counts the texts again."""
        known = {"size": self.size} if "size" in vars(self) else {}
        arguments = (self._config, self._folds, self._final_training, self._limits, self._cache, self._key)
        return type(self), arguments, known


def _uncut(common: CommonNgrams, train: TrainSet) -> KeptNgrams:
    """All the n-grams that `min_texts` unrelated training texts have. Equal texts also count once in the idf."""
    corpus = train.pool.corpus
    rows = np.flatnonzero(train.rows)
    _, firsts = np.unique(corpus.first_equals[rows], return_index=True)
    is_distinct = np.zeros(len(corpus), bool)
    is_distinct[rows[firsts]] = True
    return common.of_training(is_distinct, corpus.relations)


def _chosen_in_fold(choice: NgramChoice, fold: int) -> Array:
    return choice.of_fold(fold).ngrams
