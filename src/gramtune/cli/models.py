"""The commands that use a saved model."""

import json
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gramtune.cli.flags import JsonFlag
from gramtune.cli.printing import print_positives, print_scores, print_table, say

if TYPE_CHECKING:
    from gramtune.api.applying import Input

_Model = Annotated[Path, Argument(help="A model.gramtune.")]
_File = Annotated[Path, Argument(help="A table, plain text with one document a line, or - for standard input.")]
_Text = Annotated[str | None, Option(metavar="COL", help="The column of texts. Default: as in training.")]
_Id = Annotated[
    str | None, Option(metavar="COL", help="The column of ids. Default: as in training, else the row number.")
]


def predict(
    model: _Model,
    file: _File,
    reading: dict[str, Any],
    output: Annotated[
        Path | None,
        Option("-o", "--output", help="A .tsv, .csv, .jsonl, .parquet or .xlsx. Default: TSV on standard output."),
    ] = None,
    keep: Annotated[list[str] | None, Option(metavar="COL...", help="Columns to copy to the output.")] = None,
    text: _Text = None,
    id: _Id = None,
) -> None:
    """Predict for each document of a file, in input order."""
    from gramtune.api.applying import predict_file

    predict_file(model, _input(file, reading, text, id), output, keep or [])


def evaluate(
    model: _Model, file: _File, reading: dict[str, Any], as_json: JsonFlag = False, text: _Text = None, id: _Id = None
) -> None:
    """Score a model on a labelled file, with 95% intervals."""
    from gramtune.api.applying import evaluate_file

    scores, positives = evaluate_file(model, _input(file, reading, text, id))
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        print_scores(scores, [metric for own in scores.values() for metric in own])
        print_positives(positives)


def explain(
    model: _Model,
    text: Annotated[str, Argument(help="One document.")],
    top: Annotated[int, Option(min=1, metavar="N", help="How many n-grams to show on each side.")] = 10,
) -> None:
    """Show the n-grams behind one prediction."""
    from gramtune.api.applying import open_model
    from gramtune.data.table import clean
    from gramtune.ensemble import explanation
    from gramtune.studyfile.space import show

    ensemble, _ = open_model(model)
    output, found = explanation.explain(ensemble, clean(text))
    for name, column in ensemble.task.columns(output).items():
        say(f"{name}: {show(column[0])}")
    for evidence in found:
        total = sum(value for _, value in evidence.terms)
        say(
            f"\n{evidence.title}: {evidence.intercept + total:.4f} "
            f"= intercept {evidence.intercept:.4f} + n-grams {total:.4f}"
        )
        sides = [
            [(f"{value:+.4f}", ngram.kind, explanation.visible(ngram)) for ngram, value in side]
            for side in evidence.extremes(top)
        ]
        print_table(
            ["for", "", "", "against", "", ""],
            [(*pro, *con) for pro, con in zip_longest(*sides, fillvalue=("", "", ""))],
        )


def _input(file: Path, reading: dict[str, Any], text: str | None, id: str | None) -> "Input":
    from gramtune.api.applying import Input
    from gramtune.studyfile.loading import validated
    from gramtune.studyfile.schema import Reading

    return Input(file, validated(Reading, reading, "The flags"), text, id)
