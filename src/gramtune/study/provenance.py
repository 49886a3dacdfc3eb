"""Checking that the outputs on disk are up to date with the study, its trials and its test set."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gramtune.data.readers.formats import matching_paths
from gramtune.report.data import Provenance, ReportData
from gramtune.search.definition import digest, digest_of_side_inputs
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.search.variant_search import VariantSearch
from gramtune.study.study import Study


def provenance_of(experiment: Study, searches: Sequence[VariantSearch], database: Database) -> Provenance:
    """All that a result of these jobs depends on, apart from their definitions, which cannot change."""
    file, given = experiment.file, experiment.options.frames.get("test")
    prefixes = [f"{search.name}/{search.variant.name}" for search in searches]
    with_nested = [study for prefix in prefixes for study in catalogue.studies_under(database, prefix, inner=True)]
    names = {name for search in searches for name in search.study_names.values()}
    rows = [
        [split, corpus.ids.tolist(), corpus.texts, corpus.groups.tolist(), digest_of_side_inputs(corpus)]
        + [
            column.tolist()
            for table in (corpus.targets, corpus.extras, corpus.audit)
            for column in table.values()
            if column.ndim == 1
        ]
        for split, corpus in searches[0].cv.data.dataset.splits.items()
    ]
    return Provenance(
        created={study.name: study.attributes["created"] for study in with_nested if study.name in names},
        finished_trials=sum(catalogue.counts(database, study).finished for study in with_nested),
        settings_digest=digest([file.ensemble, file.adapt, file.refit, file.quote_texts, file.data.audit]),
        rows_digest=digest(rows),
        given_test=Path(given).name if isinstance(given, str | Path) else None if given is None else "a DataFrame",
        listed_test_digest=_listed_test_digest(experiment),
        unlisted_variants=[search.variant.name for search in searches if search.variant.name not in file.variants],
    )


def _listed_test_digest(experiment: Study) -> str:
    sources = experiment.file.data.test
    patterns = [pattern for source in sources for pattern in (source.path, source.labels) if pattern]
    paths = [path for pattern in patterns for path in matching_paths(pattern, experiment.folder)]
    checksums = []
    for path in paths:
        for file in sorted(path.glob("*")) if path.is_dir() else [path]:
            with suppress(OSError), file.open("rb") as content:
                checksums.append(hashlib.file_digest(content, "sha256").hexdigest())
    return digest([[source.model_dump(exclude_unset=True) for source in sources], checksums])


def stored_report(experiment: Study, name: str, database: Database) -> ReportData | None:
    """The data of the result `name`, unless there is none or its Optuna studies have since been deleted."""
    report = ReportData.load(experiment.outputs / name)
    existing = {study.name: study.attributes.get("created") for study in catalogue.all_studies(database)}
    return report if report and report.provenance.created.items() <= existing.items() else None


def given_test_of_version_1(folder: Path) -> str | None:
    """The test set that one command gave, if gramtune 0.1.0 wrote this folder. It kept its record in another file."""
    with suppress(OSError, ValueError, LookupError):
        given_test: str | None = json.loads((folder / ".findings.json").read_bytes())["origin"]["given_test"]
        return given_test
    return None


def is_current(stored: Provenance, now: Provenance) -> bool:
    """A result scored on `--test` or a DataFrame stays current, as a later command cannot read that set again.

    A change to the study file's own `test` ends that, since it shows that the user has moved on.
    """
    if stored.given_test:
        now = replace(now, given_test=stored.given_test, rows_digest=stored.rows_digest)
    return stored == now
