"""Putting one command's results and the report's page in place, all at once."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from filelock import FileLock

from gramtune.console import listed, warn
from gramtune.files import Replacement
from gramtune.report.comparison import blend_first, compare, in_listed_order, mixed_test_sets
from gramtune.report.data import ReportData
from gramtune.results.blend import BLEND
from gramtune.results.write import EXPORT_FILE, MODEL_FILE
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.study.provenance import stored_report
from gramtune.study.study import Study


def publish(experiment: Study, database: Database, replacement: Replacement, fresh: Sequence[ReportData]) -> None:
    """The page shows every result that has outputs, whichever command wrote them."""
    from gramtune.report.page import write_page

    names = [*stored_variants(experiment, database), *[BLEND] * experiment.file.blend]
    file, by_name = experiment.file, {report.name: report for report in fresh}
    experiment.outputs.mkdir(parents=True, exist_ok=True)
    # Under the lock, no other command changes the stored results between reading them and replacing the page.
    with FileLock(experiment.outputs / ".lock"):
        found = [report for name in names if (report := by_name.get(name) or stored_report(experiment, name, database))]
        quoting = [report.name for report in found if report.setup.quotes_texts and not file.quote_texts]
        shown = in_listed_order([report for report in found if report.name not in quoting], file.variants)
        absent = [name for name in dict.fromkeys([*file.variants, *names]) if name not in [one.name for one in found]]
        left_out = f"Not on this page, since they have no finished trial or no outputs yet: {', '.join(absent)}."
        outdated = (
            f"The outputs of {listed(quoting)} still quote texts, so the report leaves them out. "
            "`gramtune report`, without --variant, writes them again."
            if quoting
            else None
        )
        for problem in (problems := list(filter(None, [mixed_test_sets(shown), outdated]))):
            warn(problem)
        warnings = list(filter(None, [experiment.sample_notice, *problems, left_out * bool(absent)]))
        comparisons = compare(blend_first(shown), lambda name: replacement.current(experiment.outputs / name))
        with replacement.file(experiment.outputs / "report.html") as draft:
            write_page(draft, experiment.name, comparisons, warnings)
        replacement.commit()
    if leftovers := list(_leftovers(experiment, database, names, [report.name for report in found])):
        warn(
            f"These are left over from an earlier study named {experiment.name!r}, and do not belong to this one: "
            f"{', '.join(map(str, leftovers))}. Remove them, or move them elsewhere."
        )


def stored_variants(experiment: Study, database: Database) -> list[str]:
    studies = catalogue.studies_under(database, experiment.name)
    return list(dict.fromkeys(study.attributes["variant"] for study in studies if study.made_by_gramtune))


def _leftovers(experiment: Study, database: Database, names: list[str], shown: list[str]) -> Iterator[Path]:
    studies = [study for study in catalogue.studies_under(database, experiment.name) if study.made_by_gramtune]
    started = min(datetime.fromisoformat(study.attributes["created"]).timestamp() for study in studies)
    for model in sorted(experiment.outputs.glob(f"[!.]*/{MODEL_FILE}")):
        name = model.parent.name
        if name not in shown and (name not in [*names, BLEND] or model.stat().st_mtime < started):
            yield model.parent
    if (export := experiment.outputs / EXPORT_FILE).is_file() and export.stat().st_mtime < started:
        yield export
