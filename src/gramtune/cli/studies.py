"""The commands that take a study from a table to its outputs."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gramtune.cli.flags import Names, StudyArgument, Text, names
from gramtune.cli.printing import print_export, print_results, say
from gramtune.console import duration, notice
from gramtune.plan.options import Options
from gramtune.runtime.errors import InputError, OutOfTime

if TYPE_CHECKING:
    from gramtune.plan.settings import Settings
    from gramtune.report.data import ReportData

_TOP_LEVEL_KEYS = ("name", "metric", "metric_labels", "validation", "refit", "adapt", "distil", "require")
_NOT_DATA_KEYS = ("files", "reading", "output", "variant", "labels", "dev_labels", "test_labels", *_TOP_LEVEL_KEYS)
_Nested = Annotated[bool, Option("--nested", help="Also repeat the search inside each fold, for an unbiased score.")]
_From = Annotated[Text, Option("--from", metavar="OLD", help="Start with the trials of a study of another space.")]


def init(
    files: Annotated[list[str], Argument(metavar="FILE...", help="The training tables, or a folder of classes.")],
    reading: dict[str, Any],
    text: Annotated[Names, Option(metavar="COL", help="The column of texts; may be repeated.")] = None,
    targets: Annotated[Names, Option("--target", "--targets", metavar="COL...", help="What to predict.")] = None,
    labels: Annotated[Names, Option(metavar="FILE", help="One label a line, for each FILE of texts.")] = None,
    dev_labels: Annotated[Text, Option(metavar="FILE", help="The same for --dev.")] = None,
    test_labels: Annotated[Text, Option(metavar="FILE", help="The same for --test.")] = None,
    output: Annotated[Path, Option("-o", "--output", help="The study file to write.")] = Path("study.toml"),
    variant: Annotated[Text, Option(help="Default: chosen from the targets.")] = None,
    name: Annotated[Text, Option(help="Default: the first file's name.")] = None,
    metric: Annotated[Text, Option(help="Default: macro-f1, or rmse for numbers.")] = None,
    metric_labels: Annotated[Names, Option(metavar="LABEL...", help="Average the metric over these alone.")] = None,
    validation: Annotated[Text, Option(help="folds (the default), or dev to score trials on --dev.")] = None,
    refit: Annotated[Text, Option(help="all (the default), or train to keep dev out of the model.")] = None,
    adapt: Annotated[Text, Option(help="iterative: self-training on the unlabelled or test texts.")] = None,
    distil: Annotated[bool | None, Option(help="Teach a small model by the encoder, on --unlabelled.")] = None,
    require: Annotated[Text, Option(metavar="NAME=SHARE", help="recall=0.95 or precision=0.9, to be met.")] = None,
    dev: Annotated[Text, Option(metavar="FILE", help="Further rows to tune on, which are also scored.")] = None,
    test: Annotated[Text, Option(metavar="FILE", help="The test set.")] = None,
    unlabelled: Annotated[Text, Option(metavar="FILE", help="The texts to adapt to, or to distil on.")] = None,
    split: Annotated[Text, Option(metavar="COL", help="A column that says train, dev or test.")] = None,
    holdout: Annotated[float | None, Option(help="The test share. Default: 0.2, if there is no test set.")] = None,
    id: Annotated[Text, Option(metavar="COL", help="Names the rows in the outputs.")] = None,
    document: Annotated[Text, Option(metavar="COL", help="Joins rows with the same value.")] = None,
    group: Annotated[Names, Option(metavar="COL...", help="Rows that share a value share a fold.")] = None,
    fold: Annotated[Text, Option(metavar="COL", help="Your own folds.")] = None,
    date: Annotated[Text, Option(metavar="COL", help="Score on later rows than were learnt from.")] = None,
    weight: Annotated[Text, Option(metavar="COL", help="How much each row counts.")] = None,
    audit: Annotated[Names, Option(metavar="COL...", help="The report breaks the scores down by these.")] = None,
    combine: Annotated[Text, Option(help="sum or none, for several numeric targets.")] = None,
    standardize: Annotated[bool | None, Option(help="Z-score each numeric target.")] = None,
    normalize: Annotated[Text, Option(help="standard (the default) or none.")] = None,
    whitespace: Annotated[Text, Option(help="collapse (the default) or keep.")] = None,
    multilabel: Annotated[bool | None, Option(help="Each row has a set of labels. Default: if evident.")] = None,
    label_separator: Annotated[Text, Option(help="What separates a row's labels. Default: a comma.")] = None,
    word_vectors: Annotated[Text, Option(metavar="MODEL", help="Use its token vectors; a hub name or folder.")] = None,
    embeddings: Annotated[Names, Option(metavar="MODEL", help="A hub name or a folder; may be repeated.")] = None,
    embeddings_prompt: Annotated[Text, Option(help="Put before each text. Default: what the encoder needs.")] = None,
    vectors: Annotated[Text, Option(metavar="COL", help="A column of your own embeddings.")] = None,
    features: Annotated[Names, Option(metavar="COL...", help="Numeric or categorical columns to use.")] = None,
    order: Annotated[Names, Option(metavar="LABEL...", help="The classes from low to high.")] = None,
    positive: Annotated[Text, Option(help="The class that precision and recall are of.")] = None,
    selected: Annotated[Text, Option(metavar="COL", help="Marks the rows that an older filter selected.")] = None,
    selected_share: Annotated[float | None, Option(help="The share of all texts the filter selected.")] = None,
    stop_words: Annotated[Text, Option(help="none (the default), english or a file, for word-*.")] = None,
) -> None:
    """Write a study file for a table of texts."""
    flags = locals().copy()  # Most flags are keys of the study file, under the same names.
    from gramtune.study import init as api
    from gramtune.studyfile.loading import given

    if not labels and not (text and targets):
        raise InputError(
            "Name the columns with --text and --target; or, for files of one text a line, give --labels.\n"
            + api.columns_of(files[0], reading, text or [], targets or [])
        )
    flags["order"] = names(order)
    flags["adapt"] = {"true": True, "false": False}.get(str(adapt), adapt)
    flags["require"] = None if require is None else _requirement(require)
    keys = {"train": files} | given({key: flags[key] for key in flags if key not in _NOT_DATA_KEYS}) | reading
    keys |= api.line_file_keys(keys, {"train": labels, "dev": dev_labels, "test": test_labels})
    settings, choices = api.init(output, keys, variant, given({key: flags[key] for key in _TOP_LEVEL_KEYS}))
    data = settings.file.data
    for line in choices:
        say(line)
    if data.holdout and not data.test:
        say(f"{data.holdout:.0%} of the rows are held out as the test set.")
    if not (data.embeddings or data.vectors):
        say("With --embeddings MODEL, the blend would also use a pretrained encoder, which often scores higher.")
    if data.embeddings and not settings.file.distil:
        source = "" if data.unlabelled else " and --unlabelled FILE, of several times as many texts as are labelled"
        say(f"The model will need PyTorch and the encoder. With --distil{source}, it learns to do without them.")
    say(f"Wrote {output}. Next:\n  {settings.command('run')}")


def _requirement(flag: str) -> dict[str, float]:
    name, _, share = flag.partition("=")
    try:
        return {name.strip(): float(share)}
    except ValueError:
        raise InputError(f"--require is {flag!r}, but takes a name and a share, such as recall=0.95.") from None


def check(label: StudyArgument, options: Options) -> None:
    """Show what was read, what looks wrong, and the time and memory to expect."""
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
    """Create, resume or join the search; then build the model and write the outputs."""
    options = replace(options, from_study=from_study)
    with _resumable(label, options, "run", nested):
        from gramtune.plan.settings import load_settings
        from gramtune.study import run as api

        settings = load_settings(label, options)
        _print_outputs(settings, api.run(settings, nested))


def worker(label: StudyArgument, options: Options, nested: _Nested = False, from_study: _From = None) -> None:
    """Search without writing outputs, such as from another machine on the same database."""
    options = replace(options, from_study=from_study)
    with _resumable(label, options, "worker", nested):
        from gramtune.plan.settings import load_settings
        from gramtune.study import run as api

        settings = load_settings(label, options)
        api.work(settings, nested)
    state = "has had its time" if settings.file.time_limit else "is complete"
    notice(f"The search of {settings.name} {state}. For the outputs: {settings.command('ensemble')}")


def ensemble(
    label: StudyArgument,
    options: Options,
    test: Annotated[Path | None, Option(metavar="FILE", help="In place of the study's test set.")] = None,
) -> None:
    """Write the outputs from the trials finished so far."""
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
    """Build the model again after rows were added or corrected, with no search."""
    from gramtune.plan.settings import load_settings
    from gramtune.study import run as api

    settings = load_settings(label, options)
    _print_outputs(settings, api.refit(settings, force))


def report(label: StudyArgument, options: Options) -> None:
    """Write the HTML report, and first any outputs that are missing or out of date."""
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
    output: Annotated[Path | None, Option("-o", "--output", help="Default: <out>/<name>/export.gramtune.")] = None,
    max_ngrams: Annotated[int | None, Option(min=1, metavar="N", help="Keep at most N. Default: as the study.")] = None,
    min_texts: Annotated[
        int | None, Option(min=1, metavar="K", help="Drop n-grams in fewer than K unrelated texts.")
    ] = None,
    no_embeddings: Annotated[bool, Option("--no-embeddings", help="Leave out the dense-* members.")] = False,
    no_word_vectors: Annotated[bool, Option("--no-word-vectors", help="Leave out the vector-* members.")] = False,
) -> None:
    """Copy or shrink the blend, or write one small model that stands in for the ensemble of --variant."""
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
            f"Finished trials are kept. To go on:\n  {options.command(verb, label, *flags)}\n"
            f"For the outputs of the trials so far:\n  {options.command('ensemble', label)}"
        )
        if isinstance(stop, OutOfTime):
            raise OutOfTime(f"{stop} {advice}") from None
        notice(f"Stopped. {advice}")
        raise


def _print_outputs(settings: "Settings", results: Sequence["ReportData"]) -> None:
    from gramtune.model.file.archive import MODEL_FILE, TRAINING_DATA_FILE
    from gramtune.report.comparison import headline, in_listed_order

    results = in_listed_order(results, settings.file.variants)
    print_results(results)
    say(f"\nReport: {settings.outputs / 'report.html'}")
    for result in results:
        folder = settings.outputs / result.name
        say(f"In {folder}: {', '.join(sorted(path.name for path in folder.glob('[!.]*')))}")
    chosen = headline(results)
    if chosen.setup.holds_training_data:
        is_default = chosen.is_blend or settings.file.variants[:1] == [chosen.name]
        options = replace(settings.options, variants=[] if is_default else [chosen.name])
        command = options.command("export", settings.label)
        say(f"The model needs its {TRAINING_DATA_FILE}, which holds the texts. For one file to share: {command}")
    say(f"The model to use: {settings.outputs / chosen.name / MODEL_FILE}")
    if settings.sample:
        say("The data is SYNTHETIC, so these scores say nothing about the real task.")
