"""A user's own variant: any scikit-learn estimator of raw texts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.errors import InputError
from gramtune.studyfile.space import Choice, Parameter, Params, Range, candidates
from gramtune.variants.contract import Cost, Member, Problem, Query, TextIndex, Training, Variant
from gramtune.variants.one_vs_rest import ABSENT, by_class
from gramtune.variants.tasks.base import Head, Output, Task
from gramtune.variants.tasks.classification import Classification
from gramtune.variants.tasks.regression import Regression


class EstimatorVariant(Variant):
    """One estimator for each target.

    An arbitrary estimator can be stored only as a pickle, so a member keeps its training labels instead, and
    is fitted when it is first used.
    """

    def __init__(self, name: str, build: Callable[..., Any], space: Mapping[str, Any]) -> None:
        from sklearn.base import is_classifier

        self.name, self._build = name, build
        self.parameters = {key: _parameter(key, entry) for key, entry in space.items()}
        example = build(**{key: candidates(parameter.default)[0] for key, parameter in self.parameters.items()})
        self.task_type = Classification if is_classifier(example) else Regression

    def heads(self, task: Task) -> list[Head]:
        return [Head((name,), name if len(task.targets) > 1 else None) for name in task.targets]

    def index(self, corpus: Corpus, params: Sequence[Params]) -> TextIndex:
        return TextIndex(corpus.texts)

    def fit(self, training: Training, picks: Sequence[tuple[Head, Params]]) -> list[Member]:
        shared = {"rows": np.flatnonzero(training.rows), "seed": np.array([training.seed])}
        return [
            Member(head, params, shared | {"gold": training.gold[head.name][training.rows]}) for head, params in picks
        ]

    def predict(self, member: Member, query: Query) -> Output:
        if not member.unpacked:
            estimator, seed = self._build(**member.params), int(member.arrays["seed"][0])
            settings = estimator.get_params().items()
            estimator.set_params(
                **{key: seed for key, value in settings if key.endswith("random_state") and value is None}
            )
            texts = [query.index.texts[row] for row in member.arrays["rows"]]
            member.unpacked["estimator"] = estimator.fit(texts, member.arrays["gold"])
        estimator, (name,) = member.unpacked["estimator"], member.head.targets
        values = {name: np.asarray(estimator.predict(query.texts))}
        if not isinstance(query.task, Classification):
            return Output(values)

        scores = np.zeros((len(query.texts), len(query.task.classes[name])))
        if hasattr(estimator, "predict_proba"):
            scores[:, estimator.classes_] = estimator.predict_proba(query.texts)
        elif hasattr(estimator, "decision_function"):
            distances = estimator.decision_function(query.texts).reshape(len(scores), -1)
            scores[:] = ABSENT
            scores[:, estimator.classes_] = by_class(distances, len(estimator.classes_))
        else:
            scores[np.arange(len(scores)), values[name]] = 1
        return Output(values, {name: scores})

    def cost(self, problem: Problem, trials: int) -> Cost:
        """A guess: that of a word-level pipeline."""
        characters = sum(map(len, problem.corpus.texts))
        return Cost(0, problem.fold_count * 1e-6 * characters, 1e-6 * characters, 0, 50 * characters)


def _parameter(name: str, entry: Any) -> Parameter:
    if isinstance(entry, dict):
        if not {"low", "high"} <= entry.keys() <= {"low", "high", "log"} or not entry["low"] < entry["high"]:
            raise InputError(f"Write the range of {name!r} as {{'low': 1, 'high': 5, 'log': False}}.")
        return Parameter(Range(**entry))
    values = tuple(entry) if isinstance(entry, list) else (entry,)
    if not values or not all(isinstance(value, str | int | float) for value in values):
        raise InputError(f"The choices of {name!r} must be a list of strings, numbers or truth values.")
    numbers = all(type(value) in (int, float) and value > 0 for value in values)
    return Parameter(Choice(values), allowed=() if numbers else values)
