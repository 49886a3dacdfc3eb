"""The commands that use a saved model."""

from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from gramtune.cli.flags import JsonFlag, Names, Text, input_file
from gramtune.cli.printing import print_classes_scored, print_outcomes, print_scores, print_table, say
from gramtune.files import json_text
from gramtune.plan.options import Options
from gramtune.runtime.errors import InputError

if TYPE_CHECKING:
    from gramtune.model.explanation import Evidence

_Model = Annotated[Path, Argument(help="A model file: model.gramtune or export.gramtune.")]
_File = Annotated[Path, Argument(help="A table, a text file with one text a line, or - for standard input.")]
_Text = Annotated[Names, Option(metavar="COL", help="The column of texts; may be repeated.")]
_Id = Annotated[Text, Option(metavar="COL", help="The column of ids. Default: as in training, else the row number.")]
_Labels = Annotated[
    Path | None,
    Option(metavar="FILE", exists=True, help="The gold labels, one a line, for a file with one text a line."),
]


def predict(
    model: _Model,
    file: _File,
    reading: dict[str, Any],
    output: Annotated[
        Path | None,
        Option(
            "-o",
            "--output",
            help="The file to write: .tsv, .csv, .jsonl, .parquet, .xlsx or .txt. Default: standard output.",
        ),
    ] = None,
    keep: Annotated[Names, Option(metavar="COL...", help="Columns to copy to the output.")] = None,
    keep_all: Annotated[bool, Option("--keep-all", help="Copy every column to the output.")] = False,
    text: _Text = None,
    id: _Id = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add each class's probability.")] = False,
    scores: Annotated[
        bool, Option("--scores", help="Add each class's raw score. For a blend, that is a calibrated logit.")
    ] = False,
    top: Annotated[
        int | None,
        Option(
            min=1, metavar="K", help="Add the K most probable labels. The predicted label may differ from the first."
        ),
    ] = None,
    min_confidence: Annotated[
        float | None,
        Option(min=0, max=1, metavar="P", help="Leave out a predicted label if its probability is below P."),
    ] = None,
    whole_numbers: Annotated[
        bool,
        Option("--whole-numbers", help="Round predicted numbers to whole ones, within the range seen in training."),
    ] = False,
    original_units: Annotated[
        bool, Option("--original-units", help="Give numbers in the targets' own units, not as z-scores.")
    ] = False,
) -> None:
    """Predict for each text of a file.

    The predictions are in the order of the input. Lines from a pipe are predicted as they arrive.
    """
    from gramtune.inference.predict import KeptColumns, predict_file
    from gramtune.tasks.columns import ColumnOptions

    options = ColumnOptions(probabilities, scores, top, min_confidence, whole_numbers, original_units)
    predict_file(model, input_file(file, reading, text, id), output, KeptColumns(keep or [], keep_all), options)


def evaluate(
    model: _Model,
    file: _File,
    reading: dict[str, Any],
    as_json: JsonFlag = False,
    text: _Text = None,
    id: _Id = None,
    labels: _Labels = None,
) -> None:
    """Score a model on a labelled file.

    Each score has a 95% interval. If the study required a recall or a precision, this says whether it still holds.
    """
    from gramtune.evaluation.saved_model import evaluate_file
    from gramtune.evaluation.scores import with_required_intervals

    result = evaluate_file(model, input_file(file, reading, text, id, labels))
    if as_json:
        print(json_text(result.to_json(), indent=2, ascii_only=True))
        return
    scores = with_required_intervals(result.scores, result.outcomes)
    print_scores(scores, [metric for by_metric in scores.values() for metric in by_metric])
    print_classes_scored(result.task.positive_labels, result.task.metric_labels)
    print_outcomes(result.outcomes, "these texts")


def explain(
    model: _Model,
    text: Annotated[str, Argument(help="The text to predict.")],
    top: Annotated[
        int, Option(min=1, metavar="N", help="How many n-grams to show for the prediction, and how many against.")
    ] = 10,
    column: Annotated[
        Names, Option(metavar="NAME=VALUE", help="The value of another column that the model reads. May be repeated.")
    ] = None,
) -> None:
    """Show the n-grams behind one prediction."""
    from gramtune.inference.explain import explain_text
    from gramtune.studyfile.space import show

    cells = {}
    for entry in column or ():
        name, _, value = entry.partition("=")
        cells[name] = value
    columns, all_evidence = explain_text(model, text, cells)
    for name, values in columns.items():
        say(f"{name}: {'(no answer)' if values[0] is None else show(values[0])}")
    for evidence in all_evidence:
        _print_evidence(evidence, top)


def _print_evidence(evidence: "Evidence", top: int) -> None:
    """Print one score as a sum, and then the `top` terms for it beside the `top` terms against it."""
    from gramtune.model.explanation import visible

    total = sum(value for _, value in evidence.terms)
    has_only_ngrams = all(ngram.kind in ("characters", "words", "subword") for ngram, _ in evidence.terms)
    say(
        f"\n{evidence.title}: {evidence.intercept + total:.4f} "
        f"= intercept {evidence.intercept:.4f} + {'n-grams' if has_only_ngrams else 'inputs'} {total:.4f}"
    )
    sides = []
    for terms in evidence.for_and_against(top):
        sides.append([(f"{value:+.4f}", ngram.kind, visible(ngram)) for ngram, value in terms])
    rows = [(*cells_for, *cells_against) for cells_for, cells_against in zip_longest(*sides, fillvalue=("", "", ""))]
    print_table(["for", "", "", "against", "", ""], rows)


def compare(
    entries: Annotated[
        list[str],
        Argument(
            metavar="[NAME=]ENTRY...",
            help="A study file, a result's folder, a model file or a file of predictions. NAME= sets its name in the "
            "table.",
        ),
    ],
    location: Options,
    format: Annotated[
        Literal["text", "markdown", "latex", "csv", "json"], Option(help="The format of the printed table.")
    ] = "text",
    metric: Annotated[Text, Option(help="The metric to compare by. Default: that of the first study or model.")] = None,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="Score on this file in place of the study's test set.")
    ] = None,
    labels: _Labels = None,
    data: Annotated[Path | None, Option(metavar="DIR", help="The folder that data paths are relative to.")] = None,
) -> None:
    """Compare the test scores of studies, models or predictions.

    The table has each entry's score with its interval, and its paired difference from the first entry.
    """
    from gramtune.report.tables import FORMATS
    from gramtune.study.compare import compare_entries

    if labels and not test:
        raise InputError("--labels holds the labels of the texts in --test; give both.")
    test_file = input_file(test, reading={}, text=None, id=None, labels=labels) if test else None
    table = compare_entries(entries, replace(location, data=data), metric, test_file)
    print(FORMATS[format](table), end="")
