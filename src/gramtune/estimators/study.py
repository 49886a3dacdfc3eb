"""A whole study as one scikit-learn estimator."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import joblib
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gramtune.arrays import plain
from gramtune.console import progress_scope
from gramtune.data.cells import Cells
from gramtune.data.corpus import Corpus, text_keys
from gramtune.data.documents import unlabelled_corpus
from gramtune.data.readers.records import read_frame
from gramtune.estimators import pickling
from gramtune.estimators.inputs import table_of
from gramtune.estimators.ngram import TextEstimator
from gramtune.estimators.tables import columns_of, study_tables
from gramtune.evaluation.result import evaluate_result, summarise
from gramtune.model.file.archive import save_model
from gramtune.plan.making import make_plan
from gramtune.plan.options import Options
from gramtune.plan.proposal import default_keys
from gramtune.plan.settings import load_settings
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError, translate_os_errors
from gramtune.runtime.familiarity import warn_of_unfamiliar_texts
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.texts import clean
from gramtune.search.definition import VariantSearch, differences, digest
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.search.storage.queries import StoredStudy
from gramtune.study.checks import check_data
from gramtune.study.export import ExportOptions, compact_model
from gramtune.study.outputs import fit_result, workers_for
from gramtune.study.result_folder import model_info
from gramtune.study.results import ResultBuilder
from gramtune.study.searching import search_variants
from gramtune.studyfile.loading import as_toml_values, given, validated
from gramtune.studyfile.schema import Data, ReadOptions
from gramtune.training.blend import Blend
from gramtune.variants.compact.limits import NgramLimits
from gramtune.variants.registry import find_variant, suitable_variants, with_input_variants

_FOLDS = 5


class StudyEstimator(TextEstimator):
    """The parameters and the search of `TextClassifier` and `TextRegressor`."""

    _numeric: bool

    def __init__(
        self,
        trials: int | None = None,
        *,
        variants: str | Sequence[str] | None = None,
        metric: str | Callable[..., float] | None = None,
        embeddings: str | Sequence[str] | None = None,
        word_vectors: str | Path | None = None,
        space: Mapping[str, Any] | None = None,
        storage: str | None = None,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        refit: str = "all",
        time_limit: float | None = None,
        text: str | Sequence[str] | None = None,
        min_texts: int = 3,
        max_ngrams: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.trials = trials
        self.variants = variants
        self.metric = metric
        self.embeddings = embeddings
        self.word_vectors = word_vectors
        self.space = space
        self.storage = storage
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.refit = refit
        self.time_limit = time_limit
        self.text = text
        self.min_texts = min_texts
        self.max_ngrams = max_ngrams
        self.verbose = verbose

    def save(self, path: str | Path) -> None:
        """Write the model to a file that `gramtune.load` and `gramtune predict` can open."""
        check_is_fitted(self)
        with translate_os_errors():
            save_model(Path(path), self._model, self._info)

    def export(
        self,
        path: str | Path,
        *,
        max_ngrams: int | None = None,
        min_texts: int | None = None,
        embeddings: bool = True,
        word_vectors: bool = True,
    ) -> None:
        """Write the model as one linear model, which may be smaller than what `save` writes.

        Args:
            max_ngrams: keep at most this many n-grams.
            min_texts: keep only the n-grams that occur in this many training texts.
            embeddings: False leaves out the part of the model that needs an encoder.
            word_vectors: False leaves out the part of the model that holds word vectors.
        """
        check_is_fitted(self)
        options = ExportOptions(max_ngrams, min_texts, embeddings, word_vectors)
        if options.are_met_by(self._model, NgramLimits(self.max_ngrams, self.min_texts)):
            self.save(path)
            return
        if self._blend is None:
            raise InputError("This export needs the training texts, which a pickle leaves out. Call `fit` first.")
        with self._printing(), translate_os_errors():
            model, _ = compact_model(self._blend, options, joblib.effective_n_jobs(self.n_jobs))
            save_model(Path(path), model, model_info(self._blend.main, self._info.columns, model))

    def __getstate__(self) -> dict[str, Any]:
        """The model goes into the pickle as a model file. The training texts, which `_blend` holds, stay behind."""
        state = dict(super().__getstate__())
        state["_own_variants"] = pickling.pack_registered(self._variant_names)
        if "_model" in state:
            state["_model"] = pickling.pack_model(state["_model"], state.pop("_info"))
            state["_blend"] = None
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = pickling.with_default_parameters(type(self), state)
        pickling.register_packed(state.pop("_own_variants", {}))
        if "_model" in state:
            state["_model"], state["_info"] = pickling.unpack_model(state["_model"])
        super().__setstate__(state)

    @property
    def _variant_names(self) -> list[str]:
        if self.variants is None:
            return []
        return [self.variants] if isinstance(self.variants, str) else list(self.variants)

    def _printing(self) -> AbstractContextManager[None]:
        return progress_scope(bool(self.verbose), bool(self.verbose))

    def _fit(
        self,
        inputs: Sequence[Any],
        targets: Sequence[Mapping[str, Array]],
        sample_weight: Any,
        groups: Any,
        own_labels: Mapping[str, Any] | None = None,
        multilabel: bool = False,
        require: Mapping[str, float] | None = None,
        order: Sequence[str] = (),
        positive: str | None = None,
    ) -> Self:
        """`inputs` and `targets` are those to train on, and those to validate on if there are any."""
        frames, data = study_tables(inputs, targets, self.text, sample_weight, groups)
        data |= as_toml_values(given({"embeddings": self.embeddings, "word_vectors": self.word_vectors}))
        data["multilabel"] = multilabel
        data["order"] = list(order)
        data["positive"] = positive
        data["decode_labels"] = self._numeric  # Every label in `y` is one of `classes_`, just as it stands.

        # Workers exchange their results through files, and Optuna needs a database. Both are gone after the fit.
        with tempfile.TemporaryDirectory(prefix="gramtune-") as folder, self._printing(), translate_os_errors():
            options = Options(
                workers=None if self.n_jobs == -1 else joblib.effective_n_jobs(self.n_jobs),
                out=Path(folder),
                storage=self.storage or f"sqlite:///{Path(folder, 'studies.db')}",
                frames=frames,
                metric=self.metric,
                own_labels=own_labels,
            )
            keys = self._study(frames, data) | {"require": require}
            settings = load_settings(keys, replace(options, trials=plain(self.trials)))
            plan = make_plan(settings)
            if find_variant(plan.main_variant).numeric != self._numeric:
                raise InputError(
                    f"`{plan.main_variant}` does not suit a {type(self).__name__}; check `variants` and `metric`."
                )
            log = check_data(plan)
            with options.database() as database:
                plan = plan.renamed(_name_in(database, settings.name, plan.searches))
                list(search_variants(plan, database, nested=False, writes_outputs=True))
                blend = ResultBuilder(plan, database, log).blend(slots=plain(self.trials))
            fitted = fit_result(blend, workers_for(settings, blend), log)
            summary = summarise(evaluate_result(fitted), log.messages)
            log.add(*summary.warnings)
            for search in blend.searches:
                if search.variant.dense_inputs:
                    search.variant.dense_inputs.move_caches_to_memory()
        blend.fitters.free_memory()
        self._blend: Blend | None = blend
        self._model = fitted.model
        self._info = model_info(blend.main, settings.file.data, fitted.model)
        self.summary_ = summary.to_json()
        if hasattr(inputs[0], "columns"):
            self.feature_names_in_ = table_of(inputs[0]).columns.to_numpy(object)
            self.n_features_in_ = len(self.feature_names_in_)
        return self

    def _study(self, frames: Mapping[str, Any], data: Mapping[str, Any]) -> dict[str, Any]:
        """What `init` would write for this table, overridden by the estimator's parameters."""
        frame = frames["train"]
        keys = validated(Data, data, type(self).__name__)
        variants = suitable_variants(keys, self._numeric)
        if self._variant_names:
            variants = with_input_variants(list(map(find_variant, self._variant_names)), keys)

        study = default_keys(variants, data, as_toml_values(self.space or {}))
        seed = plain(self.random_state)
        study["seed"] = seed if isinstance(seed, int) else int(check_random_state(seed).randint(2**31 - 1))
        if "dev" in frames:
            study["validation"] = "dev"
        else:
            texts = text_keys(list(map("\n".join, frame[keys.text].to_numpy(object))))
            groups = set(frame[keys.group[0]] if keys.group else texts)
            if len(groups) < _FOLDS:
                study["folds"] = max(len(groups), 2)
        study |= given({"min_texts": plain(self.min_texts), "max_ngrams": plain(self.max_ngrams)})
        return study | {"name": type(self).__name__, "refit": self.refit, "time_limit": self.time_limit}

    def _prediction(self, X: Any) -> Prediction:
        check_is_fitted(self, "summary_")
        keys = self._info.columns
        frame = columns_of(table_of(X), keys.input_columns, keys.text)
        if frame.shape[1] == 1:
            corpus = Corpus.of_texts(list(map(clean, frame.iloc[:, 0].tolist())), keys.preprocessing)
        else:
            cells = Cells.read(read_frame(frame, "`X`", ReadOptions()), keys.input_columns, [])
            corpus = unlabelled_corpus([cells], keys)
        prediction = self._model.predict(corpus)
        warn_of_unfamiliar_texts(prediction.unfamiliar, len(corpus))
        return prediction


def _name_in(database: Database, prefix: str, searches: Sequence[VariantSearch]) -> str:
    """The name of the stored study whose trials are of these very rows and settings, or else a new name."""
    by_variant = {search.variant.name: search for search in searches}

    def matches(stored: StoredStudy) -> bool:
        search = by_variant.get(stored.attributes.get("variant", ""))
        return bool(search and not differences(stored.definition, search.definition, search.variant.parameters))

    for name in dict.fromkeys(stored.name.partition("/")[0] for stored in catalogue.all_studies(database)):
        if name.startswith(prefix) and all(map(matches, catalogue.studies_under(database, name))):
            return name
    definitions = {name: search.definition for name, search in by_variant.items()}
    return f"{prefix}-{digest(definitions)[:8]}"
