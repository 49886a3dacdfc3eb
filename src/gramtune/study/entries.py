"""What the arguments of `compare` stand for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gramtune.data.dataset import Dataset
from gramtune.model.file.archive import MODEL_FILE
from gramtune.plan.options import Options
from gramtune.plan.plan import Plan
from gramtune.plan.settings import load_settings
from gramtune.runtime.errors import InputError, quoted, warn
from gramtune.study.outputs import Replacing
from gramtune.study.result_folder import OUTDATED_FILE
from gramtune.study.results import plan_stored_trials
from gramtune.study.run import ensemble
from gramtune.studyfile.loading import built_in_studies
from gramtune.variants.registry import BLEND


@dataclass(frozen=True, eq=False)
class Entry:
    """A file to compare, under the name that the table shows. Unless it is a `ModelEntry`, it holds predictions."""

    name: str
    path: Path


@dataclass(frozen=True, eq=False)
class ModelEntry(Entry):
    """A model file to compare.

    Attributes:
        folder: the result's folder, if a study wrote the model.
        plan: the study's plan, if the argument named a study file.
    """

    folder: Path | None = None
    plan: Plan | None = None

    def datasets(self, numeric: bool) -> Iterator[Dataset]:
        """The rows of the study, as each of its variants for numbers or for labels reads them."""
        if self.plan:
            for search in self.plan.searches:
                if search.variant.numeric == numeric:
                    yield search.cv.data.dataset


def open_entry(argument: str, options: Options) -> Entry:
    if "=" in argument and not Path(argument).exists():
        name, rest = _split_name(argument)
        return replace(open_entry(rest, options), name=name)
    if _is_study(argument):
        return _of_study(argument, "", options)
    study, _, result = argument.rpartition(":")
    if _is_study(study):
        return _of_study(study, result, options)

    path = Path(argument)
    if path.is_file() and path.name == MODEL_FILE and path.with_name("summary.json").exists():
        return _of_folder(path.parent)
    if path.is_file():
        return ModelEntry(argument, path) if path.suffix == ".gramtune" else Entry(argument, path)
    for folder in (options.out / argument, path):
        if folder.is_dir() and ((folder / MODEL_FILE).exists() or any(folder.glob(f"*/{MODEL_FILE}"))):
            return _of_folder(folder)
    raise InputError(
        f"{argument} is not a study file, a study with outputs in {options.out}, a model or a file of predictions. "
        "Check the path, or --out."
    )


def _split_name(argument: str) -> tuple[str, str]:
    """The two sides of NAME=ENTRY. Either side may hold `=` too, so a split that leaves an existing path wins."""
    for place, character in enumerate(argument):
        if character == "=" and Path(argument[place + 1 :]).exists():
            return argument[:place], argument[place + 1 :]
    name, _, rest = argument.rpartition("=")
    return name, rest


def _is_study(argument: str) -> bool:
    path = Path(argument)
    if path.is_file():
        return path.suffix == ".toml"
    return argument in built_in_studies()


def _of_study(label: str, result: str, options: Options) -> ModelEntry:
    """The study's `result`, or its blend or first variant. The outputs are brought up to date, as `report` does."""
    settings = load_settings(label, options)
    if settings.file.blend and result in settings.file.variants:
        settings = load_settings(label, replace(options, variants=[result]))
    plan = plan_stored_trials(settings, keeps_added_variants=True)
    names = [report.name for report in ensemble(plan, Replacing.OUTDATED)]
    chosen = result or next(name for name in (BLEND, *settings.file.variants, *names) if name in names)
    if chosen not in names:
        if settings.file.blend:
            names += settings.file.variants
        raise InputError(f"{label} has no result {chosen!r}; its results are {quoted(names)}.")
    return replace(_of_folder(settings.outputs / chosen), plan=plan)


def _of_folder(folder: Path) -> ModelEntry:
    """The model of a result's folder, or of a study's folder."""
    if not (folder / MODEL_FILE).exists():
        folder = _main_result(folder)
    if (folder / OUTDATED_FILE).exists():
        warn(
            f"{folder} is outdated: its study has changed or gained trials since it was written. To bring it up to "
            "date, run `gramtune report STUDY`."
        )
    name = "/".join(folder.absolute().parts[-2:])
    return ModelEntry(name, folder / MODEL_FILE, folder)


def _main_result(study_folder: Path) -> Path:
    """The folder of the study's only result that is up to date, or else of its blend."""
    results = sorted(model.parent for model in study_folder.glob(f"[!.]*/{MODEL_FILE}"))
    results = [result for result in results if not (result / OUTDATED_FILE).exists()] or results
    if len(results) == 1:
        return results[0]
    if study_folder / BLEND not in results:
        raise InputError(f"{study_folder} has several results and no blend. Name one of {quoted(results)}.")
    return study_folder / BLEND
