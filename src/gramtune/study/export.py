"""`gramtune export`: one small linear model that approximates a study's result."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from gramtune.console import notice
from gramtune.errors import InputError, quoted
from gramtune.files import Replacement
from gramtune.metrics.bootstrap import paired_difference
from gramtune.model.export_archive import SIGNATURE, save_export
from gramtune.model.file.container import open_archive
from gramtune.report.data import ReportData
from gramtune.report.summary import BaselineScore, Summary
from gramtune.results.blend import BLEND
from gramtune.results.building import Export, build_export
from gramtune.results.compact import LinearMember
from gramtune.results.fit import Result
from gramtune.results.write import EXPORT_FILE, model_info
from gramtune.search.storage.database import Database
from gramtune.search.variant_search import VariantSearch
from gramtune.study.outputs import Finalizer
from gramtune.study.publish import publish
from gramtune.study.resources import resources
from gramtune.study.run import jobs_with_trials
from gramtune.study.study import Study
from gramtune.studyfile.schema import Data
from gramtune.tasks.scoring import estimate_metric

_MOST_MEMBERS_PER_TARGET = 5


@dataclass(frozen=True)
class ExportOptions:
    """The flags of `export`. Without `embeddings`, the export needs only texts."""

    max_ngrams: int | None = None
    min_texts: int = 3
    embeddings: bool = True

    def __post_init__(self) -> None:
        if self.min_texts < 1 or (self.max_ngrams is not None and self.max_ngrams < 1):
            raise InputError("`max_ngrams` and `min_texts` must be at least 1.")


class ExportReport(NamedTuple):
    """In `scores`, the export is the `result` and the full model is the baseline."""

    path: Path
    ngrams: int
    full: ReportData
    scores: list[BaselineScore]


def export_study(experiment: Study, path: Path | None, options: ExportOptions) -> ExportReport:
    """The result's own outputs are brought up to date first, since the export is compared with them."""
    path = path or experiment.outputs / EXPORT_FILE
    if path.exists() and not _is_export(path):
        raise InputError(f"-o would overwrite {path}, which is no export. Name another file, or remove it.")
    with experiment.options.database() as database, Replacement() as replacement:
        finalizer = Finalizer(experiment, database, keep_current=True)
        result = _chosen_result(experiment, finalizer, database)
        full = finalizer.finalize(result, replacement)
        if len(replacement):
            publish(experiment, database, replacement, [full])
    workers = min(resources(experiment, selection.search).workers for selection in result.selections)
    export = write_export(path, result, full.summary, experiment.file.data, options, workers)
    return ExportReport(path, len(export.model.vocabulary), full, list(_scores(result.leader, export, full)))


def write_export(
    path: Path, result: Result, summary: Summary, keys: Data, options: ExportOptions, workers: int
) -> Export:
    members = _linear_members(result, summary, options.embeddings)
    with threadpool_limits(1):
        export = build_export(result.leader.cv, members, options.max_ngrams, options.min_texts, workers)
    save_export(path, export.model, model_info(result.leader, keys, export.model.dense is not None))
    return export


def _is_export(path: Path) -> bool:
    """A damaged file counts as one if it has an export's name, so that exporting again repairs it."""
    with suppress(InputError), open_archive(path) as (_, header):
        return bool(header["format"] == SIGNATURE)
    return path.is_file() and path.name == EXPORT_FILE


def _chosen_result(experiment: Study, finalizer: Finalizer, database: Database) -> Result:
    """The result that --variant names, or else the blend, or else the first listed variant that has trials."""
    asked, searches = experiment.options.variants, jobs_with_trials(experiment, finalizer, database)
    if len(asked) > 1:
        raise InputError(f"An export stands for one result, but --variant names {quoted(asked)}; keep one.")
    if experiment.file.blend and list(asked) in ([], [BLEND]):
        return finalizer.blend_result()
    by_name = {search.variant.name: search for search in searches}
    return finalizer.variant_result(
        next((by_name[name] for name in experiment.file.variants if name in by_name), searches[0])
    )


def _linear_members(result: Result, summary: Summary, embeddings: bool) -> list[LinearMember]:
    """The result's members, heaviest first. If some cannot be exported, add each usable study's best trial."""
    searches = [selection.search for selection in result.selections]
    usable = _usable_jobs(searches, result, embeddings)
    studies = {name: (search, target) for search in usable for target, name in search.study_names.items()}
    members = [
        LinearMember(studies[member.study][0].variant, name, member.params)
        for member in summary.members
        if member.study in studies
        for name in member.weights or studies[member.study][1].targets
    ]
    if any(member.study not in studies for member in summary.members):
        wanted = {name for member in summary.members for name in member.weights or ()}
        for record in (search for selection in result.selections for search in selection.searches.values()):
            if record.name in studies:
                search, target = studies[record.name]
                names = wanted & set(target.targets) or wanted
                members += [LinearMember(search.variant, name, record.best(1)[0].params) for name in sorted(names)]

    kept: list[LinearMember] = []
    for member in members:
        alike = [other for other in kept if (other.variant, other.target) == (member.variant, member.target)]
        if member not in alike and len(alike) < _MOST_MEMBERS_PER_TARGET:
            kept.append(member)
    return kept


def _usable_jobs(searches: Sequence[VariantSearch], result: Result, embeddings: bool) -> list[VariantSearch]:
    reasons = {}
    for variant in (search.variant for search in searches):
        if not variant.linear:
            reasons[variant.name] = f"`{variant.name}` has no linear form"
        elif variant.numeric != result.leader.cv.task.numeric:
            reasons[variant.name] = f"`{variant.name}` predicts {'numbers' if variant.numeric else 'classes'}"
        elif variant.reads_side_inputs and not embeddings:
            reasons[variant.name] = f"`{variant.name}` needs more than the texts"
    if len(reasons) == len(searches):
        raise InputError(
            f"There is nothing to export: {'; '.join(reasons.values())}. Choose a linear variant with --variant."
        )
    for reason in reasons.values():
        notice(f"{reason}, so the export leaves it out.")
    return [search for search in searches if search.variant.name not in reasons]


def _scores(leader: VariantSearch, export: Export, full: ReportData) -> Iterator[BaselineScore]:
    cv, test = leader.cv, leader.cv.data.dataset.test
    if full.provenance.given_test:
        notice("The full model was last scored on another test set, so the two are not compared.")
        return
    corpus, prediction, split = cv.data.validated, export.out_of_fold, full.setup.held_out
    if test and full.analysis.on_test:
        corpus, prediction, split = test, export.model.predict(test), "test"
    for target, ours in estimate_metric(cv.task, corpus, prediction, cv.metric).items():
        theirs = full.analysis.estimates[target]
        difference = paired_difference(ours, theirs)
        yield BaselineScore("full", full.name, split, target, theirs.interval, ours.interval, difference)
