"""The n-grams behind a model, and behind one prediction."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.member import NO_CLASS, Member, PredictBatch, Terms
from gramtune.model.ensemble import Ensemble
from gramtune.runtime.arrays import Array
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
    """The n-gram with a visible sign for each kind of white space."""
    return ngram.text.translate(_VISIBLE)


def strongest(ensemble: Ensemble, top_n: int, is_wanted: Callable[[Ngram], bool]) -> list[Evidence]:
    """Each output's `top_n` highest and lowest weights of wanted n-grams, from its target's first member with any."""
    evidence = []
    covered: set[str] = set()
    for member, _ in ensemble.members:
        if covered.issuperset(member.target.targets):
            continue
        terms = member.strongest(top_n)
        if not terms:
            continue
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

    A piece of an n-gram that is already listed is left out. N-grams of one or two characters say little, and come last.
    """
    candidates = []
    for ngram, value in _sorted(_signed_totals(ensemble, document, name, signs).items()):
        if value > 0 and ngram.text.strip() and ngram.kind != "input":
            candidates.append(ngram)
    candidates.sort(key=lambda ngram: ngram.kind == "characters" and len(ngram.text) < 3)

    listed: list[str] = []
    for ngram in candidates:
        text = ngram.text.strip().lower()
        if not any(text in other or other in text for other in listed):
            listed.append(text)
            yield ngram


def _signed_totals(ensemble: Ensemble, document: Corpus, name: str, signs: Mapping[int, int]) -> dict[Ngram, float]:
    """Each n-gram's contributions to the classes in `signs`, added up with those signs.

    Only the target's first member with n-grams is asked, since asking every member would take far longer. For a sum
    of targets that have a member each, the first member of each target is asked.
    """
    task = ensemble.task
    batch = ensemble.batch(document)
    totals: dict[Ngram, float] = defaultdict(float)
    covered: set[str] = set()
    for member, weights in ensemble.members:
        adds_to_target = name in weights or name not in task.targets
        is_new = covered.isdisjoint([name, *member.target.targets])
        if not (adds_to_target and is_new and member.task.numeric == task.numeric):
            continue
        terms = member.contributions(batch)
        if not terms:
            continue
        covered.update(member.target.targets)
        classes = task.score_columns(name)
        by_class = [sign * _terms_of_class(terms, name, code, classes) for code, sign in signs.items()]
        for ngram, value in _named(terms, np.sum(by_class, axis=0)):
            totals[ngram] += value
    return totals


def explain(ensemble: Ensemble, document: Corpus) -> tuple[Prediction, list[Evidence]]:
    """The prediction of one document, and the members' weighted contributions to the scores that it rests on."""
    batch = ensemble.batch(document)
    prediction = ensemble.predict(document)
    if prediction.unfamiliar and not ensemble.reads_dense_inputs:
        return prediction, []
    parts_of = _parts_of_a_vote if ensemble.steps.combiner == "vote" else _parts_of_a_sum
    intercepts: dict[str, float] = defaultdict(float)
    totals: dict[str, dict[Ngram, float]] = defaultdict(lambda: defaultdict(float))
    for member, weights in ensemble.members:
        for weight, part in parts_of(ensemble.task, prediction, member, weights, batch):
            intercepts[part.title] += weight * part.intercept
            for ngram, value in part.terms:
                totals[part.title][ngram] += weight * value
    return prediction, [Evidence(title, intercepts[title], _sorted(totals[title].items())) for title in intercepts]


def _parts_of_a_vote(
    task: Task, prediction: Prediction, member: Member, weights: Weights, batch: PredictBatch
) -> Iterator[tuple[float, Evidence]]:
    """The member's outputs that stand for the predicted classes, or its only output, each with the member's weight."""
    terms = member.contributions(batch)
    if not terms:
        return
    for output, codes in enumerate(_codes_by_output(terms)):
        is_predicted = all(prediction.values[name][0] == code for name, code in codes.items())
        if is_predicted or len(terms.intercepts) == 1:
            first_target = next(iter(codes))
            values = _named(terms, terms.values[:, output])
            yield weights[first_target], Evidence(_title(task, codes), float(terms.intercepts[output]), values)


def _parts_of_a_sum(
    task: Task, prediction: Prediction, member: Member, weights: Weights, batch: PredictBatch
) -> Iterator[tuple[float, Evidence]]:
    """The member's linear score of each predicted value. Whatever its terms leave unexplained goes to the intercept."""
    terms = member.contributions(batch)
    output = member.output(batch)
    for name, weight in weights.items():
        scores = output.linear_scores(name, task)[0]
        for code in task.tables.explained_codes(prediction, name):
            if terms and member.task.numeric == task.numeric:
                values = _named(terms, _terms_of_class(terms, name, code, len(scores)))
            else:  # The whole member is one term.
                values = [(Ngram("model", member.title), float(scores[code]))]
            intercept = float(scores[code]) - sum(value for _, value in values)
            yield weight, Evidence(_title(task, {name: code}), intercept, values)


def _terms_of_class(terms: Terms, name: str, code: int, classes: int) -> Array:
    """(features,) the terms of the highest among the outputs for that class."""
    codes = terms.codes.get(name, np.zeros(1))  # A member of one numeric target also adds to the targets' sum.
    outputs = np.flatnonzero(codes == code)
    if len(outputs):
        scores = terms.values.sum(axis=0) + terms.intercepts
        return terms.values[:, outputs[scores[outputs].argmax()]]
    if classes == 2:  # A model of two classes may have only the other class's output.
        return -terms.values[:, 0]
    return np.zeros(len(terms.ngrams))


def _codes_by_output(terms: Terms) -> list[dict[str, int]]:
    """For each output, the class that it scores in each target."""
    by_output = []
    for output in range(terms.values.shape[1]):
        by_output.append({name: int(codes[output]) for name, codes in terms.codes.items() if codes[output] != NO_CLASS})
    return by_output


def _title(task: Task, codes: Mapping[str, int]) -> str:
    if task.numeric:
        return ", ".join(codes)
    return ", ".join(f"{name} = {task.class_labels(name)[code]}" for name, code in codes.items())


def _named(terms: Terms, values: Array) -> list[Term]:
    """The (features,) `values`, each with its n-gram."""
    return list(zip(terms.ngrams, values.tolist(), strict=True))


def _sorted(terms: Iterable[Term]) -> list[Term]:
    return sorted(terms, key=lambda term: -term[1])
