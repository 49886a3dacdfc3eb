"""`gramtune compare`: several entries' scores on one test set, by the report's paired bootstrap."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, stdev

from gramtune.data.corpus import Corpus
from gramtune.data.predictions import read_predictions
from gramtune.errors import InputError, quoted, warn
from gramtune.evaluation.recoding import LabelledOutput, estimates_of, output_of_cells, output_of_model
from gramtune.evaluation.saved_model import labelled_corpus
from gramtune.evaluation.stored_test import ScoredTest, load_scored_test, mismatch, with_text_checksums
from gramtune.inference.inputs import InputFile
from gramtune.metrics.bootstrap import Estimate, paired_difference
from gramtune.metrics.registry import AVERAGED_METRICS, METRICS, Metric
from gramtune.model.file.archive import load_model
from gramtune.model.seen import share_seen
from gramtune.plan.options import Options
from gramtune.report.data import ReportData
from gramtune.report.tables import ComparisonTable, EntryScore, SeedScore
from gramtune.study.entries import Entry, open_entry
from gramtune.tasks.base import Task
from gramtune.tasks.regression import Regression


def compare_entries(
    arguments: Sequence[str], options: Options, metric_name: str | None, test: InputFile | None
) -> ComparisonTable:
    """The first study or model says what is predicted, on which rows and by which metric."""
    entries = [open_entry(argument, options) for argument in arguments]
    scored = {place: _scored(entry, entries, test) for place, entry in enumerate(entries) if entry.model}
    if not scored:
        raise InputError("Name at least one study or model, which says what is predicted and how it is scored.")
    first, reference = next(iter(scored.items()))
    _check_unseen(entries, scored)
    metric = _metric(metric_name or reference.metric, reference.task)
    estimates = []
    for place, entry in enumerate(entries):
        if entry.predictions:
            output = _output_of_file(entry, reference, entries[first])
        else:
            _check_rows(entry.name, scored[place], entries[first].name, reference)
            output = output_of_model(scored[place].task, scored[place].prediction)
        estimates.append(estimates_of(output, entry.name, reference.task, reference.corpus, metric))

    rows = [
        EntryScore(entry.name, target, ours.interval, paired_difference(ours, estimates[0][target]) if place else None)
        for place, entry in enumerate(entries)
        for target, ours in estimates[place].items()
    ]
    seeds = list(_over_seeds(entries, scored, estimates))
    labels = reference.task.metric_labels if metric.name in AVERAGED_METRICS else []
    return ComparisonTable(metric.name, labels, len(reference.corpus), rows, seeds)


def _scored(entry: Entry, entries: Sequence[Entry], test: InputFile | None) -> ScoredTest:
    """A result's stored predictions, unless there are other rows to predict."""
    assert entry.model
    stored = load_scored_test(entry.folder) if entry.folder else None
    # A study file stands for its own test set, also after `ensemble --test` has scored another.
    if stored and not test and not (entry.plan and stored.given_test):
        if stored.given_test:
            warn(f"{entry.name} was last scored on {stored.given_test}, in place of its study's test set.")
        return stored

    predictor, info = load_model(entry.model)
    if test:
        corpus = labelled_corpus(test, predictor.task, info)
    else:
        collapses = info.columns.whitespace == "collapse"
        corpus = replace(_test_set(entry, entries, predictor.task), collapse_whitespace=collapses)
    scored = ScoredTest(predictor.task, info.metric, with_text_checksums(corpus), predictor.predict(corpus))
    return scored._replace(seed=stored.seed, family=stored.family) if stored else scored


def _test_set(model: Entry, entries: Sequence[Entry], task: Task) -> Corpus:
    for plan in filter(None, (entry.plan for entry in (model, *entries))):
        for search in (search for search in plan.searches if search.variant.numeric == task.numeric):
            dataset = search.cv.data.dataset
            report = ReportData.load(model.folder) if model.folder else None
            if dataset.test_is_holdout and report and report.setup.holdout and report.provenance.given_test:
                raise InputError(
                    f"{model.name} was written for {report.provenance.given_test}, and so has also learnt the rows of "
                    "`holdout`. Give --test, or write it again with `gramtune ensemble`."
                )
            if dataset.test and dataset.test.targets:
                return dataset.test
    raise InputError(f"{model.name} needs a labelled test set. Name a study file that has one, or give --test.")


def _metric(name: str, task: Task) -> Metric:
    usable = list(
        dict.fromkeys(metric for target in task.report_targets for metric in task.scoring.tuning_metrics(target))
    )
    if name not in METRICS or name not in task.scoring.tuning_metrics(
        task.scoring.report_targets_for(METRICS[name])[0]
    ):
        raise InputError(f"The entries cannot be compared by {name!r}. Set --metric to one of {quoted(usable, 20)}.")
    return METRICS[name]


def _check_rows(name: str, scored: ScoredTest, reference_name: str, reference: ScoredTest) -> None:
    if problem := mismatch(scored, reference):
        holdout = " A `holdout` changes with the seed, so name a `test` file."
        holdout = holdout if scored.seed != reference.seed else ""
        raise InputError(f"{name} was not scored on the same rows as {reference_name}: {problem}.{holdout}")


def _check_unseen(entries: Sequence[Entry], scored: dict[int, ScoredTest]) -> None:
    """Stored predictions come without their texts, but those were held out, or their study has warned of copies."""
    if not (corpus := next((one.corpus for one in scored.values() if any(one.corpus.texts)), None)):
        return
    sketches = {entry.name: load_model(entry.model)[1].sketch for entry in entries if entry.model}
    shares = {name: share_seen(sketch, corpus) for name, sketch in sketches.items() if sketch}
    for name, share in shares.items():
        problem = f"{name} was trained on about {share:.0%} of the test texts"
        if share and not all(shares.values()):
            raise InputError(f"{problem}, unlike the others. Give --test, with texts that are new to all.")
        if share:
            warn(f"{problem}, so its score says little about new ones.")


def _output_of_file(entry: Entry, reference: ScoredTest, first: Entry) -> LabelledOutput:
    assert entry.predictions
    assert first.model
    task = reference.task
    columns = load_model(first.model)[1].columns
    targets = task.output_names
    if isinstance(task, Regression) and task.standardized:
        warn(f"The targets are standardised, so the numbers in {entry.name} are taken as z-scores too.")
    id_names = list(filter(None, ["id", columns.id or columns.document]))
    return output_of_cells(task, read_predictions(entry.predictions, targets, reference.corpus, id_names), targets)


def _over_seeds(
    entries: Sequence[Entry], scored: dict[int, ScoredTest], estimates: Sequence[dict[str, Estimate]]
) -> Iterator[SeedScore]:
    families = defaultdict[str, dict[int, int]](dict)
    for place, one in scored.items():
        if one.family:
            families[one.family].setdefault(one.seed, place)
    for places in (list(by_seed.values()) for by_seed in families.values() if len(by_seed) > 1):
        for target in estimates[0]:
            values = [estimates[place][target].value for place in places]
            yield SeedScore([entries[place].name for place in places], target, fmean(values), stdev(values))
