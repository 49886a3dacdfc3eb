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
    """Do what `gramtune run` does, and return the content of each result's summary.json by its name.

    A variant that is only blended gets an entry too, with its `cv` and its counts of trials.

    `study` may also be a dict of a study file's keys. The other arguments are the command's flags.
    `train`, `dev` and `test` are DataFrames in place of files. `metric` takes the place of the study's,
    and may be a scikit-learn scorer or a function of `(y_true, y_pred)`. `sampler` and `pruner` are Optuna's, and
    take the place of the keys `sampler` and `race`. `from_study` is `--from`.

    As in `Study.optimize`, each of the `callbacks` is called with `(study, trial)` after every trial that this process
    stores, and `study.stop()` ends the search of that Optuna study.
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
    """Do what `gramtune refit` does. The other arguments and the result are those of `run`.

    If the new model is clearly worse, this raises a `ValueError` and writes nothing. `force` replaces the model.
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
    """Do what `gramtune suggest` does, and return the batch as a DataFrame. Only with `output` is it also written.

    `pool` is a path or a DataFrame, whose index the batch keeps. For a first batch, give only the pool, and `text`.
    The other arguments are the command's flags, and those of `run`.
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
    """A plain `objective(trial) -> float` for an Optuna study of your own, made with its `.direction`.

    Args:
        variant: by default the study file's first.
        target: the target to tune, for a variant with a study for each.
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
    """Add a variant of your own, for this process.

    Args:
        model: a scikit-learn classifier or regressor of raw texts, or a function that makes one from a trial's
            parameters. With no `space`, the function is given an Optuna trial to suggest them on.
        space: by parameter, a list of any values, a distribution of Optuna's, or a table as in a study file.
    """
    register(EstimatorVariant(name, model, space))
