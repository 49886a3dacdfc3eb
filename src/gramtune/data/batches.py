"""Cutting documents into batches, so that predicting needs the same memory for any number of them."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gramtune.data.cells import Cells, matching_rows
from gramtune.data.corpus import Corpus
from gramtune.data.readers.table import Row, Table
from gramtune.runtime.errors import InputError
from gramtune.studyfile.schema import Data

BATCH_CHARACTERS = 500_000
BATCH_DOCUMENTS = 10_000

_NumberedRow = tuple[int, Row]


def corpus_batches(corpus: Corpus) -> Iterator[Corpus]:
    """Parts of the corpus whose n-grams fit in a few hundred megabytes."""
    lengths = np.fromiter(map(len, corpus.texts), np.int64)
    # Counting a short text as longer also limits the number of documents in a batch.
    sizes = np.maximum(lengths, BATCH_CHARACTERS // BATCH_DOCUMENTS)
    batch_numbers = (np.cumsum(sizes) - sizes) // BATCH_CHARACTERS
    starts = np.flatnonzero(np.diff(batch_numbers)) + 1
    if not len(starts):
        return iter([corpus])
    return map(corpus.take, np.split(np.arange(len(corpus)), starts))


def table_batches(open_table: Callable[[], Table], data: Data, columns: Sequence[str]) -> Iterator[Cells]:
    """The named columns of a table in batches of whole documents, which come in the order of their first rows."""
    table = open_table()
    places = {name: table.place(name) for name in columns}
    text_places = [places[name] for name in data.text]
    if data.document:
        documents = _whole_documents(table, open_table(), table.place(data.document))
    else:
        documents = ([row] for row in matching_rows(table))

    batch: list[_NumberedRow] = []
    characters = 0
    for count, rows in enumerate(documents):
        if batch and (count % BATCH_DOCUMENTS == 0 or characters >= 0.9 * BATCH_CHARACTERS):
            yield Cells.of_rows(table, batch, places)
            batch = []
            characters = 0
        batch += rows
        for _, (_, cells) in rows:
            for place in text_places:
                characters += len(cells[place])
    if not batch:
        raise InputError(f"{table.name} has no rows to predict.")
    yield Cells.of_rows(table, batch, places)


def _whole_documents(table: Table, first_pass: Table, place: int) -> Iterator[list[_NumberedRow]]:
    """The rows of each document. A first pass finds its last row, so that it is held in memory only until that row."""
    last_rows = {cells[place].strip(): number for number, (_, cells) in matching_rows(first_pass)}
    waiting: OrderedDict[str, list[_NumberedRow]] = OrderedDict()
    for number, row in matching_rows(table):
        _, cells = row
        waiting.setdefault(cells[place].strip(), []).append((number, row))
        while waiting:
            oldest = next(iter(waiting))
            if last_rows[oldest] > number:
                break
            yield waiting.pop(oldest)
