"""`gramtune.run`, `refit`, `suggest`, `objective` and `register_variant`."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gramtune.arrays import plain
from gramtune.console import progress_scope
from gramtune.plan.options import DEFAULT_OUT, Options
from gramtune.runtime.errors import InputError, quoted, translate_os_errors
from gramtune.studyfile.loading import given
from gramtune.variants.estimator import EstimatorVariant
from gramtune.variants.registry import register

if TYPE_CHECKING:
    from optuna.pruners import BasePruner
    from optuna.samplers import BaseSampler

    from gramtune.report.data import ReportData
    from gramtune.search.objective import Objective
    from gramtune.search.queue.callbacks import Callback


def run(
    study: str | Path | Mapping[str, Any],
    *,
    trials: int | None = None,
    variant: str | Sequence[str] | None = None,
    workers: int | None = None,
    data: str | Path | None = None,
    name: str | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    time_limit: float | None = None,
    out: str | Path = DEFAULT_OUT,
    storage: str | None = None,
    selected_share: float | None = None,
    nested: bool = False,
    train: Any = None,
    dev: Any = None,
    test: Any = None,
    metric: str | Callable[..., float] | None = None,
    sampler: "str | BaseSampler | None" = None,
    pruner: "BasePruner | None" = None,
    callbacks: "Iterable[Callback] | None" = None,
    from_study: str | None = None,
) -> dict[str, dict[str, Any]]:
    """Search, then write the model and the report, as `gramtune run` does.

    Args:
        study: the path of a study file, the name of a built-in study, or a dict of a study file's keys.
        trials: the total number of trials for each variant, counting those already stored.
        variant: one model family or several, in place of the study's `variants`.
        workers: the number of worker processes; by default, what the cores and the memory allow.
        data: the folder that the study's data paths are relative to.
        name: the study's name in the database and in `out`.
        seed: the seed of the holdout, the folds and the sampler.
        timeout: the seconds after which the search stops with a `GramtuneError` and no model. A later call resumes it.
        time_limit: the seconds within which the search, the model and the report are all finished.
        out: the folder for the outputs, and for the default database.
        storage: the URL of a SQLite or PostgreSQL database for the trials.
        selected_share: for a study with a `selected` column, the share of all texts that the filter selected.
        nested: whether to also repeat the search inside each fold, for an unbiased score.
        train, dev, test: DataFrames in place of the study's files.
        metric: in place of the study's; a name, a scikit-learn scorer or a function of `(y_true, y_pred)`.
        sampler, pruner: Optuna's objects, in place of the study's keys `sampler` and `race`.
        callbacks: as in `Study.optimize`, functions that are called with `(study, trial)` after every trial that this
            process stores. `study.stop()` ends the search of that Optuna study.
        from_study: the name of a study to copy the trials from. It may differ from this one only in its `space`.

    Returns:
        The content of each result's summary.json, by the result's name, such as "blend". A variant that is only part
        of the blend has an entry too, with its cross-validation scores (`cv`) and its counts of trials.
    """
    started = time.monotonic()
    from optuna.pruners import BasePruner
    from optuna.samplers import BaseSampler

    from gramtune.plan.settings import load_settings
    from gramtune.study.run import run as run_study

    if not isinstance(sampler, str | BaseSampler | None):
        raise InputError(f"`sampler` is {sampler!r}; give a name or an object such as `optuna.samplers.TPESampler()`.")
    if not isinstance(pruner, BasePruner | None):
        raise InputError(f"`pruner` is {pruner!r}; give an object such as `optuna.pruners.MedianPruner()`.")
    frames = {"train": train, "dev": dev, "test": test}
    options = _options(variant, workers, data, seed, selected_share, frames, metric)
    options = replace(
        options,
        trials=plain(trials),
        name=name,
        timeout=timeout,
        time_limit=plain(time_limit),
        out=Path(out),
        storage=storage,
        sampler=sampler,
        pruner=pruner,
        callbacks=_checked_callbacks(callbacks),
        from_study=from_study,
        started=started,
    )
    with progress_scope(), translate_os_errors():
        return _summaries(run_study(load_settings(study, options), nested))


def refit(
    study: str | Path | Mapping[str, Any],
    *,
    variant: str | Sequence[str] | None = None,
    workers: int | None = None,
    data: str | Path | None = None,
    name: str | None = None,
    seed: int | None = None,
    out: str | Path = DEFAULT_OUT,
    storage: str | None = None,
    selected_share: float | None = None,
    train: Any = None,
    dev: Any = None,
    test: Any = None,
    metric: str | Callable[..., float] | None = None,
    force: bool = False,
) -> dict[str, dict[str, Any]]:
    """Fit a study's model again on new or corrected rows, with no new search, as `gramtune refit` does.

    If the new model is clearly worse than the previous one, this raises a `ValueError` and writes nothing, unless
    `force` is true. The other arguments and the result are those of `run`.
    """
    from gramtune.plan.settings import load_settings
    from gramtune.study.run import refit as refit_study

    frames = {"train": train, "dev": dev, "test": test}
    options = _options(variant, workers, data, seed, selected_share, frames, metric)
    options = replace(options, name=name, out=Path(out), storage=storage)
    with progress_scope(), translate_os_errors():
        return _summaries(refit_study(load_settings(study, options), force))


def suggest(
    study: Any,
    pool: Any = None,
    n: int = 200,
    *,
    output: str | Path | None = None,
    find: str | None = None,
    text: str | Sequence[str] = (),
    target: str | Sequence[str] = (),
    variant: str | None = None,
    data: str | Path | None = None,
    name: str | None = None,
    seed: int | None = None,
    out: str | Path = DEFAULT_OUT,
    storage: str | None = None,
    train: Any = None,
    dev: Any = None,
    test: Any = None,
) -> Any:
    """Choose the texts to label next, as `gramtune suggest` does, and return them as a DataFrame.

    `suggest(study, pool)` lets the study's model choose. `suggest(pool, text="body")` chooses a varied first batch.

    Args:
        pool: the unlabelled texts, as a path or a DataFrame. The result keeps a DataFrame's index.
        n: how many texts to choose.
        output: a new file to write the batch to. By default nothing is written.
        find: a label. The texts that are most likely to have it are chosen.
        text: the pool's column of texts.
        target: for a first batch, the empty label columns to add.

    The other arguments are those of `run`.
    """
    from gramtune.inference.inputs import InputFile
    from gramtune.plan.settings import load_settings
    from gramtune.study import suggest as api
    from gramtune.studyfile.schema import ReadOptions

    if pool is None:
        pool = study
        study = None
    texts = [text] if isinstance(text, str) else text
    source = InputFile(Path(pool), ReadOptions(), texts) if isinstance(pool, str | Path) else pool
    targets = [target] if isinstance(target, str) else target
    label = None if find is None else str(find)
    request = api.Request(source, plain(n), None if output is None else Path(output), texts, targets, label)
    options = _options(variant, None, data, seed, None, {"train": train, "dev": dev, "test": test}, None)
    options = replace(options, name=name, out=Path(out), storage=storage)
    with progress_scope(), translate_os_errors():
        if study is None:
            return api.suggest_first(request, options.seed or 0).frame(source)
        return api.suggest(load_settings(study, options), request).frame(source)


def _options(
    variant: str | Sequence[str] | None,
    workers: int | None,
    data: str | Path | None,
    seed: int | None,
    selected_share: float | None,
    frames: Mapping[str, Any],
    metric: str | Callable[..., float] | None,
) -> Options:
    if workers is not None and workers < 1:
        raise InputError(f"`workers` is {workers}; it must be at least 1.")
    return Options(
        variants=[variant] if isinstance(variant, str) else variant or (),
        workers=plain(workers),
        data=None if data is None else Path(data),
        seed=plain(seed),
        selected_share=selected_share,
        frames=given(frames),
        metric=metric,
    )


def _checked_callbacks(callbacks: "Iterable[Callback] | None") -> list["Callback"]:
    if callbacks is None:
        return []
    if isinstance(callbacks, Iterable):
        functions = list(callbacks)
        if all(map(callable, functions)):
            return functions
    raise InputError(f"`callbacks` is {callbacks!r}; give a list of functions of `(study, trial)`.")


def _summaries(reports: Sequence["ReportData"]) -> dict[str, dict[str, Any]]:
    """The summaries of the blended variants, and those of the results, which win where a variant has both."""
    summaries = {}
    for report in reports:
        summaries.update(report.summary.variants or {})
    for report in reports:
        summaries[report.name] = report.summary
    return {name: summary.to_json() for name, summary in summaries.items()}


def objective(
    study: str | Path | Mapping[str, Any],
    variant: str | None = None,
    target: str | None = None,
    *,
    data: str | Path | None = None,
    seed: int | None = None,
    selected_share: float | None = None,
    train: Any = None,
    dev: Any = None,
    test: Any = None,
    metric: str | Callable[..., float] | None = None,
) -> "Objective":
    """Return a plain `objective(trial) -> float` for an Optuna study of your own.

    Create that study with `optuna.create_study(direction=objective.direction)`.

    Args:
        variant: the model family to tune; by default the first of the study's `variants`.
        target: the target to tune, if the variant tunes each target separately.

    The other arguments are those of `run`.
    """
    from gramtune.plan.making import make_plan
    from gramtune.plan.settings import load_settings
    from gramtune.search.definition import problem_digest
    from gramtune.search.objective import Objective
    from gramtune.study.resources import resources

    options = _options(variant, None, data, seed, selected_share, {"train": train, "dev": dev, "test": test}, metric)
    with progress_scope(), translate_os_errors():
        settings = load_settings(study, options)
        (search,) = make_plan(settings, variants=settings.variants[:1], search_only=True).searches
        resources(search, settings.file.trials, None)  # It refuses a study that would not fit in memory.
    matching = [tuned for tuned in search.cv.targets if target is None or tuned.targets == (target,)]
    if len(matching) != 1:
        names = [tuned.suffix for tuned in search.cv.targets if tuned.suffix]
        hint = f"set `target` to one of {quoted(names)}" if names else "leave `target` out"
        raise InputError(f"`{search.variant.name}` has {len(search.cv.targets)} objective(s) here; {hint}.")
    in_memory = replace(search.fitters, folder=None)  # No blend follows, so no trial need leave its outputs.
    evaluator = replace(search, cv=replace(search.cv, targets=matching), fitters=in_memory).evaluator()
    return Objective(evaluator, matching[0], problem_digest(search.study_names[matching[0]], search.definition))


def register_variant(name: str, model: Any, space: Mapping[str, Any] | None = None) -> None:
    """Add a scikit-learn model of your own as a variant, which studies in this process can then name.

    Args:
        name: what `variants` and `variant=` call it.
        model: a scikit-learn classifier or regressor of raw texts, or a function that returns one. With a `space`,
            the function gets a trial's parameters as keywords. With no `space`, it gets an Optuna trial, and calls
            its `suggest_*` methods.
        space: for each parameter, a list of values, an Optuna distribution, or a range such as
            `{"low": 0.01, "high": 10.0, "log": True}`. An estimator's parameters are named as for `GridSearchCV`.
    """
    register(EstimatorVariant(name, model, space))
