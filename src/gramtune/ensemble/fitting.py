"""Choosing the best trials and fitting them again, with or without adaptation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.ensemble.model import Ensemble, batches, concatenate
from gramtune.metrics import MINIMISED
from gramtune.variants.contract import Member, Problem, Result, Training, Variant
from gramtune.variants.tasks.base import Head, Output

Chosen = Mapping[Head, Sequence[Result]]


def best_results(results: Sequence[Result], metric: str, count: int) -> list[Result]:
    """The best `count` with distinct parameters; of two that tie, the lower slot."""
    sign = 1 if metric in MINIMISED else -1
    distinct: dict[object, Result] = {}
    for result in sorted(results, key=lambda result: (sign * result.score, result.slot)):
        distinct.setdefault(frozenset(result.params.items()), result)
    return list(distinct.values())[:count]


class Fitter:
    """Fits the chosen trials on any part of the tuning documents, counting their n-grams once.

    Args:
        unlabelled: further documents to adapt on, which are numbered after the tuning ones.
        advance: told of each batch of members fitted.
    """

    def __init__(
        self, variant: Variant, problem: Problem, chosen: Chosen, unlabelled: Corpus | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> None:  # fmt: skip
        self._variant, self._problem, self._advance = variant, problem, advance
        self._picks = [(head, result.params) for head, results in chosen.items() for result in results]
        self._best = [(head, results[0].params) for head, results in chosen.items()]
        corpus = problem.corpus + replace(unlabelled, targets={}) if unlabelled else problem.corpus
        gold = {name: self._padded(values, corpus) for name, values in problem.task.gold(problem.corpus).items()}
        index = variant.index(corpus, [params for _, params in self._picks])
        self._all = Training(corpus, gold, np.ones(len(corpus), bool), problem.task, index, problem.seed)

    def fit(self, rows: Array, best_only: bool = False) -> Ensemble:
        """The ensemble of the tuning documents that the mask `rows` marks."""
        training = replace(self._all, rows=self._padded(rows, self._all.corpus))
        members = self._variant.fit(training, self._best if best_only else self._picks)
        self._advance(len(members))
        return Ensemble(self._variant, training.task, training.index, members)

    def adapt(self, ensemble: Ensemble, rows: Array, new_rows: Array) -> Ensemble:
        """Let each member of `fit(rows)` label the documents numbered `new_rows`, and learn from its surest."""
        outputs: list[list[tuple[dict[str, Array], Array | None]]] = [[] for _ in ensemble.members]
        for batch in batches(self._all.corpus.take(new_rows)):
            query = self._variant.query(batch, ensemble.task, ensemble.index)
            for member, own in zip(ensemble.members, outputs, strict=True):
                output = self._variant.predict(member, query)
                own.append((output.values, output.confident))

        members: list[Member] = []
        for member, own in zip(ensemble.members, outputs, strict=True):
            known, gold = self._padded(rows, self._all.corpus), dict(self._all.gold)
            known[new_rows] = np.concatenate([confident for _, confident in own])
            for name in member.head.targets:
                gold[name] = gold[name].copy()
                gold[name][new_rows] = np.concatenate([values[name] for values, _ in own])
            members += self._variant.fit(replace(self._all, gold=gold, rows=known), [(member.head, member.params)])
            self._advance(1)
        return replace(ensemble, members=members)

    def out_of_fold(self) -> Output:
        """Each tuning document's output from the best trial, fitted without its fold."""
        folds, corpus = self._problem.folds, self._problem.corpus
        outputs = [self.fit(~rows, best_only=True).predict(corpus.take(rows)) for rows in self._problem.fold_masks]
        return concatenate(outputs).take(np.argsort(np.argsort(folds, kind="stable")))

    @staticmethod
    def _padded(values: Array, corpus: Corpus) -> Array:
        return np.pad(values, (0, len(corpus) - len(values)))
