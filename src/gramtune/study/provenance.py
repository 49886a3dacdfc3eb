"""Checking that the outputs on disk are up to date with the study, its trials and its test set."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gramtune.data.corpus import Corpus
from gramtune.data.dataset import Dataset
from gramtune.data.readers.formats import matching_paths
from gramtune.plan.plan import Plan
from gramtune.plan.settings import Settings
from gramtune.report.data import Provenance, ReportData
from gramtune.runtime.arrays import Array
from gramtune.search.definition import VariantSearch, digest, digest_of_side_inputs, fingerprint
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.studyfile.schema import StudyFile
from gramtune.variants.compact.limits import NgramLimits
from gramtune.variants.registry import BLEND


def provenance_of(settings: Settings, searches: Sequence[VariantSearch], database: Database) -> Provenance:
    """All that a result of these searches depends on, apart from their definitions, which cannot change."""
    file = settings.file
    names = {name for search in searches for name in search.study_names.values()}
    studies = [study for study in catalogue.all_studies(database) if study.name in names]
    return Provenance(
        created={study.name: study.attributes["created"] for study in studies},
        finished_trials=finished_trials(database, settings.name, [search.variant.name for search in searches]),
        settings_digest=settings_digest(file),
        rows_digest=_rows_digest(searches[0].cv.data.dataset),
        given_test=_name_of_given_test(settings.options.frames.get("test")),
        listed_test_digest=_listed_test_digest(settings),
        unlisted_variants=[search.variant.name for search in searches if search.variant.name not in file.variants],
    )


def settings_digest(file: StudyFile) -> str:
    """A digest of the keys that change a result, but not its trials."""
    keys: list[object] = [file.ensemble, file.adapt, file.refit, file.quote_texts, file.data.audit]
    if NgramLimits(file.max_ngrams, file.min_texts) != NgramLimits():  # Defaults are left out, as before they existed.
        keys += [file.min_texts, file.max_ngrams]
    return digest([*keys, *filter(None, [file.require, file.data.positive, file.distil])])


def has_rows_of(plan: Plan, report: ReportData) -> bool:
    """Whether a stored result is of the plan's rows. If a command gave either its test set, that set may differ."""
    searches = {planned.final.cv.task.name: planned.final for planned in plan.variants.values()}.values()
    if report.provenance.given_test or "test" in plan.settings.options.frames:
        return any(report.summary.fingerprint == fingerprint(search.current_definition) for search in searches)
    return any(report.provenance.rows_digest == _rows_digest(search.cv.data.dataset) for search in searches)


def is_across_a_refit(plan: Plan, report: ReportData) -> bool:
    """Whether a refit lies between a stored result and the plan. Only that can change the rows to learn from."""
    return (plan.is_refit or report.setup.refitted) and not has_rows_of(plan, report)


def _rows_digest(dataset: Dataset) -> str:
    rows = [[split, *_contents(corpus)] for split, corpus in dataset.splits.items()]
    if dataset.unlabelled:
        rows.append(["unlabelled", *_contents(dataset.unlabelled)])
    return digest(rows)


def _name_of_given_test(given: object) -> str | None:
    """What messages call the file or DataFrame that a command was given in place of the study's test set."""
    if given is None:
        return None
    return Path(given).name if isinstance(given, str | Path) else "a DataFrame"


def _contents(corpus: Corpus) -> list[object]:
    optional = [corpus.first_lengths, corpus.dates, corpus.fold_names, corpus.weights, corpus.selected, corpus.ranks]
    known = [column for column in (*optional, corpus.picked) if column is not None]
    columns = [corpus.ids, corpus.groups, *corpus.targets.values(), *known, *corpus.audit.values()]
    return [corpus.texts, digest_of_side_inputs(corpus), *(_listed(column) for column in columns)]


def _listed(column: Array) -> object:
    return (column.astype(str) if column.dtype.kind == "M" else column).tolist()


def finished_trials(database: Database, name: str, variants: Iterable[str]) -> int:
    """The number of the variants' finished trials in the study `name`, with those of their nested searches."""
    count = 0
    for variant in variants:
        for study in catalogue.studies_under(database, f"{name}/{variant}", inner=True):
            count += catalogue.counts(database, study).finished
    return count


def _listed_test_digest(settings: Settings) -> str:
    """A digest of the study file's `test` key, and of the files that it names."""
    sources = settings.file.data.test
    patterns = [pattern for source in sources for pattern in (source.path, source.labels) if pattern]
    paths = [path for pattern in patterns for path in matching_paths(pattern, settings.folder)]
    checksums = []
    for path in paths:
        for file in sorted(path.glob("*")) if path.is_dir() else [path]:
            with suppress(OSError), file.open("rb") as content:
                checksums.append(hashlib.file_digest(content, "sha256").hexdigest())
    return digest([[source.model_dump(exclude_unset=True) for source in sources], checksums])


def stored_report(folder: Path, database: Database) -> ReportData | None:
    """The data of the result in `folder`, unless there is none or its Optuna studies have since been deleted."""
    report = ReportData.load(folder)
    existing = {study.name: study.attributes.get("created") for study in catalogue.all_studies(database)}
    return report if report and report.provenance.created.items() <= existing.items() else None


def is_current(stored: Provenance, now: Provenance) -> bool:
    """Whether a stored result is up to date.

    A result that was scored on `--test` or a DataFrame stays so, as a later command cannot read that set again. It
    becomes outdated when the study file's own `test` changes, which shows that the user has moved on.
    """
    if stored.given_test:
        now = replace(now, given_test=stored.given_test, rows_digest=stored.rows_digest)
    return stored == now


def variants_added_to_blend(outputs: Path, database: Database) -> list[str]:
    """The variants that an earlier --variant added to the blend, and that `report` and `export` keep."""
    stored = stored_report(outputs / BLEND, database)
    return stored.provenance.unlisted_variants if stored else []
