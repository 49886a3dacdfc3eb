"""Whether the findings on disk still belong to the study, its trials and its test set."""

from pathlib import Path
from typing import Any

from gramtune.api.study import Study
from gramtune.report.findings import Findings
from gramtune.search import catalogue
from gramtune.search.catalogue import Job
from gramtune.search.database import Database
from gramtune.search.definition import digest


def findings_path(study: Study, variant: str) -> Path:
    return study.outputs / variant / ".findings.json"


def last_findings(study: Study, variant: str, database: Database) -> Findings | None:
    """None if they are of Optuna studies that have since been deleted."""
    findings = Findings.load(findings_path(study, variant))
    return findings if findings and findings.origin["created"] == _created(study, variant, database) else None


def current_findings(study: Study, job: Job, database: Database) -> Findings | None:
    """None if anything has changed. A test set that was given for one command cannot be read again, so it stands."""
    if (findings := last_findings(study, job.variant.name, database)) is None:
        return None
    before, now = findings.origin, origin(study, job, database)
    unknown = ("given_test", "scored_rows") if before["given_test"] else ()
    return findings if all(before[key] == now[key] for key in now if key not in unknown) else None


def origin(study: Study, job: Job, database: Database) -> dict[str, Any]:
    """All that the outputs depend on besides the study's definition, which cannot change."""
    stored = catalogue.studies_under(database, f"{study.name}/{job.variant.name}", inner=True)
    given = study.options.frames.get("test")
    rows = [
        [split, corpus.ids.tolist(), corpus.texts, corpus.groups.tolist()]
        + [column.tolist() for table in (corpus.targets, corpus.extras, corpus.audit) for column in table.values()]
        for split, corpus in study.dataset(job.variant).splits.items()
    ]
    return {
        "created": _created(study, job.variant.name, database),
        "finished": sum(catalogue.counts(database, found)["finished"] for found in stored),
        "settings": [study.file.ensemble, study.file.adapt, study.file.data.audit],
        "scored_rows": digest(rows),
        "given_test": Path(given).name if isinstance(given, str | Path) else None if given is None else "a DataFrame",
    }


def _created(study: Study, variant: str, database: Database) -> list[str]:
    stored = catalogue.studies_under(database, f"{study.name}/{variant}")
    return sorted(str(found.attributes.get("created")) for found in stored)
