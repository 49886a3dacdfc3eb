"""A whole study as one scikit-learn estimator."""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
import pandas
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from gramtune.arrays import Array, plain
from gramtune.console import progress_scope
from gramtune.data.cells import label_key, objects
from gramtune.data.corpus import Corpus, bare_texts
from gramtune.data.readers.table import clean
from gramtune.errors import InputError, translate_os_errors
from gramtune.estimators.ngram import TextEstimator, texts_of
from gramtune.model.file.archive import save_model
from gramtune.results.blend import Blend
from gramtune.results.compact import NgramLimits
from gramtune.results.summarise import summarise
from gramtune.results.write import model_info
from gramtune.search.definition import differences, digest
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.search.storage.queries import StoredStudy
from gramtune.study import results
from gramtune.study.export import ExportOptions, compact_model
from gramtune.study.options import Options
from gramtune.study.outputs import fit_result
from gramtune.study.proposal import default_keys
from gramtune.study.run import search_variants
from gramtune.study.study import Study
from gramtune.studyfile.loading import as_toml_values, given, validated
from gramtune.studyfile.schema import Data
from gramtune.tasks.prediction import Prediction
from gramtune.variants.registry import find_variant, suitable_variants, with_dense_variant

_TARGET = "target"
_FOLDS = 5


class _StudyEstimator(TextEstimator):
    _numeric: bool

    def __init__(
        self,
        trials: int | None = None,
        *,
        variants: str | Sequence[str] | None = None,
        metric: str | Callable[..., float] | None = None,
        embeddings: str | None = None,
        space: Mapping[str, Any] | None = None,
        storage: str | None = None,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        refit: str = "all",
        time_limit: float | None = None,
    ) -> None:
        self.trials = trials
        self.variants = variants
        self.metric = metric
        self.embeddings = embeddings
        self.space = space
        self.storage = storage
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.refit = refit
        self.time_limit = time_limit

    def save(self, path: str | Path) -> None:
        """Write the model, for `gramtune.load` and the commands."""
        check_is_fitted(self)
        with translate_os_errors():
            save_model(Path(path), self._model, self._info)

    def export(
        self, path: str | Path, *, max_ngrams: int | None = None, min_texts: int = 3, embeddings: bool = True
    ) -> None:
        """Write one linear model, as `gramtune export` does. By default that is usually the one that `save` writes."""
        check_is_fitted(self)
        options = ExportOptions(NgramLimits(max_ngrams, min_texts), embeddings)
        if options.are_met_by(self._model):
            self.save(path)
            return
        if self._blend is None:
            raise InputError("This export needs the training texts, which a pickle leaves out. Call `fit` first.")
        with progress_scope(), translate_os_errors():
            model, _ = compact_model(self._blend, options, joblib.effective_n_jobs(self.n_jobs))
            save_model(Path(path), model, model_info(self._blend.main, self._info.columns, model))

    def __getstate__(self) -> dict[str, Any]:
        """The training texts stay in this process."""
        state = dict(super().__getstate__())
        return state | {"_blend": None} if "_blend" in state else state

    def _fit(
        self, parts: Sequence[tuple[Iterable[str], Any]], groups: Any, own_labels: Mapping[str, Any] | None
    ) -> Self:
        """`parts` are the texts and targets to train on, and those to validate on if there are any."""
        frames = {}
        for split, (texts, targets) in zip(("train", "dev"), parts, strict=False):
            table = {"text": texts_of(texts), _TARGET: targets}
            if groups is not None:
                table["group"] = pandas.factorize(column_or_1d(groups), use_na_sentinel=False)[0]
            check_consistent_length(*table.values())
            frames[split] = pandas.DataFrame(table)

        # Workers exchange their results through files, and Optuna needs a database. Both are gone after the fit.
        with tempfile.TemporaryDirectory(prefix="gramtune-") as folder, progress_scope(), translate_os_errors():
            options = Options(
                workers=None if self.n_jobs == -1 else joblib.effective_n_jobs(self.n_jobs),
                out=Path(folder),
                storage=self.storage or f"sqlite:///{Path(folder, 'studies.db')}",
                frames=frames,
                metric=self.metric,
                own_labels=own_labels,
            )
            keys = self._study(frames)
            study = Study.open(keys, replace(options, trials=plain(self.trials)))
            if (main := study.main_search().variant).numeric != self._numeric:
                raise InputError(f"`{main.name}` does not suit a {type(self).__name__}; check `variants` and `metric`.")
            with options.database() as database:
                study.rename(_name_in(database, study))
                for _ in search_variants(study, database, nested=False, writes_outputs=True):
                    pass
                blend = results.blend(study, database, slots=plain(self.trials))
            fitted = fit_result(study, blend)
            summary = summarise(fitted, study.warnings.messages)
            study.warnings.add(*summary.warnings)
            for inputs in (search.variant.dense_inputs for search in blend.searches):
                if inputs:
                    inputs.move_caches_to_memory()
        self._blend: Blend | None = blend
        self._model, self._info = fitted.model, model_info(blend.main, study.file.data, fitted.model)
        self.summary_ = summary.to_json()
        return self

    def _study(self, frames: Mapping[str, Any]) -> dict[str, Any]:
        """What `init` would write for this table, overridden by the estimator's parameters."""
        frame = frames["train"]
        data = {"text": "text", "targets": [_TARGET], "group": ["group"] if "group" in frame else []}
        data |= as_toml_values(given({"embeddings": self.embeddings}))
        keys, names = validated(Data, data, type(self).__name__), self.variants
        variants = suitable_variants(keys, self._numeric)
        if names is not None and len(names):
            variants = with_dense_variant(list(map(find_variant, [names] if isinstance(names, str) else names)), keys)

        study = default_keys(variants, data, as_toml_values(self.space or {}))
        seed = plain(self.random_state)
        study["seed"] = seed if isinstance(seed, int) else int(check_random_state(seed).randint(2**31 - 1))
        if "dev" in frames:
            study["validation"] = "dev"
        else:
            distinct = len(set(bare_texts(frame["text"].tolist())))
            study["folds"] = max(min(_FOLDS, frame["group"].nunique() if "group" in frame else distinct), 2)
        return study | {"name": type(self).__name__, "refit": self.refit, "time_limit": self.time_limit}

    def _prediction(self, texts: Iterable[str]) -> Prediction:
        check_is_fitted(self, "summary_")
        return self._model.predict(Corpus.of_texts(list(map(clean, texts_of(texts))), collapse_whitespace=True))


def _name_in(database: Database, study: Study) -> str:
    """That of the stored study whose trials are of these very rows and settings, or else a new one."""
    searches = {variant.name: study.search(variant) for variant in study.variants}

    def is_ours(stored: StoredStudy) -> bool:
        search = searches.get(stored.attributes.get("variant", ""))
        return bool(search and not differences(stored.definition, search.definition, search.variant.parameters))

    names = [one.name.partition("/")[0] for one in catalogue.all_studies(database) if one.name.startswith(study.name)]
    ours = (name for name in dict.fromkeys(names) if all(map(is_ours, catalogue.studies_under(database, name))))
    return next(ours, f"{study.name}-{digest({name: one.definition for name, one in searches.items()})[:8]}")


def _parts(X: Any, y: Any, groups: Any, X_val: Any, y_val: Any) -> list[tuple[Any, Any]]:
    if (X_val is None) != (y_val is None):
        raise InputError("A validation set needs both `X_val` and `y_val`.")
    if X_val is not None and groups is not None:
        raise InputError("`groups` keep rows in one fold, and with a validation set there are no folds; leave one out.")
    return [(X, y)] if X_val is None else [(X, y), (X_val, y_val)]


def _labels_of(y: Any) -> Array:
    # scikit-learn would turn pandas's nullable integers and booleans into floats.
    is_extension = pandas.api.types.is_extension_array_dtype(getattr(y, "dtype", None))
    values = column_or_1d(y.to_numpy(object) if is_extension else y, warn=True)
    if pandas.isna(values).any():
        raise InputError("`y` has missing labels; leave those rows out.")
    values = pandas.Series(values).infer_objects().to_numpy() if values.dtype == object else values
    check_classification_targets(values)
    return np.asarray(values)


class TextClassifier(ClassifierMixin, _StudyEstimator):  # type: ignore[misc]
    """Searches `init`'s variants and spaces with cross-validation, and blends their best trials.

    Args:
        trials: for each variant; by default, as many as pay.
        variants: their names, in place of those that `init` chooses.
        metric: a name, a scikit-learn scorer or a function of `(y_true, y_pred)`; by default `macro-f1`.
        embeddings: a sentence-transformers model to blend in.
        space: parameters as in a study file's `[space]`, which override those that `init` writes.
        storage: the URL of a database in which to keep the trials, so that a later fit resumes them.
        n_jobs: the number of worker processes; -1 is as many as the cores and the memory allow.
        random_state: seeds the folds and the sampling of parameters.
        refit: "train" keeps the validation set of `fit` out of the final model.
        time_limit: the seconds that `fit` may take.

    Attributes:
        classes_: the labels, in the order of `predict_proba`'s columns.
        summary_: the content of the blend's summary.json, without baselines.
    """

    _numeric = False

    def fit(self, X: Iterable[str], y: Any, groups: Any = None, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Search by cross-validation, or on `X_val` and `y_val`. Rows that share one of `groups` stay in one fold."""
        self._forget_fit()
        parts = [(texts, _labels_of(values)) for texts, values in _parts(X, y, groups, X_val, y_val)]
        unique_labels(*(values for _, values in parts))  # It refuses a mix of strings and numbers.
        classes, own_type = np.unique(np.concatenate([values for _, values in parts])), parts[0][1].dtype
        classes = classes.astype(own_type) if own_type.kind in "iu" else classes
        labels = [clean(str(label)).strip() for label in classes]
        if "" in labels or len(set(map(label_key, labels))) < len(labels):
            raise InputError("`y` has an empty label, or labels that differ only in how they are written; fix them.")
        parts = [(texts, objects(labels)[classes.searchsorted(values)]) for texts, values in parts]
        self._fit(parts, groups, dict(zip(labels, classes, strict=True)))
        self.classes_: Array = classes
        self._codes = np.array([self._model.task.class_labels(_TARGET).index(label) for label in labels])
        return self

    def predict(self, X: Iterable[str]) -> Array:
        """The labels by the decision rule that suits the metric, which need not be the most probable ones."""
        codes = self._prediction(X).values[_TARGET]
        return np.asarray(self.classes_[np.argsort(self._codes)[codes]])

    def predict_proba(self, X: Iterable[str]) -> Array:
        """(texts, classes) calibrated probabilities."""
        return self._prediction(X).probabilities[_TARGET][:, self._codes]


class TextRegressor(RegressorMixin, _StudyEstimator):  # type: ignore[misc]
    """As `TextClassifier`, for numbers. By default it tunes `rmse`."""

    _numeric = True

    def fit(self, X: Iterable[str], y: Any, groups: Any = None, *, X_val: Any = None, y_val: Any = None) -> Self:
        """As `TextClassifier.fit`."""
        self._forget_fit()
        parts = [
            (texts, check_array(column_or_1d(values, warn=True), ensure_2d=False, dtype=np.float64, input_name="y"))
            for texts, values in _parts(X, y, groups, X_val, y_val)
        ]
        return self._fit(parts, groups, None)

    def predict(self, X: Iterable[str]) -> Array:
        return self._prediction(X).values[_TARGET]
