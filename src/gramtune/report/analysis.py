"""Looking closely at an ensemble's predictions. Everything returned is plain JSON."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from gramtune import metrics
from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.ensemble.evaluation import Evaluation, evaluate, interval
from gramtune.ensemble.explanation import strongest, visible
from gramtune.ensemble.model import Ensemble
from gramtune.variants.contract import Problem
from gramtune.variants.tasks.base import Output
from gramtune.variants.tasks.classification import Classification
from gramtune.variants.tasks.detection import Detection
from gramtune.variants.tasks.regression import Regression

_NGRAMS_A_DIRECTION = 12
_MOST_SUBGROUPS = 20
_MOST_CLASSES_IN_A_MATRIX = 25
_AUDIT_RESAMPLES = 500

Scored = tuple[Corpus, Output]


def analyse(
    problem: Problem, ensemble: Ensemble, out_of_fold: Output, test: Scored | None, evaluation: Evaluation | None
) -> dict[str, Any]:
    """On the labelled test set if there is one, else on the best trial's out-of-fold predictions."""
    task, fallback = problem.task, (problem.corpus, out_of_fold)
    corpus, output = test or fallback
    found: dict[str, Any] = {
        "kind": type(task).__name__.lower(),
        "on_test": bool(test),
        "documents": len(corpus),
        "groups": int(corpus.groups.max()) + 1,
        "folding": _folding(problem.corpus),
        "ngrams": [
            {"title": evidence.title}
            | {
                side: [[ngram.kind, visible(ngram), weight] for ngram, weight in terms]
                for side, terms in zip(("for", "against"), evidence.extremes(_NGRAMS_A_DIRECTION), strict=True)
            }
            for evidence in strongest(ensemble, _NGRAMS_A_DIRECTION)
        ],
        "audits": [
            {
                "column": column,
                "on_test": on_test,
                "rows": list(_audit(problem, column, *(test if test and on_test else fallback))),
            }
            for column in problem.corpus.audit
            for on_test in [bool(test) and column in corpus.audit]
        ],
    }
    if test and evaluation:
        found["resampled"] = {
            goal.name: evaluation.resampled[goal.name][problem.metric].tolist() for goal in problem.goals
        }
        found["rivals"] = list(_rivals(problem, ensemble, corpus, evaluation))
    if isinstance(task, Regression):
        found["ranks"] = {
            goal.name: [
                metrics.ranks(values).tolist()
                for values in (task.standing(corpus, goal.name), output.values[goal.name])
            ]
            for goal in problem.goals
        }
    if isinstance(task, Classification):
        found["classes"] = {name: _classes(task, corpus, output, name) for name in task.targets}
    if isinstance(task, Detection):
        ((name, gold),) = task.gold(corpus).items()
        weightings = {"bias-adjusted": task.weights(corpus)} if task.selected_share else {}
        found["curves"] = {
            title: [side.tolist() for side in metrics.precision_recall_curve(gold, output.scores[name][:, 1], weights)]
            for title, weights in (weightings | {"plain": np.ones(len(gold))}).items()
        }
    return found


def _folding(corpus: Corpus) -> str:
    if "fold" in corpus.extras:
        return "fixed by a column of the data"
    return "drawn at random" + " by whole groups" * bool(corpus.groups.max() + 1 < len(corpus))


def _rivals(problem: Problem, ensemble: Ensemble, test: Corpus, ours: Evaluation) -> Iterator[dict[str, Any]]:
    """Simpler models' test scores, and the ensemble's paired difference from each."""
    description, guess = problem.task.baseline(problem.corpus, len(test))
    rivals = {f"baseline: {description}": guess}
    if len(ensemble.members) > len(problem.heads):
        rivals = {"its best member": ensemble.best_alone().predict(test)} | rivals
    for title, output in rivals.items():
        theirs = evaluate(problem.task, test, output)
        for goal in problem.goals:
            own, other = (each.intervals[goal.name][problem.metric] for each in (ours, theirs))
            resampled = np.subtract(*(each.resampled[goal.name][problem.metric] for each in (ours, theirs)))
            difference = interval(own["value"] - other["value"], resampled)
            yield {"title": title, "target": goal.name, "score": other, "difference": difference}


def _classes(task: Classification, corpus: Corpus, output: Output, name: str) -> dict[str, Any]:
    gold, predicted, labels = task.gold(corpus)[name], output.values[name], task.labels(corpus, name)
    each = metrics.class_scores(gold, predicted, task.weights(corpus))
    sizes = np.bincount(gold, minlength=len(labels))
    present = np.union1d(gold, predicted)
    largest = np.sort(present[np.argsort(-sizes[present], kind="stable")[:_MOST_CLASSES_IN_A_MATRIX]])
    return {
        "rows": [
            [labels[code], int(sizes[code]), *(each[key][code] for key in ("precision", "recall", "f1"))]
            for code in present
        ],
        "labels": [labels[code] for code in largest],
        "confusion": [
            np.bincount(predicted[gold == code], minlength=len(labels))[largest].tolist() for code in largest
        ],
    }


def _audit(problem: Problem, column: str, corpus: Corpus, output: Output) -> Iterator[dict[str, Any]]:
    task, values = problem.task, corpus.audit[column]
    measure, weights = task.measure(corpus, output), task.weights(corpus)
    errors = {goal.name: task.errors(corpus, output, goal) for goal in problem.goals}

    def figures(rows: Array) -> list[tuple[float, float]]:
        scores = measure(rows)
        return [
            (scores[name][problem.metric], np.average(own[rows], weights=weights[rows])) for name, own in errors.items()
        ]

    largest = sorted(value for value, _ in Counter(values).most_common(_MOST_SUBGROUPS))
    subgroups = [(value or "(empty)", np.flatnonzero(values == value)) for value in largest]
    subgroups.append(("(all others)", np.flatnonzero([value not in largest for value in values])))
    for title, rows in subgroups:
        if not len(rows):
            continue
        draws = metrics.bootstrap(corpus.groups[rows], np.zeros(len(rows)), _AUDIT_RESAMPLES)
        resampled = np.array([figures(rows[draw]) for draw in draws])
        for at, (name, (score, error)) in enumerate(zip(errors, figures(rows), strict=True)):
            yield {
                "subgroup": title,
                "size": len(rows),
                "target": name,
                "score": interval(score, resampled[:, at, 0]),
                "error": interval(float(error), resampled[:, at, 1]),
            }
