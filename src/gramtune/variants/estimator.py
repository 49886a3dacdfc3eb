"""A user's own variant: any scikit-learn estimator of raw texts."""

import hashlib
import io
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.data.spellings import typed_labels
from gramtune.member import PredictBatch
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import ScoreKind
from gramtune.studyfile.space import Dimension, Parameter, Params, Space, name_of, value_at
from gramtune.tasks.base import Task
from gramtune.tasks.classification import Classification
from gramtune.tasks.regression import Regression
from gramtune.variants.base import ExactMember, MemberArrays, MemberSpec, Memory, Variant
from gramtune.variants.cache import SharedCache
from gramtune.variants.convergence import watching_convergence
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.inputs import TextIndex, TrainSet
from gramtune.variants.member import Scores
from gramtune.variants.trial import Definition, Trial, explore, used_params

_REGISTERED = "registered"
"""A fixed parameter that names a registered estimator, so that studies and models notice if it is changed."""


class EstimatorMember(ExactMember):
    """Only a pickle could hold any estimator, so this holds `rows`, `gold`, `seed` and perhaps a `sample_weight`.

    It is fitted at first use.
    """

    variant: "EstimatorVariant"

    @property
    def training_texts(self) -> list[str]:
        return [self.index.texts[row] for row in self.arrays["rows"]]

    @cached_property
    def gold(self) -> Array:
        """The estimator's `y`: numbers, labels, or an indicator matrix."""
        gold = self.arrays["gold"]
        if self.task.numeric:
            return gold
        if self.task.multilabel:
            return gold.astype(np.int64)
        return np.asarray(np.array(self._classes)[gold])

    @cached_property
    def _classes(self) -> list[Any]:
        """For each class code, what the estimator knows the class as."""
        labels = self.task.class_labels(self.target.name)
        own_labels = self.variant.own_labels
        if own_labels is None:
            return list(range(len(labels)))
        if all(label in own_labels for label in labels):
            return [own_labels[label] for label in labels]
        return typed_labels(labels)

    def _codes(self, classes: Array) -> Array:
        codes = {label: code for code, label in enumerate(self._classes)}
        return np.array([codes[label] for label in np.ravel(classes).tolist()], np.int64)

    def unfitted_steps(self) -> list[Any]:
        estimator = self.variant.build(self.params)
        settings = estimator.get_params()
        unseeded = [key for key, value in settings.items() if key.endswith("random_state") and value is None]
        return list(_steps(estimator.set_params(**dict.fromkeys(unseeded, int(self.arrays["seed"][0])))))

    def fit_last(self, estimator: Any, rows: Any) -> None:
        estimator.fit(rows, self.gold, **{key: self.arrays[key] for key in self.arrays.keys() & {"sample_weight"}})

    @cached_property
    def _fitted_steps(self) -> list[Any]:
        steps = self.unfitted_steps()
        rows = self.training_texts
        for step in steps[:-1]:
            rows = _fit_transform(step, rows, self.gold)
        self.fit_last(steps[-1], rows)
        return steps

    def scores(self, batch: PredictBatch) -> Scores:
        rows = batch.corpus.texts
        for step in self._fitted_steps[:-1]:
            rows = step.transform(rows)
        return self.scores_of(self._fitted_steps[-1], rows)

    def scores_of(self, estimator: Any, rows: Any) -> Scores:
        name = self.target.name
        predicted = np.asarray(estimator.predict(rows))
        if self.task.numeric:
            return Scores.of_one_target(ScoreKind.VALUES, name, predicted)

        if self.task.multilabel:
            codes = np.arange(predicted.shape[1])
            predicted = predicted.astype(bool)
        else:
            codes = self._codes(estimator.classes_)
            predicted = self._codes(predicted)
        kind = ScoreKind.PROBABILITIES
        if hasattr(estimator, "predict_proba"):
            values = estimator.predict_proba(rows)
            if isinstance(values, list):  # Some estimators give one (documents, classes) matrix for each label.
                values = np.column_stack([part[:, 1:].sum(axis=1) for part in values])
        elif hasattr(estimator, "decision_function"):
            values = estimator.decision_function(rows).reshape(len(predicted), -1)
            kind = ScoreKind.MARGINS
            values = np.hstack([-values, values]) if values.shape[1] < len(codes) else values
        else:
            values = (predicted if self.task.multilabel else predicted[:, None] == codes).astype(float)
        by_code = np.argsort(codes)  # scikit-learn puts the class 9 before 10, and the codes follow the alphabet.
        return Scores(kind, values[:, by_code], {name: codes[by_code]}, labels={name: predicted})


class EstimatorEvaluator(TrialEvaluator["EstimatorVariant"]):
    """Keeps the matrices that a pipeline's first steps give, for all trials and processes that have those steps."""

    def __init__(self, variant: "EstimatorVariant", cv: CrossValidation, folder: Path | None) -> None:
        super().__init__(variant, cv, folder)
        self._matrices = SharedCache(folder)

    def scores(self, target: TuningTarget, params: Params, fold: int) -> Scores:
        (fit,) = self.variant.fit(self.train_sets[fold], [MemberSpec(target, params)])
        member = EstimatorMember(self.variant, self.cv.task, self.pool.index, target, params, *fit)
        *first_steps, last = member.unfitted_steps()
        with watching_convergence() as convergence:
            rows, validation = self._transformed(member, first_steps, fold)
            member.fit_last(last, rows)
        return replace(member.scores_of(last, validation), converged=convergence.reached)

    def _transformed(self, member: EstimatorMember, steps: Sequence[Any], fold: int) -> list[Any]:
        """The training and the validation rows after these steps."""
        if not steps:
            return [member.training_texts, self.validation[fold].texts]
        digest = _digest(steps)
        names = [f"{digest}-{self.cv.task.targets.index(member.target.name)}-{fold}-{side}" for side in range(2)]
        stored = [array for name in names for array in islice(self._matrices.versions(name), 1)]
        if len(stored) == len(names):
            return list(map(_unpacked, stored))
        rows, validation = self._transformed(member, steps[:-1], fold)
        matrices = [_fit_transform(steps[-1], rows, member.gold), steps[-1].transform(validation)]
        for name, matrix in zip(names, matrices, strict=True):
            if digest and (packed := _packed(matrix)) is not None:
                self._matrices.put(name, packed)
        return matrices


class EstimatorVariant(Variant):
    """One estimator for each target. `model` and `space` are those of `register_variant`.

    Attributes:
        own_labels: by label, the value that the user's `y` had in its place. It is empty for labels from a table.
            With None the estimator is fitted on class codes, as in the studies and models of releases up to 0.2.
    """

    member_type = EstimatorMember
    own_labels: Mapping[str, Any] | None = None

    def __init__(self, name: str, model: Any, space: Mapping[str, Any] | None) -> None:
        from sklearn.base import clone, is_classifier

        self.name = name
        self.defined_by_run = space is None
        self.define: Definition = model
        if not isinstance(space, Mapping | None):
            raise InputError(
                "`space` must be a dict. For a conditional space, leave `space` out, and give as `model` a function "
                "that takes an Optuna trial."
            )
        if hasattr(model, "get_params") and not isinstance(model, type):
            self.defined_by_run = False
            model = clone(model)
            build = partial(_with_params, model)
            self.define = partial(_from_space, build, {**(space or {}), _REGISTERED: name_of(model)})
        elif not callable(model):
            raise InputError(f"`model` is {model!r}; give a scikit-learn estimator, or a function that makes one.")
        elif space is not None:
            self.define = partial(_from_space, model, dict(space))

        self.registered_with = (model, None if space is None else dict(space))  # for the pickle of an estimator

        dimensions, example = explore(self.define) if self.defined_by_run else (Space(), None)

        def choose(key: str, dimension: Dimension) -> Any:
            return value_at(dimensions.setdefault(key, dimension), 0) if example is None else example[key]

        if not hasattr(estimator := self.define(Trial(choose)), "fit"):
            raise InputError(f"`model` must return an unfitted scikit-learn estimator, but it returned {estimator!r}.")
        self.parameters = {key: Parameter.with_default(dimension) for key, dimension in dimensions.items()}
        self.task_type = Classification if is_classifier(estimator) else Regression

    def fitted_on_labels(self, own_labels: Mapping[str, Any]) -> Self:
        """A copy whose estimators get the labels themselves, so that `class_weight` can name them."""
        values = {label: np.asarray(value).item() for label, value in own_labels.items()}
        storable = {label: value for label, value in values.items() if isinstance(value, str | int | float)}
        return self.with_settings({"own_labels": storable})

    def settings(self) -> dict[str, Any]:
        return {} if self.own_labels is None else {"own_labels": self.own_labels}

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        variant = copy(self)
        variant.own_labels = settings.get("own_labels")
        return variant

    def build(self, params: Params) -> Any:
        """The unfitted estimator of a trial. It shares no object with the user's, or with another trial's."""

        def choose(key: str, _: Dimension) -> Any:
            if key not in params:
                raise InputError(
                    f"`{self.name}` asks for `{key}`, which this trial lacks: `register_variant` never saw that "
                    "branch of the function when it tried it. Make the branch less rare."
                )
            if (allowed := self.parameters[key].allowed) and params[key] not in allowed:
                raise InputError(
                    f"`{self.name}` was tuned with `{key}` = {params[key]}, which it no longer has. "
                    "Register it as it was then."
                )
            return params[key]

        return deepcopy(self.define(Trial(choose)))

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        return [TuningTarget((name,), name if len(task.targets) > 1 else None) for name in task.targets]

    def index(self, corpus: Corpus, space: Space) -> TextIndex:
        return TextIndex(corpus.texts)

    def evaluator(self, cv: CrossValidation, folder: Path | None = None) -> EstimatorEvaluator:
        return EstimatorEvaluator(self, cv, folder)

    def fit(self, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        shared = {"rows": np.flatnonzero(train.rows), "seed": np.array([train.pool.seed])}
        if train.pool.corpus.weights is not None:
            shared["sample_weight"] = train.sample_weight[train.rows]
        return [MemberArrays(shared | {"gold": train.gold[spec.target.name][train.rows]}) for spec in specs]

    def memory(self, cv: CrossValidation, trials: int) -> Memory:
        """Nothing is known of the estimator, so this assumes a typical pipeline of word counts."""
        return Memory(shared_bytes=0, worker_bytes=50 * sum(map(len, cv.corpus.texts)))


def selector_of(variant: object) -> Callable[[Callable[[str], Any]], Params] | None:
    """What picks the parameters that a trial uses, if running a function defines the variant's space."""
    if not (isinstance(variant, EstimatorVariant) and variant.defined_by_run):
        return None
    defaults = {name: parameter.default for name, parameter in variant.parameters.items()}
    return partial(used_params, variant.define, defaults)


def _from_space(build: Callable[..., Any], space: Mapping[str, Any], trial: Trial) -> Any:
    return build(**{name: trial.suggest(name, entry) for name, entry in space.items()})


def _with_params(estimator: Any, /, **params: Any) -> Any:
    from sklearn.base import clone

    del params[_REGISTERED]
    try:
        return clone(estimator).set_params(**clone(params, safe=False))
    except ValueError as error:
        raise InputError(f"`space` does not suit the estimator: {error}") from None


def _steps(estimator: Any) -> Iterator[Any]:
    """A plain pipeline's steps, or else the estimator itself. A subclass may well fit its steps in another way."""
    from sklearn.pipeline import Pipeline

    if type(estimator) is Pipeline:
        for _, step in estimator.steps:
            yield from _steps(step)
    elif estimator not in (None, "passthrough"):
        yield estimator


def _fit_transform(step: Any, rows: Any, gold: Array) -> Any:
    return step.fit_transform(rows, gold) if hasattr(step, "fit_transform") else step.fit(rows, gold).transform(rows)


def _digest(steps: Sequence[Any]) -> str | None:
    """Equal only for equal steps, down to a lambda's code and closure. None if they cannot be told apart."""
    import cloudpickle

    with suppress(pickle.PicklingError, TypeError):
        return hashlib.sha256(cloudpickle.dumps(steps)).hexdigest()[:32]
    return None


def _packed(matrix: Any) -> Array | None:
    """A matrix of numbers as bytes. So each trial gets a copy, and no pickle is ever read from the cache."""
    from scipy import sparse

    buffer = io.BytesIO()
    if sparse.issparse(matrix) and matrix.format in ("csr", "csc", "coo"):
        sparse.save_npz(buffer, matrix, compressed=False)
    elif type(matrix) is np.ndarray and matrix.dtype.kind in "biuf":
        np.save(buffer, matrix)
    else:
        return None
    return np.frombuffer(buffer.getvalue(), np.uint8)


def _unpacked(packed: Array) -> Any:
    from scipy import sparse

    content = packed.tobytes()
    return (sparse.load_npz if content.startswith(b"PK") else np.load)(io.BytesIO(content))
