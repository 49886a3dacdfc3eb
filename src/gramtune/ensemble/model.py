"""Members that predict together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.variants.contract import Member, TextIndex, Variant
from gramtune.variants.tasks.base import Head, Output, Task

BATCH_CHARACTERS = 500_000
BATCH_DOCUMENTS = 10_000


@dataclass(frozen=True)
class Ensemble:
    """Each head's members come best first."""

    variant: Variant
    task: Task
    index: TextIndex
    members: Sequence[Member]

    @property
    def by_head(self) -> dict[Head, list[Member]]:
        heads = dict.fromkeys(member.head for member in self.members)
        return {head: [member for member in self.members if member.head == head] for head in heads}

    def best_alone(self) -> "Ensemble":
        return replace(self, members=[members[0] for members in self.by_head.values()])

    def predict(self, corpus: Corpus) -> Output:
        """No document's output depends on the others, or on where the batches end."""
        return concatenate([self._predict_batch(batch) for batch in batches(corpus)])

    def table(self, corpus: Corpus, output: Output) -> dict[str, Array]:
        """The columns of predictions.tsv."""
        columns = {"id": corpus.ids} | self.task.columns(output)
        return columns | self.task.whole_set_columns(columns.__getitem__)

    def _predict_batch(self, corpus: Corpus) -> Output:
        query = self.variant.query(corpus, self.task, self.index)
        return self.task.merge(
            [
                self.task.combine(self.variant.predict(member, query) for member in members)
                for members in self.by_head.values()
            ]
        )


def batches(corpus: Corpus) -> Iterator[Corpus]:
    """Parts of the corpus whose n-grams fit in a few hundred megabytes."""
    sizes = np.array([max(len(text), BATCH_CHARACTERS // BATCH_DOCUMENTS) for text in corpus.texts])
    numbers = (np.cumsum(sizes) - sizes) // BATCH_CHARACTERS
    for rows in np.split(np.arange(len(corpus)), np.flatnonzero(np.diff(numbers)) + 1):
        yield corpus.take(rows)


def concatenate(outputs: Sequence[Output]) -> Output:
    values, scores = (
        {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        for tables in ([output.values for output in outputs], [output.scores for output in outputs])
    )
    return Output(values, scores)
