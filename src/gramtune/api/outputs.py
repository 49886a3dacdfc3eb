"""From a variant's finished trials to its ensemble, its scores and its files."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

import numpy as np
from threadpoolctl import threadpool_limits

from gramtune.api.freshness import findings_path, origin
from gramtune.api.study import Study
from gramtune.console import Meter, notice, warn
from gramtune.data import germeval
from gramtune.data.cells import objects
from gramtune.data.dataset import Dataset
from gramtune.data.writing import write_table
from gramtune.ensemble.evaluation import Evaluation, evaluate
from gramtune.ensemble.fitting import Chosen, Fitter, best_results
from gramtune.ensemble.model import Ensemble
from gramtune.ensemble.modelfile import save_model
from gramtune.files import write_json, write_text
from gramtune.report.analysis import analyse
from gramtune.report.findings import Findings, Search
from gramtune.search import catalogue
from gramtune.search.catalogue import Job
from gramtune.search.database import Database
from gramtune.search.definition import digest, fingerprint
from gramtune.variants.tasks.base import Output

SUMMARY_VERSION = 1
_LIBRARIES = ("gramtune", "optuna", "scikit-learn", "numpy", "scipy", "numba")


@dataclass(frozen=True)
class _Fitted:
    """The final ensemble, and outputs by split: `test`, `dev`, and each with `-unadapted`."""

    ensemble: Ensemble
    outputs: dict[str, Output]
    out_of_fold: Output


def conclude(study: Study, job: Job, database: Database) -> Findings:
    """Write all of a variant's outputs."""
    problem, dataset, folder = job.problem, study.dataset(job.variant), study.outputs / job.variant.name
    stored = catalogue.find(job, catalogue.all_studies(database), study.delete_command)
    results = {head: catalogue.results(database, found) for head, found in stored.items()}
    chosen = {head: best_results(own, problem.metric, study.file.ensemble) for head, own in results.items()}
    searches = [
        Search(found.name, results[head], catalogue.counts(database, found)["failed"]) for head, found in stored.items()
    ]

    with threadpool_limits(1):
        fitted = _fit(job, dataset, chosen, study.file.adapt)
        nested = _nested_scores(study, job, database, min(len(own.results) + own.failed for own in searches))
    _write_model(study, job, fitted, folder)

    with Meter(f"Scoring {job.variant.name}", len(fitted.outputs) + 1) as meter:
        evaluations: dict[str, Evaluation] = {}
        for split, output in fitted.outputs.items():
            if (corpus := dataset.splits[split.removesuffix("-unadapted")]).targets:
                evaluations[split] = evaluate(problem.task, corpus, output)
            meter.advance()
        labelled_test = (dataset.test, fitted.outputs["test"]) if dataset.test and dataset.test.targets else None
        analysis = analyse(problem, fitted.ensemble, fitted.out_of_fold, labelled_test, evaluations.get("test"))

    # With several studies no one trial has the overall score, so it comes from their best trials together.
    by_fold = [(problem.corpus.take(rows), fitted.out_of_fold.take(rows)) for rows in problem.fold_masks]
    best = (
        chosen[problem.heads[0]][0].score
        if problem.goals == problem.heads[:1]
        else fmean(problem.score(*part) for part in by_fold)
    )
    summary = {
        "format_version": SUMMARY_VERSION,
        "name": study.name,
        "variant": job.variant.name,
        "synthetic": job.synthetic,
        "metric": problem.metric,
        "budget": max(found.budget for found in stored.values()),
        "finished": min(len(own.results) for own in searches),
        "failed": sum(own.failed for own in searches),
        "not_converged": sum(not result.converged for own in searches for result in own.results),
        "search_seconds": sum(own.attributes.get("preparation_seconds", 0) for own in stored.values())
        + sum(result.seconds for own in searches for result in own.results),
        "members": [
            {
                "study": stored[head].name,
                "slot": result.slot,
                "score": result.score,
                "fold_scores": result.fold_scores,
                "params": result.params,
            }
            for head, own in chosen.items()
            for result in own
        ],
        "cv": {"best": best} | ({"nested": fmean(nested), "nested_fold_scores": nested} if nested else {}),
        "scores": {split: evaluation.intervals for split, evaluation in evaluations.items()},
        "versions": {name: version(name) for name in _LIBRARIES},
        "fingerprint": fingerprint(job.definition),
    }
    test = dataset.test
    findings = Findings(
        summary=summary,
        definition=job.definition,
        headlines=[goal.name for goal in problem.goals],
        searches=searches,
        analysis=analysis,
        test_digest=digest([test.texts, [own.tolist() for own in test.targets.values()], test.groups.tolist()])
        if test
        else "",
        origin=origin(study, job, database),
    )
    _write_trials(findings, folder)
    write_json(folder / "summary.json", summary, indent=2)
    findings.save(findings_path(study, job.variant.name))

    if summary["failed"]:
        warn(f"{summary['failed']:,} trials of `{job.variant.name}` failed; the attribute `failure` says why.")
    unconverged = sum(not member.converged for member in fitted.ensemble.members)
    if summary["not_converged"] or unconverged:
        warn(
            f"{summary['not_converged']:,} trials of `{job.variant.name}` and {unconverged} of its members stopped "
            "at the iteration limit before they converged; trials.csv marks the trials."
        )
    return findings


def _fit(job: Job, dataset: Dataset, chosen: Chosen, adapt: bool) -> _Fitted:
    problem, test = job.problem, dataset.test
    adapt, size = adapt and job.variant.adapts, len(problem.corpus)
    if adapt and not test:
        notice("There is no test set, so the final model is not adapted.")
    rounds = 1 + bool(adapt and test) + bool(dataset.dev) * (1 + adapt)
    fits = rounds * sum(map(len, chosen.values())) + problem.fold_count * len(chosen)
    outputs: dict[str, Output] = {}

    with Meter(f"Fitting the {job.variant.name} ensemble", fits) as meter:
        fitter = Fitter(job.variant, problem, chosen, test if adapt else None, meter.advance)

        def fit(training_size: int, split: str) -> Ensemble:
            """On the first documents; those of `split` follow them."""
            rows, corpus = np.arange(size) < training_size, dataset.splits.get(split)
            ensemble = fitter.fit(rows)
            if corpus and adapt:
                outputs[f"{split}-unadapted"] = ensemble.predict(corpus)
                ensemble = fitter.adapt(ensemble, rows, training_size + np.arange(len(corpus)))
            if corpus:
                outputs[split] = ensemble.predict(corpus)
            return ensemble

        if dataset.dev:
            fit(len(dataset.train), "dev")
        out_of_fold = fitter.out_of_fold()
        return _Fitted(fit(size, "test"), dict(sorted(outputs.items())), out_of_fold)


def _nested_scores(study: Study, job: Job, database: Database, slots: int) -> list[float]:
    """Each fold's score of the ensemble chosen without it, if the inner searches have gone as far as the outer."""
    stored, problem = catalogue.all_studies(database), job.problem
    if not catalogue.studies_under(database, f"{catalogue.inner_name(job.name, 0)}/{job.variant.name}"):
        return []
    choices = []
    for inner in study.inner_jobs(job):
        found = catalogue.find(inner, stored, study.delete_command)
        ended = [
            counts["finished"] + counts["failed"]
            for own in found.values()
            for counts in [catalogue.counts(database, own)]
        ]
        results = {
            head: [result for result in catalogue.results(database, own) if result.slot < slots]
            for head, own in found.items()
        }
        if min(ended, default=0) < slots or not all(results.values()):
            warn(
                f"The nested `{job.variant.name}` search is behind; finish it with: {study.command('run', '--nested')}"
            )
            return []
        choices.append({head: best_results(own, problem.metric, study.file.ensemble) for head, own in results.items()})

    scores = []
    with Meter("Scoring the nested ensembles", len(choices)) as meter:
        for held_out, chosen in zip(problem.fold_masks, choices, strict=True):
            fitter, corpus = Fitter(job.variant, problem, chosen), problem.corpus.take(held_out)
            ensemble = fitter.fit(~held_out)
            if study.file.adapt and job.variant.adapts:
                ensemble = fitter.adapt(ensemble, ~held_out, np.flatnonzero(held_out))
            scores.append(problem.score(corpus, ensemble.predict(corpus)))
            meter.advance()
    return scores


def _write_model(study: Study, job: Job, fitted: _Fitted, folder: Path) -> None:
    """The model, and its predictions."""
    data, problem, test = study.file.data, job.problem, study.dataset(job.variant).test
    columns = data.model_dump(include={"text", "id", "document", "group", "selected"})
    layout = data.format if data.format in germeval.FORMATS else None
    about = {
        "name": study.name,
        "synthetic": job.synthetic,
        "metric": problem.metric,
        "columns": columns,
        "layout": layout,
    }
    save_model(folder / "model.gramtune", fitted.ensemble, about | {"gramtune": version("gramtune")})

    gold = problem.task.gold(problem.corpus) if problem.task.numeric else problem.corpus.targets
    table = {"id": problem.corpus.ids, "fold": problem.corpus.extras.get("fold", problem.folds)}
    table |= {f"gold_{name}": values for name, values in gold.items()} | problem.task.columns(fitted.out_of_fold)
    write_table([table], folder / "cv-predictions.tsv")

    if test:
        table = fitted.ensemble.table(test, fitted.outputs["test"])
        write_table([table], folder / "predictions.tsv")
    else:
        (folder / "predictions.tsv").unlink(missing_ok=True)
    if test and layout:
        write_text(folder / "submission.tsv", germeval.submission(layout, table))
    else:
        (folder / "submission.tsv").unlink(missing_ok=True)


def _write_trials(findings: Findings, folder: Path) -> None:
    rows = [
        {"study": search.name, "slot": result.slot, "score": result.score, **result.params}
        | {f"fold_{fold}": score for fold, score in enumerate(result.fold_scores)}
        | {"converged": result.converged, "seconds": result.seconds}
        for search in findings.searches
        for result in search.results
    ]
    write_table([{key: objects(row[key] for row in rows) for key in rows[0]}], folder / "trials.csv")
