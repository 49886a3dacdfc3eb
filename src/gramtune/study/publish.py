"""Putting one command's results and the report's page in place, all at once."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from statistics import fmean

from filelock import FileLock

from gramtune.console import listed
from gramtune.files import Replacement, remove_drafts, restore, write_text
from gramtune.model.file.archive import MODEL_FILE, stored_requirement
from gramtune.plan.plan import Plan
from gramtune.plan.settings import Settings
from gramtune.report.comparison import headline, in_listed_order
from gramtune.report.data import FILE_NAME, ReportData
from gramtune.report.warnings import comparison_warnings
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.search.storage.notes import mark_final_model
from gramtune.search.storage.queries import StoredStudy
from gramtune.study.instructions import instructions
from gramtune.study.overtaking import existing_studies
from gramtune.study.provenance import finished_trials, is_across_a_refit, stored_report
from gramtune.study.reporting import side_by_side
from gramtune.study.result_folder import EXPORT_FILE, OUTDATED_FILE, OWN_FILES


@contextmanager
def exclusive_outputs(folder: Path) -> Iterator[Replacement]:
    """Lock a study's outputs against other commands, and clear up the drafts that a killed command has left."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"), Replacement() as replacement:
        for old in folder.glob(".*.old"):
            with suppress(OSError, ValueError, LookupError):
                name = json.loads((old / "summary.json").read_bytes())["variant"]
                restore(old, folder / Path(name).name, OWN_FILES)
        remove_drafts(folder)
        yield replacement


def publish(plan: Plan, database: Database, replacement: Replacement, fresh: Sequence[ReportData]) -> list[str]:
    """The page shows every result that is up to date, whichever command wrote it. The others are marked.

    Returns the warnings of the `fresh` results and of the page.
    """
    from gramtune.report.page import write_page

    settings = plan.settings
    studies = existing_studies(plan, database)

    def folder_of(name: str) -> Path:
        return replacement.current(settings.outputs / name)

    current = {report.name: report for report in fresh}
    names = sorted(model.parent.name for model in settings.outputs.glob(f"[!.]*/{MODEL_FILE}"))
    for name in names:
        report = None if name in current else _still_current(settings, name, database)
        if report and not is_across_a_refit(plan, report):
            current[name] = report
    shown = in_listed_order(list(current.values()), settings.file.variants)
    outdated = [settings.outputs / name for name in names if name not in current]
    comparisons = side_by_side(shown)
    warnings = [*comparison_warnings(comparisons, settings.command("ensemble")), *_absent(settings, shown)]
    leftovers = [*outdated, *_outdated_export(settings, studies)]
    if leftovers:
        warnings.append(
            f"These are outdated, so the report leaves them out: {', '.join(map(str, leftovers))}. Remove them, or "
            "build a variant's result again with `gramtune ensemble STUDY --variant NAME`."
        )
    with replacement.file(settings.outputs / "report.html") as draft:
        write_page(draft, settings.name, comparisons, warnings, folder_of, partial(instructions, settings))
    replacement.commit()
    for folder in outdated:
        if (folder / FILE_NAME).exists():
            write_text(
                folder / OUTDATED_FILE, "The study has changed or gained trials since these files were written.\n"
            )
            (folder / FILE_NAME).unlink()
    _mark_members(settings, database, headline(shown))
    return [*(warning for report in fresh for warning in report.summary.warnings), *warnings]


def _mark_members(settings: Settings, database: Database, result: ReportData) -> None:
    """Note in the database which trials are in the model, and with what weights, for the dashboard."""
    weights: dict[str, dict[int, float]] = {}
    for member in result.summary.members:
        even = 1 / sum(other.study == member.study for other in result.summary.members)
        weights.setdefault(member.study, {})[member.slot] = fmean(member.weights.values()) if member.weights else even
    mark_final_model(database, catalogue.studies_under(database, settings.name), result.name, weights)


def _still_current(settings: Settings, name: str, database: Database) -> ReportData | None:
    report = stored_report(settings.outputs / name, database)
    if not report or (report.is_blend and not settings.file.blend):
        return None
    if report.setup.quotes_texts and not settings.file.quote_texts:
        return None
    if (report.setup.require, report.setup.positive) != (settings.file.require, settings.file.data.positive):
        return None
    trials = finished_trials(database, settings.name, {search.variant for search in report.searches})
    return report if trials == report.provenance.finished_trials else None


def _absent(settings: Settings, shown: Sequence[ReportData]) -> list[str]:
    """A warning of the listed variants that have no result, where each of them should have one."""
    names = [name for name in settings.file.variants if name not in [report.name for report in shown]]
    if settings.file.blend or not names or settings.options.variants:
        return []
    return [f"There is no result of {listed(names)}, which has no finished trial yet."]


def _outdated_export(settings: Settings, studies: Sequence[StoredStudy]) -> list[Path]:
    """The export, if it is left over from an earlier study of this name, or from another requirement."""
    started = min(datetime.fromisoformat(stored.attributes["created"]).timestamp() for stored in studies)
    export = settings.outputs / EXPORT_FILE
    if not export.is_file():
        return []
    return [export] if export.stat().st_mtime < started or stored_requirement(export) != settings.file.require else []
