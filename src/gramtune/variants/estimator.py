"""A user's own variant: any scikit-learn estimator of raw texts."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.studyfile.space import Parameter, Params, Space, candidates
from gramtune.tasks.base import Task, TuningTarget
from gramtune.tasks.classification import Classification
from gramtune.tasks.prediction import ScoreKind
from gramtune.tasks.regression import Regression
from gramtune.variants.base import Cost, ExactMember, MemberArrays, MemberSpec, Variant
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.inputs import PredictBatch, TextIndex, TrainSet
from gramtune.variants.member import Scores


class EstimatorMember(ExactMember):
    """Only a pickle could hold any estimator, so this holds `rows`, `gold` and `seed`, and fits it at first use."""

    variant: "EstimatorVariant"

    @cached_property
    def _estimator(self) -> Any:
        estimator, seed = self.variant.build(**self.params), int(self.arrays["seed"][0])
        settings = estimator.get_params()
        unseeded = [key for key, value in settings.items() if key.endswith("random_state") and value is None]
        estimator.set_params(**dict.fromkeys(unseeded, seed))
        gold = self.arrays["gold"].astype(np.int64) if self.arrays["gold"].ndim == 2 else self.arrays["gold"]
        return estimator.fit([self.index.texts[row] for row in self.arrays["rows"]], gold)

    def scores(self, batch: PredictBatch) -> Scores:
        estimator, name, texts = self._estimator, self.target.name, batch.corpus.texts
        predicted = np.asarray(estimator.predict(texts))
        if self.task.numeric:
            return Scores.of_one_target(ScoreKind.VALUES, name, predicted)

        of_sets, kind = self.task.multilabel, ScoreKind.PROBABILITIES
        codes = np.arange(predicted.shape[1]) if of_sets else estimator.classes_
        if hasattr(estimator, "predict_proba"):
            values = estimator.predict_proba(texts)
            if isinstance(values, list):  # Some estimators give one (documents, classes) matrix for each label.
                values = np.column_stack([part[:, 1:].sum(axis=1) for part in values])
        elif hasattr(estimator, "decision_function"):
            values, kind = estimator.decision_function(texts).reshape(len(texts), -1), ScoreKind.MARGINS
            values = np.hstack([-values, values]) if values.shape[1] < len(codes) else values
        else:
            values = (predicted if of_sets else predicted[:, None] == codes).astype(float)
        return Scores(kind, values, {name: codes}, labels={name: predicted.astype(bool) if of_sets else predicted})


class EstimatorEvaluator(TrialEvaluator["EstimatorVariant"]):
    def scores(self, target: TuningTarget, params: Params, fold: int) -> Scores:
        (fit,) = self.variant.fit(self.train_sets[fold], [MemberSpec(target, params)])
        member = EstimatorMember(self.variant, self.cv.task, self.pool.index, target, params, *fit)
        return member.scores(PredictBatch(self.validation[fold]))


class EstimatorVariant(Variant):
    """One estimator for each target. `build` makes an unfitted one from a trial's parameters."""

    member_type = EstimatorMember

    def __init__(self, name: str, build: Callable[..., Any], space: Mapping[str, Any]) -> None:
        from sklearn.base import is_classifier

        self.name, self.build = name, build
        self.parameters = {key: Parameter.with_default(key, entry) for key, entry in space.items()}
        example = build(**{key: candidates(parameter.default)[0] for key, parameter in self.parameters.items()})
        self.task_type = Classification if is_classifier(example) else Regression

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        return [TuningTarget((name,), name if len(task.targets) > 1 else None) for name in task.targets]

    def index(self, corpus: Corpus, space: Space) -> TextIndex:
        return TextIndex(corpus.texts)

    def evaluator(self, cv: CrossValidation, folder: Path | None = None) -> EstimatorEvaluator:
        return EstimatorEvaluator(self, cv, folder)

    def fit(self, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        shared = {"rows": np.flatnonzero(train.rows), "seed": np.array([train.pool.seed])}
        return [MemberArrays(shared | {"gold": train.gold[spec.target.name][train.rows]}) for spec in specs]

    def cost(self, cv: CrossValidation, trials: int) -> Cost:
        """Nothing is known of the estimator, so this assumes a typical pipeline of word counts."""
        characters = sum(map(len, cv.corpus.texts))
        return Cost(0, cv.data.fold_count * 1e-6 * characters, 1e-6 * characters, 0, 50 * characters)
