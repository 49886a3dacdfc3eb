"""The command that says which texts to label next."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gramtune.cli.flags import Names, Text, input_file
from gramtune.cli.printing import say
from gramtune.console import counted
from gramtune.plan.options import Options, command_line
from gramtune.runtime.errors import InputError


def suggest(
    files: Annotated[
        list[str],
        Argument(metavar="[STUDY] POOL", help="The study whose model chooses, if any, and a file of unlabelled texts."),
    ],
    options: Options,
    reading: dict[str, Any],
    size: Annotated[int, Option("-n", min=1, metavar="N", help="How many texts to choose.")] = 200,
    output: Annotated[
        Path,
        Option(
            "-o", "--output", help="The new file to write: .xlsx, .csv, .tsv, .jsonl or .parquet. Default: batch.xlsx."
        ),
    ] = Path("batch.xlsx"),
    find: Annotated[
        Text, Option(metavar="LABEL", help="Choose the texts that are most likely to have this label.")
    ] = None,
    text: Annotated[Names, Option(metavar="COL", help="The pool's column of texts; may be repeated.")] = None,
    targets: Annotated[
        Names,
        Option(
            "--target",
            "--targets",
            metavar="COL...",
            help="For a first batch, with no study: the empty label columns to add.",
        ),
    ] = None,
) -> None:
    """Choose the texts to label next.

    With a study, its model chooses among the unlabelled texts in POOL. With no study, this chooses a varied first
    batch, and needs --text.
    """
    from gramtune.data.picks import MODEL, PICKED_BY, how_to_mark_no_label
    from gramtune.plan.settings import load_settings
    from gramtune.study import suggest as api

    if len(files) > 2:
        raise InputError(
            f"`suggest` takes a study and one file of unlabelled texts, but was given {len(files)} files. Join the "
            "unlabelled texts in one file."
        )
    if len(files) == 1 and files[0].endswith(".toml"):
        raise InputError(f"{files[0]} is a study. After it, name the file of unlabelled texts to choose from.")
    request = api.Request(input_file(Path(files[-1]), reading, text), size, output, text or (), targets or (), find)
    if len(files) == 2:
        settings = load_settings(files[0], options)
        suggestion = api.suggest(settings, request)
        steps = [how_to_mark_no_label(settings.file.data)] if settings.file.data.multilabel else []
        if not api.is_in_train(settings, output):
            steps.append(
                f"Add the file to `train` under [data] in {settings.label}. Until then the study does not learn from "
                "it, and `suggest` chooses the same texts again."
            )
        command = settings.command("refit")
    else:
        suggestion = api.suggest_first(request, options.seed or 0)
        steps = []
        text_flags = [word for name in request.text for word in ("--text", name)]
        command = command_line("init", api.pattern_of_batches(output), *text_flags, "--target", *suggestion.targets)

    total = len(suggestion.chosen)
    picked = sum(picked_by == MODEL for _, picked_by in suggestion.chosen)
    how = f"{picked:,} {suggestion.description}, and {total - picked:,} are random" if picked else "all are random"
    say(f"Wrote {output} with {counted(total, 'text')}: {how}.")
    say(f"Fill in {', '.join(suggestion.targets)}, and keep the column {PICKED_BY}.")
    for step in steps:
        say(step)
    say(f"Then run:\n  {command}")
