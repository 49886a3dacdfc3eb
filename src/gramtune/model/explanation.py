"""The n-grams behind a model, and behind one prediction."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.member import NO_CLASS, Member, PredictBatch, Terms
from gramtune.model.ensemble import Ensemble
from gramtune.runtime.features import Ngram
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.steps import Weights
from gramtune.tasks.base import Task

_VISIBLE = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥", "\N{NO-BREAK SPACE}": "⍽"})

Term = tuple[Ngram, float]


class Evidence(NamedTuple):
    """The terms for and against one class or a high number. `terms` are sorted from the highest value down."""

    title: str
    intercept: float
    terms: list[Term]

    def for_and_against(self, top_n: int) -> tuple[list[Term], list[Term]]:
        """The `top_n` strongest terms on each side."""
        highest = self.terms[:top_n]
        lowest = self.terms[::-1][:top_n]
        return [term for term in highest if term[1] > 0], [term for term in lowest if term[1] < 0]


def visible(ngram: Ngram) -> str:
    return ngram.text.translate(_VISIBLE)


def strongest(ensemble: Ensemble, top_n: int, is_wanted: Callable[[Ngram], bool]) -> list[Evidence]:
    """Each output's `top_n` highest and lowest weights of wanted n-grams, from its target's first member with any."""
    evidence = []
    covered = set[str]()
    for member, _ in ensemble.members:
        if not covered.issuperset(member.target.targets) and (terms := member.strongest(top_n)):
            covered.update(member.target.targets)
            wanted = np.flatnonzero([is_wanted(ngram) for ngram in terms.ngrams])
            for output, codes in enumerate(_codes_by_output(terms)):
                rows = wanted[np.argsort(-terms.values[wanted, output], kind="stable")]
                if len(rows) > 2 * top_n:
                    rows = np.concatenate([rows[:top_n], rows[-top_n:]])
                weights = [(terms.ngrams[row], float(terms.values[row, output])) for row in rows]
                evidence.append(Evidence(_title(member.task, codes), float(terms.intercepts[output]), weights))
    return evidence


def ngrams_toward(ensemble: Ensemble, document: Corpus, name: str, signs: Mapping[int, int]) -> Iterator[Ngram]:
    """The document's n-grams that most raise the scores of the class codes with the sign +1, and lower the others.

    They are those of the first n-gram member for the target, since asking every member would take far longer.
    A piece of an n-gram that is already listed is left out, and one or two characters come last, as they say little.
    """
    task = ensemble.task
    batch = PredictBatch(document)
    totals = defaultdict[Ngram, float](float)
    covered = set[str]()
    for member, weights in ensemble.members:
        # With a model for each part, a sum has the n-grams of them all.
        adds_to_it = name in weights or name not in task.targets
        is_usable = member.task.numeric == task.numeric
        is_new = covered.isdisjoint([name, *member.target.targets])
        if adds_to_it and is_usable and is_new and (terms := member.contributions(batch)):
            covered.update(member.target.targets)
            columns = task.score_columns(name)
            values = [sign * _terms_of_class(terms, name, code, columns) for code, sign in signs.items()]
            for ngram, value in zip(terms.ngrams, np.sum(values, axis=0).tolist(), strict=True):
                totals[ngram] += value
    chosen: list[Ngram] = []
    pushing = [one for one, value in _sorted(totals.items()) if value > 0 and one.text.strip() and one.kind != "input"]
    for ngram in sorted(pushing, key=lambda ngram: ngram.kind == "characters" and len(ngram.text) < 3):
        text = ngram.text.strip().lower()
        if not any(text in other.text.lower() or other.text.strip().lower() in text for other in chosen):
            chosen.append(ngram)
            yield ngram


def explain(ensemble: Ensemble, document: Corpus) -> tuple[Prediction, list[Evidence]]:
    """The prediction of one document, and the members' weighted contributions to the scores that it rests on."""
    batch = PredictBatch(document)
    prediction = ensemble.predict(document)
    parts_of = _parts_of_a_vote if ensemble.steps.combiner == "vote" else _parts_of_a_sum
    totals = defaultdict[str, defaultdict[Ngram, float]](lambda: defaultdict(float))
    intercepts = defaultdict[str, float](float)
    for member, weights in ensemble.members:
        for weight, part in parts_of(ensemble.task, prediction, member, weights, batch):
            intercepts[part.title] += weight * part.intercept
            for ngram, value in part.terms:
                totals[part.title][ngram] += weight * value
    return prediction, [Evidence(title, intercepts[title], _sorted(totals[title].items())) for title in intercepts]


def _parts_of_a_vote(
    task: Task, prediction: Prediction, member: Member, weights: Weights, batch: PredictBatch
) -> Iterator[tuple[float, Evidence]]:
    """The member's outputs that stand for the predicted classes, or its only output."""
    if terms := member.contributions(batch):
        for output, codes in enumerate(_codes_by_output(terms)):
            if len(terms.intercepts) == 1 or all(prediction.values[name][0] == code for name, code in codes.items()):
                values = list(zip(terms.ngrams, terms.values[:, output].tolist(), strict=True))
                yield weights[next(iter(codes))], Evidence(_title(task, codes), float(terms.intercepts[output]), values)


def _parts_of_a_sum(
    task: Task, prediction: Prediction, member: Member, weights: Weights, batch: PredictBatch
) -> Iterator[tuple[float, Evidence]]:
    """The member's linear score of each predicted value. Whatever its terms leave unexplained goes to the intercept."""
    terms = member.contributions(batch)
    output = member.output(batch)
    for name, weight in weights.items():
        scores = output.linear_scores(name, task)[0]
        for code in task.tables.explained_codes(prediction, name):
            values = [(Ngram("model", member.title), float(scores[code]))]
            if terms and member.task.numeric == task.numeric:
                values = list(zip(terms.ngrams, _terms_of_class(terms, name, code, len(scores)).tolist(), strict=True))
            intercept = float(scores[code]) - sum(value for _, value in values)
            yield weight, Evidence(_title(task, {name: code}), intercept, values)


def _terms_of_class(terms: Terms, name: str, code: int, classes: int) -> Array:
    """(features,) the terms of the highest output for that class."""
    codes = terms.codes.get(name, np.zeros(1))  # A member of one numeric target also adds to the targets' sum.
    if not len(outputs := np.flatnonzero(codes == code)):
        # A model of two classes may have only the other class's output, which is this one's negated.
        return -terms.values[:, 0] if classes == 2 else np.zeros(len(terms.ngrams))
    return terms.values[:, outputs[(terms.values.sum(axis=0) + terms.intercepts)[outputs].argmax()]]


def _codes_by_output(terms: Terms) -> list[dict[str, int]]:
    return [
        {name: int(codes[output]) for name, codes in terms.codes.items() if codes[output] != NO_CLASS}
        for output in range(terms.values.shape[1])
    ]


def _title(task: Task, codes: Mapping[str, int]) -> str:
    titles = (name if task.numeric else f"{name} = {task.class_labels(name)[code]}" for name, code in codes.items())
    return ", ".join(titles)


def _sorted(terms: Iterable[Term]) -> list[Term]:
    return sorted(terms, key=lambda term: -term[1])
