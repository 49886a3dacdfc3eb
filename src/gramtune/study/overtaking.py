"""Keeping a command from putting its results over those of a command that read newer rows or settings."""

from collections.abc import Sequence

from gramtune.plan.plan import Plan
from gramtune.plan.settings import result_times
from gramtune.report.data import ReportData
from gramtune.runtime.errors import GramtuneError
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.search.storage.queries import StoredStudy
from gramtune.study.provenance import has_rows_of, is_across_a_refit, settings_digest, stored_report


def existing_studies(plan: Plan, database: Database) -> Sequence[StoredStudy]:
    """The plan's Optuna studies. Raises a `GramtuneError` if another command has deleted them."""
    name = plan.settings.name
    studies = [study for study in catalogue.studies_under(database, name) if study.made_by_gramtune]
    if not studies:
        raise GramtuneError(f"The study {name!r} was deleted while this command ran, so nothing was written.")
    return studies


def refuse_if_overtaken(plan: Plan, database: Database) -> None:
    """Raise a `GramtuneError` if a result of other rows or settings has been written since this command began.

    The caller must hold the lock of the outputs.
    """
    settings = plan.settings
    for name, time in result_times(settings.outputs).items():
        report = stored_report(settings.outputs / name, database) if time != settings.result_times.get(name) else None
        if report and _has_overtaken(report, plan):
            raise GramtuneError(
                f"While this command ran, another wrote {settings.outputs / name} from other rows or settings. That "
                "result may be the newer one, so it is not replaced. The trials are kept; repeat this command if it "
                "is still needed."
            )


def _has_overtaken(report: ReportData, plan: Plan) -> bool:
    is_on_new_rows = any(planned.search.searched_rows for planned in plan.variants.values())
    if is_on_new_rows and not report.setup.refitted:  # A refit's rows are newer than the rows of the search.
        return False
    if report.provenance.settings_digest != settings_digest(plan.settings.file):
        return True
    if report.name in plan.variants or (report.is_blend and plan.settings.file.blend):
        return not has_rows_of(plan, report)
    return is_across_a_refit(plan, report)  # Another variant may read the same rows as another kind of target.
