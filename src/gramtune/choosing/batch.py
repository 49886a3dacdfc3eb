"""Choosing a batch in one pass over the pool: a fifth at random, and the rest by a strategy.

Chance is a hash of each text and the study's seed. So every batch goes on in the same random order of the pool, and
the texts at the front of that order can be reserved for it, even if the pool's file is sorted or grows.
"""

import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gramtune.choosing.covering import covering_rows
from gramtune.choosing.shortlist import Candidates, Shortlist
from gramtune.choosing.strategies import RANDOM_SHARE, Strategy
from gramtune.data.cells import Cells
from gramtune.data.copies import has_earlier_copy
from gramtune.data.corpus import Corpus
from gramtune.data.documents import unlabelled_corpus
from gramtune.data.hashes import text_hashes
from gramtune.data.picks import MODEL, RANDOM
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import GramtuneWarning
from gramtune.studyfile.schema import Data

_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Known(NamedTuple):
    """What a study has already.

    Attributes:
        fingerprints: of its texts.
        tested: its test rows, if they have groups. A picked row of such a group could not be learnt from.
    """

    fingerprints: Array
    tested: Corpus | None = None


class Chosen(NamedTuple):
    """The rows of one document of the batch, and its `picked_by`."""

    cells: Cells
    picked_by: str


def choose_batch(
    pool: Iterable[Cells], data: Data, size: int, strategy: Strategy | None, known: Known, seed: int
) -> list[Chosen]:
    """Up to `size` documents. The random ones are spread evenly, so that the first part of a batch is a batch too.

    Args:
        pool: its rows, part by part.
        strategy: None for a batch that is all random.
    """
    random_count = max(round(RANDOM_SHARE * size), 1) if strategy else size
    pick_count = size - random_count
    drawn = Shortlist(size, known.fingerprints, data.document)  # More are drawn if too few can be picked.
    ranked = None
    if strategy and pick_count:
        candidate_count = max(strategy.candidates_per_pick * pick_count, strategy.fewest_candidates)
        ranked = Shortlist(candidate_count + random_count, known.fingerprints, data.document)

    for cells in pool:
        with warnings.catch_warnings(action="ignore", category=GramtuneWarning):  # Empty texts are simply not chosen.
            corpus = unlabelled_corpus([cells], data)
        draws = np.where(corpus.has_text, _draws(corpus, seed), np.inf)
        drawn.offer(cells, corpus, draws)
        if strategy and ranked:
            ranks = strategy.ranking(corpus) if strategy.ranking else draws
            may_be_picked = np.isfinite(draws) & (draws >= strategy.reserved_share)
            if known.tested:
                may_be_picked &= ~corpus.shares_a_group_with(known.tested)
            ranked.offer(cells, corpus, np.where(may_be_picked, ranks, np.inf))

    random = drawn.best()
    if not random:
        return []
    candidates = ranked.best() if ranked else None
    if not strategy or not candidates:
        return _interleaved(random.cells, [])
    # The random rows come first, so that they do not depend on the picks.
    sample = random.first(random_count)
    candidates = _after(sample, candidates, known)
    if strategy.candidates_per_pick > 1:
        candidates = candidates.take(covering_rows(candidates.corpus.texts, pick_count))
    picks = candidates.first(pick_count)
    further = _after(sample + picks, random, known).first(size - len(sample) - len(picks))
    return _interleaved((sample + further).cells, picks.cells)


def _draws(corpus: Corpus, seed: int) -> Array:
    """For each document, a number from 0 to 1 that looks random, and depends only on its text and the seed."""
    hashes = text_hashes(map("\n".join, corpus.parts)) ^ text_hashes([f"seed {seed}"])
    return np.asarray(hashes * _MIXER / 2.0**64)


def _after(chosen: Candidates, candidates: Candidates, known: Known) -> Candidates:
    """The candidates that are neither among the `chosen`, nor near copies of those."""
    is_copy = has_earlier_copy((chosen + candidates).fingerprints, known.fingerprints)
    return candidates.take(~is_copy[len(chosen) :])


def _interleaved(random: Iterable[Cells], picks: Iterable[Cells]) -> list[Chosen]:
    placed = []
    for picked_by, documents in ((MODEL, list(picks)), (RANDOM, list(random))):
        for number, cells in enumerate(documents):
            placed.append(((number + 0.5) / len(documents), Chosen(cells, picked_by)))
    return [chosen for _, chosen in sorted(placed, key=lambda entry: entry[0])]
