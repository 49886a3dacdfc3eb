"""Finding a rare class, from a sample that an older filter biased (Effland et al. 2018)."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from gramtune import metrics
from gramtune.arrays import Array
from gramtune.console import warn
from gramtune.data.cells import TRUTH
from gramtune.data.corpus import Corpus
from gramtune.data.delimited import lines
from gramtune.data.table import clean
from gramtune.errors import InputError, quoted
from gramtune.studyfile.schema import Data, Reading
from gramtune.variants.tasks.base import Head, Output, Scores
from gramtune.variants.tasks.classification import METRICS, Classification, check_classes, find_label, joint

_HEADLINE_METRICS = ("f1", "precision", "recall", "average-precision")


@dataclass(frozen=True)
class Detection(Classification):
    """One target, whose class 1 is the positive one."""

    labels_keep_case = False
    selected_share: float | None
    stop_words: list[str]

    @classmethod
    def learn(cls, tuning: Corpus, data: Data, folder: Path) -> Self:
        if len(data.targets) > 1:
            raise InputError(
                f"The word-* variants take one target, but `targets` has {quoted(data.targets)}; keep one."
            )
        if data.selected and data.selected_share is None:
            raise InputError(
                f"`selected` is {data.selected!r}, so `selected_share` is needed too: the share of all texts that "
                "the filter selected. Set it under [data], or with --selected-share."
            )
        if data.selected_share is not None and not data.selected:
            raise InputError("`selected_share` needs `selected`, the column that marks the selected rows; add it.")

        (name,) = data.targets
        spellings = sorted(set(tuning.targets[name]))
        labels = sorted({TRUTH.get(label.casefold(), label): label for label in reversed(spellings)}.values())
        if len(labels) > 2:
            raise InputError(
                f"The target {name!r} has {len(labels):,} values ({quoted(labels, most=6)}), but the word-* "
                "variants take two. Mend the labels, or use `svm`."
            )
        check_classes(name, labels, len(tuning))
        if (positive := find_label(labels, data.positive or "yes")) is None:
            raise InputError(f"Set `positive` under [data] to the value of {name!r} to find: one of {quoted(labels)}.")
        classes = {name: [labels[1 - positive], labels[positive]]}
        return cls(data.targets, classes, {name: 1}, data.selected_share, _stop_words(data.stop_words, folder))

    def metrics(self, heads: Sequence[Head]) -> list[str]:
        return ["f1", *METRICS]

    def identity(self) -> dict[str, object]:
        digest = hashlib.sha256("\n".join(self.stop_words).encode()).hexdigest()[:12]
        words = f"{len(self.stop_words)} words ({digest})"
        return super().identity() | {"selected_share": self.selected_share, "stop_words": words}

    def labels(self, corpus: Corpus, name: str) -> list[str]:
        return self.classes[name]

    def gold(self, corpus: Corpus) -> dict[str, Array]:
        ((name, classes),) = self.classes.items()
        codes = {label: find_label(classes, label) for label in set(corpus.targets[name])}
        if strangers := sorted(label for label, code in codes.items() if code is None):
            raise InputError(
                f"The target {name!r} has the values {quoted(strangers)} besides {quoted(classes)}; mend them."
            )
        return {name: np.array([codes[label] for label in corpus.targets[name]])}

    def strata(self, corpus: Corpus) -> Array:
        return joint([super().strata(corpus), self.sampling_strata(corpus)])

    def sampling_strata(self, corpus: Corpus) -> Array:
        return np.asarray(corpus.extras.get("selected", np.zeros(len(corpus))), np.int64)

    def weights(self, corpus: Corpus) -> Array:
        if self.selected_share is None:
            return super().weights(corpus)
        return metrics.importance_weights(self.sampling_strata(corpus), self.selected_share)

    def concerns(self, tuning: Corpus, heads: Sequence[Head], folds: Array) -> Iterator[str]:
        yield from super().concerns(tuning, heads, folds)
        selected = self.sampling_strata(tuning)
        if self.selected_share and any(np.ptp(selected[folds == fold]) == 0 for fold in range(folds.max() + 1)):
            yield (
                "Some folds hold only selected or only complement rows. They get equal weights, so their scores "
                "describe that kind alone."
            )

    def measure(self, corpus: Corpus, output: Output) -> Callable[[Array], Scores]:
        ((name, gold),) = self.gold(corpus).items()
        predicted, scores, selected = (output.values[name], output.scores[name][:, 1], self.sampling_strata(corpus))
        if self.selected_share and "selected" not in corpus.extras:
            warn("A scored set lacks the `selected` column, so its rows get equal weights, as in a random sample.")
        elif self.selected_share and np.ptp(selected) == 0:
            kind = "selected" if selected[0] else "complement"
            warn(
                f"A scored set holds only {kind} rows. They get equal weights, so its scores describe that kind alone."
            )

        weights = self.weights(corpus)

        def weighted(rows: Array, weights: Array) -> dict[str, float]:
            area = metrics.average_precision(gold[rows], scores[rows], weights)
            return metrics.label_scores(gold[rows], predicted[rows], weights, 1) | {"average-precision": area}

        def both(rows: Array) -> Scores:
            result = weighted(rows, weights[rows])
            if self.selected_share:
                plain = weighted(rows, np.ones(len(rows)))
                result |= {f"plain-{metric}": plain[metric] for metric in _HEADLINE_METRICS}
            return {name: result}

        return both

    def baseline(self, tuning: Corpus, size: int) -> tuple[str, Output]:
        (name,) = self.targets
        return "always positive", Output({name: np.ones(size, np.int64)}, {name: np.ones((size, 2))})


def _stop_words(choice: str, folder: Path) -> list[str]:
    if choice == "none":
        return []
    if choice == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return sorted(ENGLISH_STOP_WORDS)
    if not (path := folder / Path(choice).expanduser()).is_file():
        raise InputError(f'`stop_words` must be "english", "none" or a file of words, and there is no file {path}.')
    return sorted({word for _, line in lines(path, str(path), Reading()) for word in clean(line).lower().split()})
