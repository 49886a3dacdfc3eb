"""A study file under a command's options: its data, and a job for each variant."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gramtune.api.options import Options
from gramtune.console import notice, warn
from gramtune.data import inspection
from gramtune.data.dataset import SPLITS, Dataset, open_split, read_dataset
from gramtune.data.folds import assign_folds
from gramtune.data.formats import matching_paths
from gramtune.data.samples import SAMPLES, SELECTED_SHARE, write_sample
from gramtune.errors import InputError, quoted
from gramtune.search.catalogue import Job, inner_name
from gramtune.studyfile.loading import locate, read_study_file
from gramtune.studyfile.schema import StudyFile
from gramtune.variants.contract import Problem, Variant
from gramtune.variants.registry import find_variant, space_of
from gramtune.variants.tasks.detection import Detection

_DATA_FOLDER = Path("data")


class Study:
    """Nothing is read but the study file until a job is asked for.

    Attributes:
        label: what the user called it.
        sample: the built-in name whose synthetic sample stands in for the data, if one does.
    """

    def __init__(self, label: str, file: StudyFile, folder: Path, options: Options, sample: str | None = None) -> None:
        self.label, self.file, self.folder, self.options, self.sample = label, file, folder, options, sample
        self.variants = [find_variant(name) for name in dict.fromkeys(options.variants or file.variants)]
        self._datasets: dict[bool, Dataset] = {}

    @classmethod
    def open(cls, study: str | Path, options: Options) -> "Study":
        path, built_in = locate(study)
        overrides = {"trials": options.trials, "name": options.name, "seed": options.seed}
        file = read_study_file(path, overrides, {"selected_share": options.selected_share})
        folder = options.data or (_DATA_FOLDER if built_in else path.parent)
        sources = [source for split in SPLITS for source in getattr(file.data, split)]
        found = any(_has_files(source.path, folder, path.stem) for source in sources)
        if not built_in or path.stem not in SAMPLES or options.data or found or "train" in options.frames:
            return cls(str(study), file, folder, options)

        overrides["name"] = file.name.removesuffix("-sample") + "-sample"
        overrides["trials"] = options.trials or SAMPLES[path.stem].trials
        share = (options.selected_share or SELECTED_SHARE) if file.data.selected else None
        return cls(str(study), read_study_file(path, overrides, {"selected_share": share}), folder, options, path.stem)

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def outputs(self) -> Path:
        return self.options.out / self.name

    @property
    def sample_notice(self) -> str | None:
        if not self.sample:
            return None
        names = [source.path for split in SPLITS for source in getattr(self.file.data, split)]
        return (
            f"This is a SYNTHETIC sample, and its scores say nothing about the real task. For the real data, "
            f"put {quoted(names)} in {_DATA_FOLDER}/ or name their folder with --data."
        )

    @property
    def delete_command(self) -> str:
        return self.options.command("delete", self.name, study=False)

    def command(self, verb: str, *flags: str) -> str:
        return self.options.command(verb, self.label, *flags)

    def dataset(self, variant: Variant) -> Dataset:
        """The data with its targets read as the variant needs them. Reading it gives the warnings."""
        numeric = variant.task_type.numeric
        if numeric not in self._datasets:
            if self.options.data and not self.options.data.is_dir():
                raise InputError(f"--data must be a folder, and there is none at {self.options.data}.")
            if self.sample:
                notice(str(self.sample_notice))
                with tempfile.TemporaryDirectory(prefix="synthetic-") as folder:
                    write_sample(self.sample, Path(folder))
                    self._datasets[numeric] = self._read(Path(folder), variant)
            else:
                self._datasets[numeric] = self._read(self.folder, variant)
        return self._datasets[numeric]

    def job(self, variant: Variant) -> Job:
        """Everything that can be wrong with the input is found here, before the database is touched."""
        file = self.file
        space = space_of(variant, file.space, [*self.variants, *map(find_variant, file.variants)])
        dataset = self.dataset(variant)
        task = variant.task_type.learn(dataset.tuning, file.data, self.folder)
        heads = variant.heads(task)
        metrics = task.metrics(heads)
        if (metric := file.metric or metrics[0]) not in metrics:
            raise InputError(
                f"`metric` cannot be {metric!r} for `{variant.name}` on these targets; choose from {quoted(metrics)}."
            )
        for concern in task.test_concerns(dataset.test) if dataset.test and dataset.test.targets else ():
            warn(concern)
        folds = assign_folds(dataset.tuning, task.strata(dataset.tuning), file.folds, file.seed)
        for concern in task.concerns(dataset.tuning, heads, folds):
            warn(concern)
        if file.adapt and not variant.adapts:
            warn(f"`adapt` applies to the svm variants alone, so `{variant.name}` ignores it.")
        if file.data.selected and not issubclass(variant.task_type, Detection):
            warn(f"`selected` applies to the word-* variants alone, so `{variant.name}` scores are not bias-adjusted.")
        problem = Problem(dataset.tuning, task, heads, folds, metric, space, file.seed)
        return Job(self.name, variant, problem, synthetic=bool(self.sample))

    def inner_jobs(self, job: Job) -> Iterator[Job]:
        """The same search inside each fold's training part. The user's own folds are kept if two remain."""
        problem = job.problem
        for fold in range(problem.fold_count):
            corpus = problem.corpus.take(problem.folds != fold)
            if problem.fold_count == 2:
                corpus = replace(corpus, extras={key: value for key, value in corpus.extras.items() if key != "fold"})
            folds = assign_folds(corpus, problem.task.strata(corpus), problem.fold_count, problem.seed)
            yield replace(job, name=inner_name(job.name, fold), problem=replace(problem, corpus=corpus, folds=folds))

    def _read(self, folder: Path, variant: Variant) -> Dataset:
        data, frames, task = self.file.data, self.options.frames, variant.task_type
        dataset = read_dataset(data, folder, frames, numeric=task.numeric, seed=self.file.seed)
        concerns = list(inspection.concerns(dataset, data, task.labels_keep_case))
        if not data.group and not data.fold and not str(data.format).startswith("germeval"):
            concerns += inspection.ungrouped_columns(open_split(data, "train", folder, frames), data)
        for concern in concerns:
            warn(concern)
        return dataset


def _has_files(pattern: str, folder: Path, built_in: str) -> bool:
    """GermEval's two subtasks share their folders, so one's files must not count for the other."""
    return any(path.is_file() or any(path.glob(f"*{built_in}*")) for path in matching_paths(pattern, folder))
