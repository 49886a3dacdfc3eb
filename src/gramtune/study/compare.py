"""`gramtune compare`: finding each entry's predictions of one test set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.data.predictions import read_predictions
from gramtune.evaluation.comparison import Compared, comparison_metric, comparison_table, row_mismatch
from gramtune.evaluation.core import Evaluation
from gramtune.evaluation.recoding import recode_file, recode_model
from gramtune.evaluation.saved_model import labelled_corpus
from gramtune.evaluation.scores import ComparisonTable
from gramtune.evaluation.stored_test import StoredTest, checksums_of, load_stored_test
from gramtune.inference.inputs import InputFile
from gramtune.model.file.archive import load_model
from gramtune.model.seen import share_seen
from gramtune.plan.options import Options
from gramtune.report.data import ReportData
from gramtune.runtime.errors import InputError, warn
from gramtune.study.entries import Entry, ModelEntry, open_entry
from gramtune.study.result_folder import PREDICTIONS_FILE
from gramtune.tasks.base import Task
from gramtune.tasks.regression import Regression


def compare_entries(
    arguments: Sequence[str], options: Options, metric_name: str | None, test_file: InputFile | None
) -> ComparisonTable:
    """The first study or model is the reference: it says what is predicted, on which rows and by which metric."""
    entries = [open_entry(argument, options) for argument in arguments]
    models = [entry for entry in entries if isinstance(entry, ModelEntry)]
    if not models:
        raise InputError(
            "Only files of predictions were given. Name at least one study or model too, which says what is predicted "
            "and how it is scored."
        )
    tests = {model: _test_of(model, models, test_file) for model in models}
    first = models[0]
    reference = tests[first]
    if reference.lacks_weights:
        raise InputError(
            f"{first.name} was written by an earlier release, which did not store the weights of its test rows, so it "
            "cannot be scored. Name its study file instead, add the weights with `gramtune report STUDY`, or give "
            "--test."
        )
    _check_unseen(tests)
    metric = comparison_metric(metric_name or reference.metric, reference.evaluation.task)

    compared = []
    for entry in entries:
        if isinstance(entry, ModelEntry):
            test = tests[entry]
            _check_same_rows(entry.name, test, first.name, reference)
            evaluation = recode_model(reference.evaluation, test.evaluation, entry.name)
            compared.append(Compared(entry.name, evaluation, test.family, test.seed))
        else:
            compared.append(Compared(entry.name, _evaluate_file(entry, first, reference)))
    return comparison_table(compared, metric)


def _test_of(entry: ModelEntry, models: Sequence[ModelEntry], test_file: InputFile | None) -> StoredTest:
    """A result's stored test predictions, or new predictions if there are none or there are other rows to predict."""
    stored = load_stored_test(entry.folder) if entry.folder else None
    # A study file stands for its own test set, also after `ensemble --test` has scored another.
    if stored and not test_file and not (entry.plan and stored.given_test):
        if stored.given_test:
            warn(f"{entry.name} was last scored on {stored.given_test}, in place of its study's test set.")
        return stored

    model, info = load_model(entry.path)
    if test_file:
        corpus = labelled_corpus(test_file, model.task, info)
    else:
        corpus = _test_set_of_a_study(entry, models, model.task)
        corpus = replace(corpus, preprocessing=info.columns.preprocessing)
    test = StoredTest(Evaluation(model.task, corpus, model.predict(corpus)), checksums_of(corpus), info.metric)
    return replace(test, seed=stored.seed, family=stored.family) if stored else test


def _test_set_of_a_study(entry: ModelEntry, models: Sequence[ModelEntry], task: Task) -> Corpus:
    """The labelled test set of the entry's own study file, or else of the first study file that has one."""
    report = ReportData.load(entry.folder) if entry.folder else None
    for model in (entry, *models):
        for dataset in model.datasets(task.numeric):
            if dataset.test_is_holdout and report and report.setup.holdout and report.provenance.given_test:
                raise InputError(
                    f"{entry.name} was built with {report.provenance.given_test} as its test set, and so has also "
                    "learnt the rows of `holdout`. It cannot be scored on those. Give --test, or build it again with "
                    "`gramtune ensemble STUDY`."
                )
            if dataset.test and dataset.test.targets:
                return dataset.test
    raise InputError(f"{entry.name} needs a labelled test set. Name a study file that has one, or give --test.")


def _check_same_rows(name: str, test: StoredTest, reference_name: str, reference: StoredTest) -> None:
    problem = row_mismatch(test, reference)
    if problem:
        hint = (
            " A `holdout` changes with the seed, so give both studies the same `test` file under [data]."
            if test.seed != reference.seed
            else ""
        )
        raise InputError(f"{name} was not scored on the same rows as {reference_name}: {problem}.{hint}")
    weights = test.evaluation.corpus.relative_weights
    if test.lacks_weights or not np.allclose(weights, reference.evaluation.corpus.relative_weights):
        warn(
            f"The test rows are weighted as for {reference_name}, and {name} may have weighted them otherwise. "
            "Its score here can therefore differ from the score in its own summary."
        )


def _check_unseen(tests: Mapping[ModelEntry, StoredTest]) -> None:
    """Refuse a model that, unlike the others, was trained on many of the test texts.

    Stored predictions come without their texts. But those texts were held out, or their study has warned of copies.
    """
    corpora = [test.evaluation.corpus for test in tests.values() if any(test.evaluation.corpus.texts)]
    if not corpora:
        return
    shares = {}
    for entry in tests:
        _, info = load_model(entry.path)
        if info.sketch:
            shares[entry.name] = share_seen(info.sketch, corpora[0])
    for name, share in shares.items():
        problem = f"{name} was trained on about {share:.0%} of the test texts"
        if share and not all(shares.values()):
            raise InputError(
                f"{problem}, unlike the others, so the comparison would be unfair. Give --test, with texts that are "
                "new to all."
            )
        if share:
            warn(f"{problem}, so its score says little about new ones.")


def _evaluate_file(entry: Entry, first: ModelEntry, reference: StoredTest) -> Evaluation:
    task = reference.evaluation.task
    if isinstance(task, Regression) and task.standardized:
        warn(f"The targets are standardised, so the numbers in {entry.name} are taken as z-scores too.")
    _, info = load_model(first.path)
    own_id = info.columns.id or info.columns.document
    id_names = ["id", own_id] if own_id else ["id"]
    cells = read_predictions(entry.path, task.output_names, reference.evaluation.corpus, id_names)

    # A result's own predictions.tsv leaves unanswered rows empty, and its folder still knows their likeliest classes.
    stored = load_stored_test(entry.path.parent) if entry.path.name == PREDICTIONS_FILE else None
    origin = stored.evaluation if stored and not row_mismatch(stored, reference) else None
    return recode_file(reference.evaluation, cells, entry.name, origin)
