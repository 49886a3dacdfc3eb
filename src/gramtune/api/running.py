"""The study commands: `worker` searches, `ensemble` concludes, and `run` does both."""

import math
import time
from collections.abc import Iterator, Sequence

from gramtune.api.forecast import forecast
from gramtune.api.freshness import current_findings, last_findings
from gramtune.api.outputs import conclude
from gramtune.api.study import Study
from gramtune.console import warn
from gramtune.errors import InputError
from gramtune.report.findings import Findings, mixed_test_sets
from gramtune.search import catalogue, queries
from gramtune.search.catalogue import Job
from gramtune.search.database import Database
from gramtune.search.limits import Limits
from gramtune.search.worker import search
from gramtune.variants.registry import VARIANTS


def run(study: Study, nested: bool = False) -> list[Findings]:
    with study.options.database() as database:
        findings = [conclude(study, job, database) for job in _search(study, database, nested, leading=True)]
        _write_report(study, database)
        return findings


def work(study: Study, nested: bool = False) -> None:
    with study.options.database() as database:
        if study.sample and not catalogue.studies_under(database, study.name):
            raise InputError(
                f"There is no data for {study.label} in {study.folder}/, and a worker never starts a study on the "
                f"synthetic sample. Name the data with --data, or start the sample with: {study.command('run')}"
            )
        for _ in _search(study, database, nested, leading=False):
            pass


def ensemble(study: Study, only_if_outdated: bool = False) -> list[Findings]:
    """The outputs of the variants that have finished trials."""
    with study.options.database() as database:
        stored = [found for found in catalogue.studies_under(database, study.name) if found.ours]
        unstarted = {
            found.attributes["variant"] for found in stored if not catalogue.counts(database, found)["finished"]
        }
        wanted = set(study.options.variants or VARIANTS) - unstarted
        names = [name for name in _variant_names(stored) if name in wanted]
        if not names:
            raise InputError(
                f"The study {study.name!r} has no finished trials to build on in {database.address}. "
                f"Search first with: {study.command('run')}"
            )
        for name in unstarted if not study.options.variants else ():
            warn(f"`{name}` has a study with no finished trial, so it is left out.")
        jobs = [study.job(VARIANTS[name]) for name in names]
        for job in jobs:
            catalogue.find(job, stored, study.delete_command)
        findings = [
            (only_if_outdated and current_findings(study, job, database)) or conclude(study, job, database)
            for job in jobs
        ]
        _write_report(study, database)
        return findings


def _write_report(study: Study, database: Database) -> None:
    """Of every variant of the study that has outputs, whichever command wrote them."""
    from gramtune.report.page import write_page

    stored = [found for found in catalogue.studies_under(database, study.name) if found.ours]
    findings = [found for name in _variant_names(stored) if (found := last_findings(study, name, database))]
    if mixed := mixed_test_sets(findings):
        warn(mixed)
    write_page(study.outputs / "report.html", study.name, findings, list(filter(None, [study.sample_notice, mixed])))


def _variant_names(stored: Sequence[queries.StoredStudy]) -> list[str]:
    return list(dict.fromkeys(found.attributes["variant"] for found in stored))


def _search(study: Study, database: Database, nested: bool, leading: bool) -> Iterator[Job]:
    """Search each variant in turn, and yield its job. Only a leader extends a budget unasked."""
    options = study.options
    deadline = math.inf if options.timeout is None else time.monotonic() + options.timeout
    jobs = [study.job(variant) for variant in study.variants]
    workers = [forecast(study, job).workers for job in jobs]
    families = [[job, *(study.inner_jobs(job) if nested else ())] for job in jobs]
    if leading:
        study.outputs.mkdir(parents=True, exist_ok=True)

    extend = leading or options.trials is not None
    registered = catalogue.register(database, jobs, study.file.trials, extend, study.delete_command)
    for (job, *inner), studies, count in zip(families, registered, workers, strict=True):
        limits = Limits(count, options.out / ".cache", options.trials, deadline)
        budget = max(found.budget for found in studies.values())
        if budget < study.file.trials:
            warn(f"The study's budget is {budget:,} trials, which a worker raises only when given --trials.")
        search(database, job, studies, limits)
        for inner_job in inner:
            (inner_studies,) = catalogue.register(database, [inner_job], budget, True, study.delete_command)
            search(database, inner_job, inner_studies, limits)
        yield job
