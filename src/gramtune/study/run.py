"""The study commands: `worker` searches, `ensemble` writes the outputs, and `run` does both.

`refit` is `ensemble` for rows that have changed since the search.
"""

from gramtune.plan.making import make_plan
from gramtune.plan.plan import Plan
from gramtune.plan.settings import Settings
from gramtune.report.data import ReportData
from gramtune.runtime.errors import InputError, OutOfTime, warn
from gramtune.study.checks import check_data
from gramtune.study.outputs import Replacing, write_outputs
from gramtune.study.result_folder import EXPORT_FILE
from gramtune.study.results import ResultBuilder, plan_stored_trials
from gramtune.study.searching import search_variants


def run(settings: Settings, nested: bool = False) -> list[ReportData]:
    """Plan the study, search each variant, and then fit, evaluate and write the results."""
    plan = make_plan(settings)
    log = check_data(plan)
    with settings.options.database() as database:
        builder = ResultBuilder(plan, database, log)
        searched: list[str] = []
        try:  # The generator does the searching. If time runs out, `searched` keeps the names that it has yielded.
            searched.extend(search_variants(plan, database, nested, writes_outputs=True))
        except OutOfTime:
            if searched and not settings.file.blend:  # The variants that finished in time get their outputs.
                write_outputs(plan, database, lambda: builder.results(searched), log)
            raise
        return write_outputs(plan, database, lambda: builder.results(searched), log)


def work(settings: Settings, nested: bool = False) -> None:
    """The command `worker`: search, and write no outputs."""
    if settings.sample and not settings.stored:
        raise InputError(
            f"There is no data for {settings.label} in {settings.folder}/, and a worker never starts a study "
            f"on the synthetic sample. Name the data with --data, or start the sample with: {settings.command('run')}"
        )
    plan = make_plan(settings, search_only=True)
    with settings.options.database() as database:
        list(search_variants(plan, database, nested, writes_outputs=False))


def ensemble(plan: Plan, replacing: Replacing = Replacing.ALL) -> list[ReportData]:
    """Write the outputs of the trials that have finished. The plan comes from `plan_stored_trials`."""
    log = check_data(plan)
    with plan.settings.options.database() as database:
        builder = ResultBuilder(plan, database, log)
        return write_outputs(plan, database, lambda: builder.results(builder.variants_with_trials()), log, replacing)


def refit(settings: Settings, force: bool = False) -> list[ReportData]:
    """Raises an `InputError` and writes nothing if a new model is clearly worse, unless `force` is set."""
    plan = plan_stored_trials(settings, keeps_added_variants=True, refit=True)
    reports = ensemble(plan, Replacing.EVEN_IF_BETTER if force else Replacing.UNLESS_BETTER)
    export = settings.outputs / EXPORT_FILE
    if export.exists():
        warn(f"{export} still holds the previous model. Write it again with: {settings.command('export')}")
    return reports
