"""A study's settings: its file, the command's options and its stored defaults. No data is read here."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gramtune.plan.finding import StudySource, find_study
from gramtune.plan.options import Options
from gramtune.runtime.errors import InputError
from gramtune.search.definition import VariantSearch
from gramtune.studyfile.defaults import Defaults, completed, current_defaults, with_defaults
from gramtune.studyfile.schema import StudyFile
from gramtune.studyfile.space import Params
from gramtune.tasks.registry import TASKS
from gramtune.variants.base import Variant
from gramtune.variants.registry import BLEND, find_variant, with_input_variants

if TYPE_CHECKING:  # `init` needs no database, and starts sooner without Optuna and SQLAlchemy.
    from gramtune.search.storage.catalogue import Remedies
    from gramtune.search.storage.queries import StoredStudy

_FIRST_DRAWN_SLOTS = 16


@dataclass(frozen=True)
class Settings:
    """Everything about a study that is known before its data is read.

    Attributes:
        label: what the user called the study: a path, or a built-in name.
        file: the study file, with the options' overrides and the `defaults` filled in.
        folder: what the file's paths are relative to.
        sample: the built-in synthetic sample that stands in for the data, if any.
        defaults: those that the study was created under, or today's for a new study.
        variants: the variants that the command works on.
        listed_variants: the variants of the study file, whether or not the command works on them.
        has_open_budget: whether the search itself decides on the number of trials, since the user has named none.
        may_skip_folds: whether a large table is validated on only some folds, since the user has not chosen them.
        stored: the Optuna studies that gramtune had made under this name when the command began.
        result_times: when each of the study's results had been written then, by the result's name.
    """

    label: str
    file: StudyFile
    folder: Path
    options: Options
    sample: str | None
    defaults: Defaults
    variants: Sequence[Variant]
    listed_variants: Sequence[Variant]
    has_open_budget: bool
    may_skip_folds: bool
    stored: Sequence["StoredStudy"]
    result_times: Mapping[str, int]

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def outputs(self) -> Path:
        return self.options.out / self.name

    @property
    def named_variants(self) -> list[Variant]:
        """The variants that the study file or the command names, each once."""
        return list({variant.name: variant for variant in (*self.listed_variants, *self.variants)}.values())

    @property
    def stored_definitions(self) -> dict[str, Mapping[str, Any]]:
        """The definition of each variant that has a stored study, by the variant's name."""
        return {study.attributes["variant"]: study.definition for study in self.stored}

    @property
    def remedies(self) -> "Remedies":
        from gramtune.search.storage.catalogue import Remedies

        return Remedies(self.options.command("delete", self.name, study=False), self.command("refit"))

    def command(self, verb: str, *flags: str) -> str:
        """A command line on this study, for the user to paste."""
        return self.options.command(verb, self.label, *flags)

    def enqueued(self, search: VariantSearch) -> list[Params]:
        """The parameters that the study file's `[[enqueue]]` tables ask the search to try first."""
        from gramtune.search.queue.enqueueing import enqueued_for

        return enqueued_for(search, self.file.enqueue, self.named_variants)

    def first_budget(self, search: VariantSearch) -> int:
        """The number of slots that a search starts with. An open budget starts with the variant's portfolio."""
        if not self.has_open_budget:
            return self.file.trials
        return len(self.enqueued(search)) + (len(self.portfolio(search)) or _FIRST_DRAWN_SLOTS)

    def portfolio(self, search: VariantSearch) -> Sequence[Params]:
        """The variant's portfolio if the search starts with it, and otherwise nothing."""
        if self.file.sampler == "portfolio" and not self.options.from_study:
            return search.variant.portfolio
        return ()


def load_settings(study: str | Path | Mapping[str, Any], options: Options) -> Settings:
    """`study` is a study file, a built-in name, or a study file's keys with paths from the working directory."""
    from gramtune.search.storage import catalogue

    source = find_study(study, options)
    with options.database() as database:
        stored = catalogue.studies_under(database, source.file.name)
        stored_defaults = catalogue.stored_defaults(database, source.file.name)
        if not stored_defaults and source.options.from_study:
            stored_defaults = catalogue.stored_defaults(database, source.options.from_study)
    return settings_of(source, stored_defaults, stored)


def settings_of(
    source: StudySource, stored_defaults: Defaults | None = None, stored: Sequence["StoredStudy"] = ()
) -> Settings:
    """With only a `source`, the settings of a new study."""
    defaults = dict(current_defaults())
    for name, task_type in TASKS.items():
        defaults[f"metric.{name}"] = task_type.default_metric
    if stored_defaults:
        defaults.update(completed(stored_defaults))
    elif not source.file.blend:  # The study's trials score exact models, even if it gets a blend later.
        defaults["trials_score_shipped_model"] = False

    file = with_defaults(source.file, defaults)
    if BLEND in file.variants:
        raise InputError(
            f"{BLEND!r} is not a variant. Remove it from `variants`, and set `blend = true` at the top of the study "
            "file."
        )
    if file.distil:
        file = _with_student_variant(file)
    requested = list(source.options.variants or file.variants)
    if file.blend and BLEND in requested:
        requested = [*file.variants, *(name for name in requested if name != BLEND)]
    stops_by_itself = bool(file.time_limit or (file.blend and defaults["stops_early"]))
    chooses_folds = "folds" in source.file.model_fields_set or file.data.fold or file.data.date
    return Settings(
        label=source.label,
        file=file,
        folder=source.folder,
        options=source.options,
        sample=source.sample,
        defaults=defaults,
        variants=[find_variant(name) for name in dict.fromkeys(requested)],
        listed_variants=[find_variant(name) for name in dict.fromkeys(file.variants)],
        has_open_budget=stops_by_itself and "trials" not in source.file.model_fields_set,
        may_skip_folds=defaults["trials_score_shipped_model"] and not chooses_folds,
        stored=[study for study in stored if study.made_by_gramtune],
        result_times=result_times(source.options.out / file.name),
    )


def result_times(outputs: Path) -> dict[str, int]:
    """When each result in a study's outputs was written, by the result's name."""
    times = {}
    for path in outputs.glob("[!.]*/summary.json"):
        with suppress(OSError):  # Another command may be replacing the folder.
            times[path.parent.name] = path.stat().st_mtime_ns
    return times


def _with_student_variant(file: StudyFile) -> StudyFile:
    """Distilling needs a variant that reads the encoders, and one that reads word vectors, by default the first's."""
    data = file.data.model_copy(update={"word_vectors": file.data.word_vectors or file.data.embeddings[0]})
    variants = with_input_variants([find_variant(name) for name in file.variants], data)
    return file.model_copy(update={"data": data, "variants": [variant.name for variant in variants]})
