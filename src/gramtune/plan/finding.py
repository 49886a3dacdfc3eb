"""What a command's STUDY stands for: a file, a built-in name with or without its data, or a dict."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gramtune.data.dataset import SPLITS
from gramtune.data.readers.formats import matching_paths
from gramtune.data.samples import SAMPLES, SELECTED_SHARE
from gramtune.plan.options import Options
from gramtune.studyfile.loading import as_toml_values, locate, read_study_file, study_of
from gramtune.studyfile.schema import StudyFile

DATA_FOLDER = Path("data")


class StudySource(NamedTuple):
    """`label` is what the user called it. A built-in synthetic `sample` may stand in for the data in `folder`."""

    label: str
    file: StudyFile
    folder: Path
    options: Options
    sample: str | None = None


def find_study(study: str | Path | Mapping[str, Any], options: Options) -> StudySource:
    """Read the study file, with the options in place of its keys."""
    data_overrides = {"selected_share": options.selected_share}
    if isinstance(study, Mapping):
        keys = {"name": "study"} | as_toml_values(study)
        for split in SPLITS:  # A DataFrame may stand in place of a split's files.
            if isinstance(keys.get("data"), dict) and hasattr(keys["data"].get(split), "columns"):
                options = replace(options, frames={split: keys["data"].pop(split), **options.frames})
        file = study_of(keys, _overrides(options), data_overrides, "The study")
        return StudySource("STUDY", file, options.data or Path(), options)

    path, built_in = locate(study)
    file = read_study_file(path, _overrides(options), data_overrides)
    folder = options.data or (DATA_FOLDER if built_in else path.parent)
    source = StudySource(str(study), file, folder, options)
    if not built_in or path.stem not in SAMPLES or options.data or "train" in options.frames:
        return source
    patterns = [entry.path for split in SPLITS for entry in getattr(file.data, split)]
    if any(_has_files(pattern, folder, path.stem) for pattern in patterns):
        return source
    return _on_sample(source, path)


def _overrides(options: Options) -> dict[str, Any]:
    """The top-level keys that the options set. A metric function or a sampler object has no place in a study file."""
    return {
        "trials": options.trials,
        "name": options.name,
        "seed": options.seed,
        "time_limit": options.time_limit,
        "metric": options.metric if isinstance(options.metric, str) else None,
        "sampler": options.sampler if isinstance(options.sampler, str) else None,
    }


def _on_sample(source: StudySource, path: Path) -> StudySource:
    """The built-in study at `path` on its synthetic sample, under a name of its own and with fewer trials."""
    options = source.options
    overrides = _overrides(options)
    overrides["name"] = _sample_name(source.file.name)
    overrides["trials"] = options.trials or SAMPLES[path.stem].trials
    share = (options.selected_share or SELECTED_SHARE) if source.file.data.selected else None
    if options.from_study:
        options = replace(options, from_study=_sample_name(options.from_study))
    file = read_study_file(path, overrides, {"selected_share": share})
    return source._replace(file=file, options=options, sample=path.stem)


def _sample_name(name: str) -> str:
    return name.removesuffix("-sample") + "-sample"


def _has_files(pattern: str, folder: Path, built_in: str) -> bool:
    """GermEval's two subtasks share their folders, so the files of one subtask must not count for the other."""
    return any(path.is_file() or any(path.glob(f"*{built_in}*")) for path in matching_paths(pattern, folder))
