"""The functions that `gramtune` exports."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gramtune.api.applying import frame_corpus, open_model
from gramtune.api.options import DEFAULT_OUT, Options
from gramtune.arrays import plain
from gramtune.console import talking
from gramtune.data.corpus import Corpus
from gramtune.data.records import as_text
from gramtune.errors import InputError, explaining, quoted
from gramtune.studyfile.loading import given
from gramtune.variants.estimator import EstimatorVariant
from gramtune.variants.registry import BUILT_IN, VARIANTS

if TYPE_CHECKING:
    from gramtune.search.objective import Objective


def run(
    study: str | Path,
    *,
    trials: int | None = None,
    variant: str | Sequence[str] | None = None,
    workers: int | None = None,
    data: str | Path | None = None,
    name: str | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    out: str | Path = DEFAULT_OUT,
    storage: str | None = None,
    selected_share: float | None = None,
    nested: bool = False,
    train: Any = None,
    dev: Any = None,
    test: Any = None,
) -> dict[str, dict[str, Any]]:
    """Do what `gramtune run` does, and return the content of each variant's summary.json by its name.

    The arguments are the command's flags. `train`, `dev` and `test` are DataFrames in place of files.
    """
    from gramtune.api import running
    from gramtune.api.study import Study

    if workers is not None and workers < 1:
        raise InputError(f"`workers` is {workers}; it must be at least 1.")
    variants = [variant] if isinstance(variant, str) else variant or ()
    frames = given({"train": train, "dev": dev, "test": test})
    folder = None if data is None else Path(data)
    trials, workers, seed = map(plain, (trials, workers, seed))
    options = Options(
        trials, variants, workers, folder, name, seed, timeout, Path(out), storage, selected_share, frames
    )
    with talking(), explaining():
        return {found.variant: found.summary for found in running.run(Study.open(study, options), nested)}


def objective(
    study: str | Path,
    variant: str | None = None,
    target: str | None = None,
    *,
    data: str | Path | None = None,
    seed: int | None = None,
    selected_share: float | None = None,
    train: Any = None,
    dev: Any = None,
    test: Any = None,
) -> "Objective":
    """A plain `objective(trial) -> float` for an Optuna study of your own, made with its `.direction`.

    Args:
        variant: by default the study file's first.
        target: which one to tune, for a variant with a study for each.
    """
    from gramtune.api.forecast import forecast
    from gramtune.api.study import Study
    from gramtune.search.objective import Objective

    options = Options(
        variants=[variant] if variant else (),
        data=None if data is None else Path(data),
        seed=plain(seed),
        selected_share=selected_share,
        frames=given({"train": train, "dev": dev, "test": test}),
    )
    with talking(), explaining():
        opened = Study.open(study, options)
        job = opened.job(opened.variants[0])
        forecast(opened, job)
    heads = [head for head in job.problem.heads if target is None or head.targets == (target,)]
    if len(heads) != 1:
        names = [head.suffix for head in job.problem.heads if head.suffix]
        cure = f"set `target` to one of {quoted(names)}" if names else "leave `target` out"
        raise InputError(f"`{job.variant.name}` has {len(job.problem.heads)} objective(s) here; {cure}.")
    return Objective(job.variant.scorer_type(job.variant, replace(job.problem, heads=heads), None), heads[0])


class Model:
    """A saved ensemble, as `load` returns it."""

    def __init__(self, path: str | Path) -> None:
        with explaining():
            self._ensemble, self._about = open_model(Path(path))

    def predict(self, texts: Iterable[str]) -> Any:
        """The predictions table, as a DataFrame, of some texts or of a DataFrame with the study's columns."""
        import pandas

        if isinstance(texts, pandas.DataFrame):
            corpus = frame_corpus(texts, self._about)
        else:
            cells = pandas.Series([texts] if isinstance(texts, str) else list(texts), dtype=object).fillna("")
            if isinstance(texts, Mapping | bytes) or any(map(_is_no_text, cells)):
                raise InputError("`predict` takes a string, a flat sequence of strings, or a pandas DataFrame.")
            corpus = Corpus.of_parts([(as_text(cell),) for cell in cells])
        return pandas.DataFrame(self._ensemble.table(corpus, self._ensemble.predict(corpus)))


def _is_no_text(cell: object) -> bool:
    return isinstance(cell, Iterable) and not isinstance(cell, str)


def load(model: str | Path) -> Model:
    """Open a model.gramtune. It needs neither the study nor its data, and runs no code from the file."""
    return Model(model)


def register_variant(name: str, build: Callable[..., Any], space: Mapping[str, Any]) -> None:
    """Add a variant of your own, for this process.

    Args:
        build: makes a scikit-learn classifier or regressor of raw texts from one trial's parameters.
        space: the parameters, written as in a study file's `[space]`.
    """
    if not re.fullmatch(r"\w[\w-]*", name) or name in [variant.name for variant in BUILT_IN]:
        raise InputError(f"{name!r} cannot name a variant; use letters, digits and hyphens, and no built-in name.")
    VARIANTS[name] = EstimatorVariant(name, build, space)
