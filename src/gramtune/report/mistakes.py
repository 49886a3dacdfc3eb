"""Error analysis: which documents a result gets wrong, what it takes them for, and on which n-grams."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import objects
from gramtune.data.corpus import Corpus
from gramtune.data.writing import spreadsheet_safe
from gramtune.model.ensemble import Ensemble
from gramtune.model.explanation import ngrams_toward, visible
from gramtune.tasks.base import Prediction, Task, TuningTarget
from gramtune.tasks.multilabel import MultiLabel

_CONFUSIONS_SHOWN, _EXAMPLES_OF_A_CONFUSION, _WORST_SHOWN = 10, 2, 10
_NGRAMS_SHOWN, _LONGEST_QUOTE = 5, 300
_NOTHING = "(none)"


class Mistake(NamedTuple):
    """One document's wrong value of one target.

    Attributes:
        size: the probability of the wrong decision, or for a number the absolute error.
        signs: by class code, +1 for a class that was wrongly given and −1 for one that was missed. A number has the
            code 0, and the sign of its error.
    """

    row: int
    gold: str | float
    predicted: str | float
    size: float
    signs: dict[int, int]


@dataclass(frozen=True)
class Example:
    """A mistake as the report shows it. `ngrams` are each a kind and a visible text."""

    id: str
    text: str
    gold: str | float
    predicted: str | float
    size: float
    ngrams: list[tuple[str, str]]


@dataclass(frozen=True)
class Confusion:
    gold: str
    predicted: str
    count: int
    examples: list[Example]


@dataclass(frozen=True)
class MistakeTable:
    """Of one target. `worst` are the most confident mistakes, or the largest errors."""

    count: int
    confusions: list[Confusion]
    worst: list[Example]


def find_mistakes(task: Task, corpus: Corpus, prediction: Prediction) -> dict[str, list[Mistake]]:
    """By target, the largest first."""
    names = [target.name for target in task.report_targets] if task.numeric else task.targets
    return {name: sorted(_mistakes(task, corpus, prediction, name), key=lambda one: -one.size) for name in names}


def mistake_table(
    ensemble: Ensemble, corpus: Corpus, name: str, mistakes: Sequence[Mistake], quote: bool
) -> MistakeTable:
    """Without `quote`, the examples have neither texts nor n-grams."""

    @cache
    def example(place: int) -> Example:
        row, gold, predicted, size, signs = mistakes[place]
        text = "\n".join(corpus.parts[row]) if quote else ""
        ngrams = ngrams_toward(ensemble, corpus.take(np.array([row])), name, signs, _NGRAMS_SHOWN) if quote else []
        shortened = text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 1] + "…"
        shown = [(one.kind, visible(one)) for one in ngrams]
        return Example(_id(corpus, row, quote), shortened, gold, predicted, size, shown)

    places = defaultdict[tuple[str, str], list[int]](list)
    # A set of labels with no other mistake makes the clearest example of a confusion.
    for place in sorted(range(len(mistakes)), key=lambda place: len(mistakes[place].signs)):
        for pair in _confused_pairs(ensemble.task, name, mistakes[place]):
            places[pair].append(place)
    commonest = sorted(places, key=lambda pair: (-len(places[pair]), pair))[:_CONFUSIONS_SHOWN]
    confusions = [
        Confusion(*pair, len(places[pair]), list(map(example, places[pair][:_EXAMPLES_OF_A_CONFUSION])))
        for pair in commonest
    ]
    return MistakeTable(len(mistakes), confusions, list(map(example, range(min(len(mistakes), _WORST_SHOWN)))))


def error_columns(task: Task, corpus: Corpus, mistakes: dict[str, list[Mistake]], quote: bool) -> dict[str, Array]:
    """The columns of errors.tsv, which people open in spreadsheets."""
    header = ["id", "text", "gold", "prediction", "confidence", "target", *["error"] * task.numeric]
    rows = [
        [_id(corpus, row, quote), "\n".join(corpus.parts[row]) * quote, gold, predicted]
        + (["", name, size * signs[0]] if task.numeric else [size, name])
        for name, of_target in mistakes.items()
        for row, gold, predicted, size, signs in of_target
    ]
    return {
        title: objects(spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in map(itemgetter(at), rows))
        for at, title in enumerate(header)
    }


def _id(corpus: Corpus, row: int, quote: bool) -> str:
    """Where the text column also tells the documents apart, an id would quote the text."""
    name: str = corpus.ids[row]
    return f"document {row + 1}" if not quote and name.strip() in map(str.strip, corpus.parts[row]) else name


def _mistakes(task: Task, corpus: Corpus, prediction: Prediction, name: str) -> Iterator[Mistake]:
    scored = task.scored_set_function(corpus, TuningTarget((name,)))(prediction)
    gold, predicted, labels, probabilities = scored.gold, scored.predicted, scored.labels, scored.probabilities
    for row in np.flatnonzero((gold != predicted).reshape(len(gold), -1).any(axis=1)).tolist():
        if labels is None or probabilities is None:
            error = float(predicted[row] - gold[row])
            yield Mistake(row, float(gold[row]), float(predicted[row]), abs(error), {0: 1 if error > 0 else -1})
        elif isinstance(task, MultiLabel):
            wrong = np.flatnonzero(gold[row] != predicted[row])
            size = np.abs(probabilities[row, wrong] - gold[row, wrong]).max()
            sets = (task.separator.join(labels[marks[row]]) for marks in (gold, predicted))
            yield Mistake(
                row, next(sets), next(sets), float(size), {int(code): -1 if gold[row, code] else 1 for code in wrong}
            )
        else:
            signs = {int(predicted[row]): 1, int(gold[row]): -1}
            yield Mistake(
                row, labels[gold[row]], labels[predicted[row]], float(probabilities[row, predicted[row]]), signs
            )


def _confused_pairs(task: Task, name: str, mistake: Mistake) -> list[tuple[str, str]]:
    """For sets of labels, each missed label is paired with each one that was given in its place."""
    if not isinstance(task, MultiLabel):
        return [] if task.numeric else [(str(mistake.gold), str(mistake.predicted))]
    missed, extra = (
        [task.class_labels(name)[code] for code, sign in mistake.signs.items() if sign == side] or [_NOTHING]
        for side in (-1, 1)
    )
    return list(product(missed, extra))
