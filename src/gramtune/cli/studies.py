"""The commands that take a study from a table to its outputs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gramtune.api.options import Options
from gramtune.cli.flags import StudyArgument
from gramtune.cli.printing import print_findings, say
from gramtune.console import duration, notice
from gramtune.errors import OutOfTime

if TYPE_CHECKING:
    from gramtune.api.study import Study
    from gramtune.report.findings import Findings

_Nested = Annotated[bool, Option("--nested", help="Also repeat the search inside each fold, for an unbiased score.")]


def init(
    files: Annotated[list[str], Argument(metavar="FILE...", help="The training tables.")],
    text: Annotated[str, Option(metavar="COL", help="The column of texts.")],
    targets: Annotated[list[str], Option("--target", "--targets", metavar="COL...", help="What to predict.")],
    reading: dict[str, Any],
    output: Annotated[Path, Option("-o", "--output", help="The study file to write.")] = Path("study.toml"),
    variant: Annotated[str | None, Option(help="Default: chosen from the targets.")] = None,
    name: Annotated[str | None, Option(help="Default: after the first file.")] = None,
    dev: Annotated[str | None, Option(metavar="FILE", help="Further rows to tune on, which are also scored.")] = None,
    test: Annotated[str | None, Option(metavar="FILE", help="The test set.")] = None,
    split: Annotated[str | None, Option(metavar="COL", help="A column that says train, dev or test.")] = None,
    holdout: Annotated[float | None, Option(help="The test share. Default: 0.2, if there is no test set.")] = None,
    id: Annotated[str | None, Option(metavar="COL", help="Names the rows in the outputs.")] = None,
    document: Annotated[str | None, Option(metavar="COL", help="Rows that share it are joined.")] = None,
    group: Annotated[list[str] | None, Option(metavar="COL...", help="Rows that share one stay in one fold.")] = None,
    fold: Annotated[str | None, Option(metavar="COL", help="Your own folds.")] = None,
    audit: Annotated[
        list[str] | None, Option(metavar="COL...", help="The report breaks the scores down by these.")
    ] = None,
    combine: Annotated[str | None, Option(help="sum or none, for several numeric targets.")] = None,
    standardize: Annotated[bool | None, Option(help="Z-score each numeric target.")] = None,
    positive: Annotated[str | None, Option(help="The positive one of two classes.")] = None,
    selected: Annotated[str | None, Option(metavar="COL", help="Marks the rows that an older filter selected.")] = None,
    selected_share: Annotated[float | None, Option(help="The share of all texts that it selected.")] = None,
    stop_words: Annotated[str | None, Option(help="english, none or a file, for the word-* variants.")] = None,
) -> None:
    """Write a study file for a table of texts."""
    flags = {
        key: value for key, value in locals().items() if key not in ("files", "reading", "output", "variant", "name")
    }
    from gramtune.api import starting
    from gramtune.studyfile.loading import given

    study, choice = starting.init(output, {"train": files} | given(flags) | reading, variant, name)
    say(choice)
    if study.file.data.holdout and not study.file.data.test:
        say(f"{study.file.data.holdout:.0%} of the rows are held out as the test set.")
    say(f"Wrote {output}, with a budget of {study.file.trials:,} trials. Next:\n  {study.command('run')}")


def check(study: StudyArgument, options: Options) -> None:
    """Show what was read, what looks wrong, and the time and memory to expect."""
    from gramtune.api.forecast import forecast
    from gramtune.api.study import Study
    from gramtune.data.inspection import describe

    opened = Study.open(study, options)
    jobs = [opened.job(variant) for variant in opened.variants]
    for line in dict.fromkeys(line for job in jobs for line in describe(opened.dataset(job.variant))):
        say(line)
    for job in jobs:
        expected, trials = forecast(opened, job), opened.file.trials
        say(
            f"{job.variant.name}: {len(job.problem.heads)} × {trials:,} trials of {job.problem.fold_count} folds; "
            f"forecast {duration(expected.seconds(trials))} and {expected.memory / 1e9:.1f} GB "
            f"with {expected.workers} worker(s)"
        )


def run(study: StudyArgument, options: Options, nested: _Nested = False) -> None:
    """Create, resume or join the search; then build the ensemble and write the outputs."""
    with _resumable(study, options, "run", nested):
        from gramtune.api import running
        from gramtune.api.study import Study

        opened = Study.open(study, options)
        _print_outputs(opened, running.run(opened, nested))


def worker(study: StudyArgument, options: Options, nested: _Nested = False) -> None:
    """Only search: for further machines on the same database."""
    with _resumable(study, options, "worker", nested):
        from gramtune.api import running
        from gramtune.api.study import Study

        opened = Study.open(study, options)
        running.work(opened, nested)
    notice(f"The search of {opened.name} is complete. For the outputs: {opened.command('ensemble')}")


def ensemble(
    study: StudyArgument,
    options: Options,
    test: Annotated[Path | None, Option(metavar="FILE", help="In place of the study's test set.")] = None,
) -> None:
    """Write the outputs from the trials finished so far."""
    from gramtune.api import running
    from gramtune.api.study import Study

    opened = Study.open(study, replace(options, frames={"test": test} if test else {}))
    _print_outputs(opened, running.ensemble(opened))


def report(study: StudyArgument, options: Options) -> None:
    """Write the HTML report, and first any outputs that are missing or out of date."""
    from gramtune.api import running
    from gramtune.api.study import Study

    opened = Study.open(study, options)
    running.ensemble(opened, only_if_outdated=True)
    say(str(opened.outputs / "report.html"))


@contextmanager
def _resumable(study: str, options: Options, verb: str, nested: bool) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemError, OutOfTime) as stop:
        advice = (
            f"Finished trials are kept. To go on:\n  {options.command(verb, study, *['--nested'] * nested)}\n"
            f"For the outputs of the trials so far:\n  {options.command('ensemble', study)}"
        )
        if isinstance(stop, OutOfTime):
            raise OutOfTime(f"{stop} {advice}") from None
        notice(f"Stopped. {advice}")
        raise


def _print_outputs(study: "Study", variants: Sequence["Findings"]) -> None:
    from gramtune.report.tuning import crowded_edges

    print_findings(variants)
    say(f"\nReport: {study.outputs / 'report.html'}")
    for found in variants:
        folder = study.outputs / found.variant
        say(f"In {folder}: {', '.join(sorted(path.name for path in folder.glob('[!.]*')))}")
    for found in variants:
        if len(found.searches) == 1:  # the report has those of each target
            for warning in crowded_edges(found.searches[0].results, found.space, found.metric):
                notice(f"Note on {found.variant}: {warning}")
    notice("A model file holds its training texts, or their vocabulary. Share it only as you would share those.")
    if study.sample_notice:
        say(study.sample_notice)
