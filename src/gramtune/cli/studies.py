"""The commands that take a study from its file to its outputs."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gramtune.cli.flags import StudyArgument, Text
from gramtune.cli.printing import print_export, print_results, say
from gramtune.console import duration, notice
from gramtune.plan.options import Options
from gramtune.runtime.errors import OutOfTime

if TYPE_CHECKING:
    from gramtune.plan.settings import Settings
    from gramtune.report.data import ReportData

_Nested = Annotated[
    bool,
    Option(
        "--nested", help="Also run nested cross-validation: repeat the search inside each fold, for an unbiased score."
    ),
]
_From = Annotated[
    Text,
    Option(
        "--from",
        metavar="OLD",
        help="Start a new study with the trials of the study OLD, which may differ only in [space].",
    ),
]


def check(label: StudyArgument, options: Options) -> None:
    """Check the data, and forecast a run's time and memory.

    This shows what was read and warns of what looks wrong. It times a few trials, but stores none.
    """
    from gramtune.data.inspection import describe
    from gramtune.plan.making import make_plan
    from gramtune.plan.settings import load_settings
    from gramtune.study.checks import check_data
    from gramtune.study.forecast import forecast, measure
    from gramtune.study.resources import resources

    settings = load_settings(label, options)
    plan = make_plan(settings)
    check_data(plan)
    searches = plan.searches
    for search in searches:
        settings.enqueued(search)  # It refuses parameters outside the space.
    for line in dict.fromkeys(line for search in searches for line in describe(search.cv.data.dataset)):
        say(line)
    needs = [resources(search, settings.file.trials, options.workers) for search in searches]
    reading_seconds = time.monotonic() - options.started
    expected = forecast(settings, searches, measure(settings, searches))

    say("For each variant, the number of searches × their trials, and the time and memory to expect:")
    more = " or more" if settings.has_open_budget else ""
    for search, (workers, memory) in zip(searches, needs, strict=True):
        phases = expected.searches[search.variant.name]._asdict()
        trials = f"{len(search.cv.targets)} × {settings.first_budget(search):,} trials{more}"
        times = ", ".join(f"{phase} {duration(seconds)}" for phase, seconds in phases.items() if seconds)
        say(
            f"{search.variant.name}: {trials} {search.cv.data.scoring_words}; "
            f"forecast {times}, and {memory / 1e9:.1f} GB with {workers} worker(s)"
        )
    blend = f", of which the blend takes {duration(expected.blend)}" if expected.blend else ""
    say(f"A run from the start should take about {duration(reading_seconds + expected.total)}{more}{blend}.")
    if settings.file.time_limit:
        say(f"The time limit ends it after {duration(settings.file.time_limit)}.")


def run(label: StudyArgument, options: Options, nested: _Nested = False, from_study: _From = None) -> None:
    """Search, then write the model and the report.

    Every trial is stored in a database. So the same command resumes an interrupted search, or joins a running one.
    """
    options = replace(options, from_study=from_study)
    with _resumable(label, options, "run", nested):
        from gramtune.plan.settings import load_settings
        from gramtune.study import run as api

        settings = load_settings(label, options)
        _print_outputs(settings, api.run(settings, nested))


def worker(label: StudyArgument, options: Options, nested: _Nested = False, from_study: _From = None) -> None:
    """Only search, and write no model or report.

    Use this to add a process or another machine to a search. All of them must use the same --storage.
    """
    options = replace(options, from_study=from_study)
    with _resumable(label, options, "worker", nested):
        from gramtune.plan.settings import load_settings
        from gramtune.study import run as api

        settings = load_settings(label, options)
        api.work(settings, nested)
    state = "has reached its time limit" if settings.file.time_limit else "is complete"
    notice(
        f"The search of {settings.name} {state}. To build the model and the report, run: {settings.command('ensemble')}"
    )


def ensemble(
    label: StudyArgument,
    options: Options,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="Score on this file in place of the study's test set.")
    ] = None,
) -> None:
    """Write the model and the report from the trials so far."""
    from gramtune.plan.settings import load_settings
    from gramtune.study import run as api
    from gramtune.study.results import plan_stored_trials

    settings = load_settings(label, replace(options, frames={"test": test} if test else {}))
    _print_outputs(settings, api.ensemble(plan_stored_trials(settings)))


def refit(
    label: StudyArgument,
    options: Options,
    force: Annotated[bool, Option("--force", help="Replace the model even if the new one is clearly worse.")] = False,
) -> None:
    """Fit the model again on new or corrected rows.

    This reuses the best settings of the stored search, and does not search again. If the new model is clearly worse
    than the previous one, nothing is written unless you give --force.
    """
    from gramtune.plan.settings import load_settings
    from gramtune.study import run as api

    settings = load_settings(label, options)
    _print_outputs(settings, api.refit(settings, force))


def report(label: StudyArgument, options: Options) -> None:
    """Write the HTML report.

    A model or scores that are missing or out of date are written first.
    """
    from gramtune.plan.settings import load_settings
    from gramtune.study import run as api
    from gramtune.study.outputs import Replacing
    from gramtune.study.results import plan_stored_trials

    settings = load_settings(label, options)
    api.ensemble(plan_stored_trials(settings, keeps_added_variants=True), Replacing.OUTDATED)
    say(str(settings.outputs / "report.html"))


def export(
    label: StudyArgument,
    options: Options,
    output: Annotated[
        Path | None, Option("-o", "--output", help="The file to write. Default: <out>/<name>/export.gramtune.")
    ] = None,
    max_ngrams: Annotated[
        int | None, Option(min=1, metavar="N", help="Keep at most N n-grams. Default: the study's limit.")
    ] = None,
    min_texts: Annotated[
        int | None,
        Option(
            min=1,
            metavar="K",
            help="Drop the n-grams that occur in fewer than K training texts. Near copies, and texts of one group, "
            "count once.",
        ),
    ] = None,
    no_embeddings: Annotated[
        bool, Option("--no-embeddings", help="Leave out the dense-* variants, so that predicting needs no encoder.")
    ] = False,
    no_word_vectors: Annotated[
        bool,
        Option("--no-word-vectors", help="Leave out the vector-* variants, so that the model holds no word vectors."),
    ] = False,
) -> None:
    """Write the model as one small file to deploy.

    This copies the study's blend, which is the weighted sum of the best trials' models, or shrinks it if you give
    limits. With --variant, or in a study with no blend, it writes one linear model that approximates that variant's
    ensemble.
    """
    from gramtune.plan.settings import load_settings
    from gramtune.study.export import ExportOptions, export_study

    settings = load_settings(label, options)
    export_options = ExportOptions(max_ngrams, min_texts, not no_embeddings, not no_word_vectors)
    print_export(export_study(settings, output, export_options))


@contextmanager
def _resumable(label: str, options: Options, verb: str, nested: bool) -> Iterator[None]:
    """Tell the user how to go on if the search is interrupted or runs out of time."""
    try:
        yield
    except (KeyboardInterrupt, SystemError, OutOfTime) as stop:
        flags = ["--nested"] if nested else []
        advice = (
            f"Finished trials are kept. To go on:\n  {options.command(verb, label, *flags)}\nTo build the model and "
            f"the report from the trials so far:\n  {options.command('ensemble', label)}"
        )
        if isinstance(stop, OutOfTime):
            raise OutOfTime(f"{stop} {advice}") from None
        notice(f"Stopped. {advice}")
        raise


def _print_outputs(settings: "Settings", results: Sequence["ReportData"]) -> None:
    from gramtune.model.file.archive import MODEL_FILE, TRAINING_DATA_FILE
    from gramtune.report.comparison import headline, in_listed_order
    from gramtune.study.instructions import instructions

    results = in_listed_order(results, settings.file.variants)
    print_results(results, partial(instructions, settings))
    say(f"\nReport: {settings.outputs / 'report.html'}")
    for result in results:
        folder = settings.outputs / result.name
        say(f"In {folder}: {', '.join(sorted(path.name for path in folder.glob('[!.]*')))}")
    chosen = headline(results)
    if chosen.setup.holds_training_data:
        is_default = chosen.is_blend or settings.file.variants[:1] == [chosen.name]
        options = replace(settings.options, variants=[] if is_default else [chosen.name])
        command = options.command("export", settings.label)
        say(
            f"The model needs the {TRAINING_DATA_FILE} beside it, which holds the training texts. For a single file "
            f"without them, run: {command}"
        )
    say(f"The model to use: {settings.outputs / chosen.name / MODEL_FILE}")
    if settings.sample:
        say("The data is SYNTHETIC, so these scores say nothing about the real task.")
