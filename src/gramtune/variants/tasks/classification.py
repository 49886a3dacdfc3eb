"""Targets with classes, and voting on them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from gramtune import metrics
from gramtune.arrays import Array
from gramtune.data.cells import TRUTH, objects
from gramtune.data.corpus import Corpus
from gramtune.errors import InputError, quoted
from gramtune.studyfile.schema import Data
from gramtune.variants.tasks.base import Head, Output, Scores, Task

MOST_CLASSES = 1000
METRICS = ["macro-f1", "weighted-f1", "accuracy", "macro-pr-f1"]


def joint(columns: Sequence[Array]) -> Array:
    """One code for each combination of codes, in their sorted order. A single column stays as it is."""
    codes = columns[0]
    for column in columns[1:]:
        codes = np.unique(codes * (column.max() + 1) + column, return_inverse=True)[1]
    return codes


def paired(gold: Mapping[str, Array], output: Output, names: Sequence[str]) -> tuple[Array, Array]:
    """The gold and the predicted combinations of `names`, in the same codes."""
    codes = joint([np.concatenate([gold[name], output.values[name]]) for name in names])
    return codes[: len(codes) // 2], codes[len(codes) // 2 :]


@dataclass(frozen=True)
class Classification(Task):
    """A class's code is its place in `classes`; `positives` holds one for each target with two classes."""

    numeric = False
    classes: dict[str, list[str]]
    positives: dict[str, int]

    @classmethod
    def learn(cls, tuning: Corpus, data: Data, folder: Path) -> Self:
        classes = {name: sorted(set(tuning.targets[name])) for name in data.targets}
        for name, labels in classes.items():
            check_classes(name, labels, len(tuning))
        binary = {name: labels for name, labels in classes.items() if len(labels) == 2}
        if data.positive is not None and all(find_label(labels, data.positive) is None for labels in binary.values()):
            raise InputError(
                f"`positive` is {data.positive!r}, but no target with two classes has that label; the labels "
                f"are {quoted(label for labels in classes.values() for label in labels)}. Mend or remove it."
            )
        positives = {}
        for name, labels in binary.items():
            found = (find_label(labels, wanted) for wanted in (data.positive or "yes", "yes"))
            positives[name] = next((code for code in found if code is not None), 1)
        return cls(data.targets, classes, positives)

    @property
    def goals(self) -> list[Head]:
        return [Head(tuple(self.targets))]

    @property
    def views(self) -> dict[str, Sequence[str]]:
        """What is scored: the combination of the targets, and each alone."""
        return {self.goals[0].name: self.targets} | {name: [name] for name in self.targets}

    def metrics(self, heads: Sequence[Head]) -> list[str]:
        return METRICS + ["f1"] * all(self._positive(head.targets) is not None for head in heads)

    @property
    def positive_labels(self) -> dict[str, str]:
        return {name: self.classes[name][code] for name, code in self.positives.items()}

    def identity(self) -> dict[str, object]:
        return {"positive": self.positive_labels}

    def labels(self, corpus: Corpus, name: str) -> list[str]:
        """The classes by code, followed by any that only `corpus` has."""
        return self.classes[name] + sorted(set(corpus.targets[name]) - set(self.classes[name]))

    def gold(self, corpus: Corpus) -> dict[str, Array]:
        codes = {name: {label: code for code, label in enumerate(self.labels(corpus, name))} for name in self.targets}
        return {name: np.array([codes[name][label] for label in corpus.targets[name]]) for name in self.targets}

    def strata(self, corpus: Corpus) -> Array:
        return joint(list(self.gold(corpus).values()))

    def concerns(self, tuning: Corpus, heads: Sequence[Head], folds: Array) -> Iterator[str]:
        gold, rare = self.gold(tuning), []
        for head in heads:
            _, firsts, codes, sizes = np.unique(joint([gold[name] for name in head.targets]), True, True, True)
            if len(sizes) > MOST_CLASSES:
                raise InputError(
                    f"The targets {quoted(head.targets)} form {len(sizes):,} combinations, over the limit of "
                    f"{MOST_CLASSES:,} classes. Use `svm-independent`, or fewer targets."
                )
            spread = np.bincount(np.unique(codes * len(folds) + folds) // len(folds))
            for row in firsts[(sizes <= folds.max()) | (spread == 1)]:
                rare.append(" + ".join(self.classes[name][gold[name][row]] for name in head.targets))
        if rare:
            yield (
                f"Some classes have fewer rows than there are folds, or lie in one fold: {quoted(rare, most=5)}. "
                "A fold whose training part lacks a class cannot predict it, and scores 0 on it."
            )

    def test_concerns(self, test: Corpus) -> Iterator[str]:
        for name, codes in self.gold(test).items():
            if len(unseen := test.targets[name][codes >= len(self.classes[name])]):
                yield (
                    f"{len(unseen):,} of the {len(test):,} test labels of {name!r} never occur in training, so they "
                    f"count as errors: {quoted(sorted(set(unseen)), most=5)}. "
                    f"The classes are {quoted(self.classes[name], most=5)}."
                )

    def judge(self, metric: str, corpus: Corpus, head: Head) -> Callable[[Output], float]:
        gold, weights, positive = self.gold(corpus), self.weights(corpus), self._positive(head.targets)
        return lambda output: metrics.label_scores(*paired(gold, output, head.targets), weights, positive)[metric]

    def combine(self, outputs: Iterable[Output]) -> Output:
        """A majority vote on the combination. Among tied labels, that of the best-ranked member wins."""
        votes, totals = [], dict[str, Array]()
        for output in outputs:
            votes.append(np.column_stack(list(output.values.values())))
            totals = {name: totals.get(name, 0.0) + scores.astype(float) for name, scores in output.scores.items()}
        ballots = np.array(votes)
        support = np.array([(ballots == vote).all(axis=2).sum(axis=0) for vote in votes])
        winners = ballots[support.argmax(axis=0), np.arange(ballots.shape[1])]
        return Output(
            dict(zip(totals, winners.T, strict=True)), {name: total / len(votes) for name, total in totals.items()}
        )

    def measure(self, corpus: Corpus, output: Output) -> Callable[[Array], Scores]:
        gold = self.gold(corpus)
        views = {view: (*paired(gold, output, names), self._positive(names)) for view, names in self.views.items()}
        return lambda rows: {
            view: metrics.label_scores(truth[rows], predicted[rows], positive=positive)
            for view, (truth, predicted, positive) in views.items()
        }

    def errors(self, corpus: Corpus, output: Output, goal: Head) -> Array:
        wrong: Array = np.not_equal(*paired(self.gold(corpus), output, goal.targets))
        return wrong

    def baseline(self, tuning: Corpus, size: int) -> tuple[str, Output]:
        gold, codes = self.gold(tuning), self.strata(tuning)
        row = (codes == np.bincount(codes).argmax()).argmax()
        return "always the commonest class", Output({name: np.full(size, gold[name][row]) for name in gold})

    def columns(self, output: Output) -> dict[str, Array]:
        labels = {f"predicted_{name}": objects(self.classes[name])[codes] for name, codes in output.values.items()}
        return labels | {
            f"score_{name}": output.scores[name][np.arange(len(codes)), self.positives.get(name, codes)]
            for name, codes in output.values.items()
        }

    def _positive(self, names: Sequence[str]) -> int | None:
        return self.positives.get(names[0]) if len(names) == 1 else None


def find_label(labels: Sequence[str], wanted: str) -> int | None:
    """The place of `wanted`, or of another way to write the same yes or no."""
    if wanted.strip() in labels:
        return labels.index(wanted.strip())
    truths = [TRUTH.get(label.casefold()) for label in labels]
    truth = TRUTH.get(wanted.casefold())
    return truths.index(truth) if truth is not None and truth in truths else None


def check_classes(name: str, labels: Sequence[str], rows: int) -> None:
    if len(labels) == 1:
        raise InputError(f"The target {name!r} has one class, {labels[0]!r}; a classifier needs at least two.")
    like_ids = len(labels) > max(rows * 0.8, 9)
    if like_ids or len(labels) > MOST_CLASSES:
        causes = ["looks like an id column"] * like_ids
        causes += [f"is over the limit of {MOST_CLASSES:,} classes"] * (len(labels) > MOST_CLASSES)
        raise InputError(
            f"The target {name!r} has {len(labels):,} different values in {rows:,} rows, so it "
            f"{' and '.join(causes)}. Name the column with the classes, or use `ridge` for numbers."
        )
