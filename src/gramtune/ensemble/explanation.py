"""The n-grams behind a model, and behind one prediction."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gramtune.data.corpus import Corpus
from gramtune.ensemble.model import Ensemble
from gramtune.features.matches import Ngram
from gramtune.variants.tasks.base import Head, Output, Task
from gramtune.variants.tasks.classification import Classification

_VISIBLE = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥", "\N{NO-BREAK SPACE}": "⍽"})


class Evidence(NamedTuple):
    """What speaks for one class, or for a high number. `terms` are sorted from the highest value down."""

    title: str
    intercept: float
    terms: list[tuple[Ngram, float]]

    def extremes(self, most: int) -> tuple[list[tuple[Ngram, float]], list[tuple[Ngram, float]]]:
        """The strongest terms for, and against."""
        return [term for term in self.terms[:most] if term[1] > 0], [
            term for term in self.terms[::-1][:most] if term[1] < 0
        ]


def visible(ngram: Ngram) -> str:
    return ngram.text.translate(_VISIBLE)


def strongest(ensemble: Ensemble, most: int) -> list[Evidence]:
    """The weights of each head's best member."""
    found = []
    for head, (member, *_) in ensemble.by_head.items():
        if terms := ensemble.variant.strongest(member, ensemble.index, most):
            for column, codes in enumerate(terms.outputs):
                weights = zip(terms.ngrams, terms.values[:, column].tolist(), strict=True)
                found.append(Evidence(_title(ensemble.task, head, codes), terms.intercepts[column], _sorted(weights)))
    return found


def explain(ensemble: Ensemble, text: str) -> tuple[Output, list[Evidence]]:
    """The prediction, and the members' mean contributions to each output that it rests on."""
    corpus = Corpus.of_parts([(text,)])
    query, predicted = ensemble.variant.query(corpus, ensemble.task, ensemble.index), ensemble.predict(corpus)
    totals = defaultdict[str, defaultdict[Ngram, float]](lambda: defaultdict(float))
    intercepts = defaultdict[str, list[float]](list)
    for member in ensemble.members:
        if terms := ensemble.variant.contributions(member, query):
            for column, codes in enumerate(terms.outputs):
                if len(terms.outputs) == 1 or all(predicted.values[name][0] == code for name, code in codes.items()):
                    title = _title(ensemble.task, member.head, codes)
                    intercepts[title].append(float(terms.intercepts[column]))
                    for ngram, value in zip(terms.ngrams, terms.values[:, column].tolist(), strict=True):
                        totals[title][ngram] += value
    return predicted, [
        Evidence(
            title, sum(own) / len(own), _sorted((ngram, total / len(own)) for ngram, total in totals[title].items())
        )
        for title, own in intercepts.items()
    ]


def _title(task: Task, head: Head, codes: Mapping[str, int]) -> str:
    if isinstance(task, Classification):
        return ", ".join(f"{name} = {task.classes[name][code]}" for name, code in codes.items())
    return head.name


def _sorted(terms: Iterable[tuple[Ngram, float]]) -> list[tuple[Ngram, float]]:
    return sorted(terms, key=lambda term: -term[1])
