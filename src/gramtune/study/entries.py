"""What the arguments of `compare` stand for."""

from dataclasses import dataclass, replace
from pathlib import Path

from gramtune.errors import InputError, quoted, warn
from gramtune.model.file.archive import MODEL_FILE
from gramtune.plan.options import Options
from gramtune.plan.plan import Plan
from gramtune.plan.settings import load_settings
from gramtune.study.result_folder import OUTDATED_FILE
from gramtune.study.results import plan_stored_trials
from gramtune.study.run import ensemble
from gramtune.studyfile.loading import built_in_studies
from gramtune.variants.registry import BLEND


@dataclass(frozen=True)
class Entry:
    """It has a `model`, or else is a file of `predictions`.

    Attributes:
        folder: the result's folder, if the model is one that a study wrote.
        plan: the study's plan, if its file was named.
    """

    name: str
    model: Path | None = None
    folder: Path | None = None
    plan: Plan | None = None
    predictions: Path | None = None


def open_entry(argument: str, options: Options) -> Entry:
    if "=" in argument and not Path(argument).exists():  # A name and a path may both have the sign too.
        places = [place for place, sign in enumerate(argument) if sign == "="]
        place = next((place for place in places if Path(argument[place + 1 :]).exists()), places[-1])
        return replace(open_entry(argument[place + 1 :], options), name=argument[:place])
    label, _, result = argument.rpartition(":")
    if _is_study(argument):
        return _of_study(argument, "", options)
    if _is_study(label):
        return _of_study(label, result, options)

    path = Path(argument)
    if path.is_file() and path.name == MODEL_FILE and path.with_name("summary.json").exists():
        return _of_folder(path.parent)
    if path.is_file():
        return Entry(argument, model=path) if path.suffix == ".gramtune" else Entry(argument, predictions=path)
    for folder in (options.out / argument, path):
        if folder.is_dir() and ((folder / MODEL_FILE).exists() or any(folder.glob(f"*/{MODEL_FILE}"))):
            return _of_folder(folder)
    raise InputError(
        f"{argument} is no study file, no study with outputs in {options.out}, no model and no file of predictions."
    )


def _is_study(argument: str) -> bool:
    path = Path(argument)
    return (path.suffix == ".toml" and path.is_file()) or (argument in built_in_studies() and not path.is_file())


def _of_study(label: str, result: str, options: Options) -> Entry:
    """The outputs are first brought up to date, as by `gramtune report`."""
    settings = load_settings(label, options)
    if settings.file.blend and result in settings.file.variants:
        settings = load_settings(label, replace(options, variants=[result]))
    plan = plan_stored_trials(settings, keeps_added_variants=True)
    names = [report.name for report in ensemble(plan, keep_current=True)]
    chosen = result or next(name for name in (BLEND, *settings.file.variants, *names) if name in names)
    if chosen not in names:
        names += settings.file.variants if settings.file.blend else []
        raise InputError(f"{label} has no result {chosen!r}; its results are {quoted(names)}.")
    return replace(_of_folder(settings.outputs / chosen), plan=plan)


def _of_folder(folder: Path) -> Entry:
    """A study's folder stands for its blend, or else for its only result."""
    if not (folder / MODEL_FILE).exists():
        results = sorted(path.parent for path in folder.glob(f"[!.]*/{MODEL_FILE}"))
        results = [result for result in results if not (result / OUTDATED_FILE).exists()] or results
        if len(results) > 1 and folder / BLEND not in results:
            raise InputError(f"{folder} has several results and no blend. Name one of {quoted(results)}.")
        folder = folder / BLEND if len(results) > 1 else results[0]
    if (folder / OUTDATED_FILE).exists():
        warn(f"{folder} is outdated: its study has changed or moved on since it was written.")
    return Entry("/".join(folder.absolute().parts[-2:]), folder / MODEL_FILE, folder)
