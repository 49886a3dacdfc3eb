"""All 19 blocks of n-grams of drama-speakers, against `CountVectorizer`."""

import numpy as np

from benchmarks.measuring import print_table, timed
from gramtune.ngrams.counting.counts import Counts
from gramtune.runtime.features import Stream
from tests import oracle

ORDERS = {Stream.CHARACTERS: 9, Stream.WORDS: 5, Stream.LOWER_WORDS: 5}


def run(bench):
    texts = bench.dataset("drama-speakers").tuning.texts[: 260 if bench.quick else None]
    Counts(texts[:2], ORDERS)  # The first call loads the compiled code, which must not be timed.
    ours, counts = timed(Counts, texts, ORDERS)
    blocks = [block for of_stream in counts.blocks.values() for block in of_stream]
    ngrams = sum(int(block.copies.sum(dtype=np.int64)) for block in blocks)

    plain = plain_ngrams = 0
    for counter in (oracle.character_counter(9), oracle.word_counter(5, False), oracle.word_counter(5, True)):
        seconds, matrix = timed(counter.fit_transform, texts)
        plain = plain + seconds
        plain_ngrams = plain_ngrams + matrix.shape[1]
    assert ngrams == plain_ngrams
    print_table(
        ["distinct n-grams", "gramtune, CPU s", "`CountVectorizer`", "ratio"], [(ngrams, ours, plain, plain / ours)]
    )
