"""The command that writes a study file."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gramtune.cli.flags import Names, Text, names
from gramtune.cli.printing import say
from gramtune.runtime.errors import InputError

_TOP_LEVEL_KEYS = ("name", "metric", "metric_labels", "validation", "refit", "adapt", "distil", "require")
_NOT_DATA_KEYS = ("files", "reading", "output", "variant", "labels", "dev_labels", "test_labels", *_TOP_LEVEL_KEYS)


def init(
    files: Annotated[
        list[str],
        Argument(metavar="FILE...", help="The training tables, or a folder with one subfolder for each class."),
    ],
    reading: dict[str, Any],
    text: Annotated[Names, Option(metavar="COL", help="The column of texts; may be repeated.")] = None,
    targets: Annotated[Names, Option("--target", "--targets", metavar="COL...", help="The columns to predict.")] = None,
    labels: Annotated[
        Names, Option(metavar="FILE", help="For a FILE with one text a line: the file with one label a line.")
    ] = None,
    dev_labels: Annotated[
        Text, Option(metavar="FILE", help="The file of labels for --dev, if that has one text a line.")
    ] = None,
    test_labels: Annotated[
        Text, Option(metavar="FILE", help="The file of labels for --test, if that has one text a line.")
    ] = None,
    output: Annotated[Path, Option("-o", "--output", help="The study file to write.")] = Path("study.toml"),
    variant: Annotated[
        Text, Option(help="The model family, such as svm or ridge. Default: those that suit the targets.")
    ] = None,
    name: Annotated[Text, Option(help="The study's name. Default: the first file's name.")] = None,
    metric: Annotated[Text, Option(help="What to optimise. Default: macro-f1, or rmse for numbers.")] = None,
    metric_labels: Annotated[
        Names, Option(metavar="LABEL...", help="Average the metric over only these classes.")
    ] = None,
    validation: Annotated[
        Text, Option(help="What trials are scored on: folds (cross-validation, the default) or dev (the --dev file).")
    ] = None,
    refit: Annotated[
        Text, Option(help="What the final model learns from: all (train and dev, the default) or train.")
    ] = None,
    adapt: Annotated[
        Text,
        Option(
            help="With the value iterative, a classifier also learns from its own predictions of the --unlabelled or "
            "test texts (self-training)."
        ),
    ] = None,
    distil: Annotated[
        bool | None,
        Option(
            help="Train a small model to imitate the one with --embeddings on the --unlabelled texts, so that "
            "predicting needs no encoder."
        ),
    ] = None,
    require: Annotated[
        Text,
        Option(
            metavar="NAME=SHARE",
            help="A recall or precision that the predictions must reach, such as recall=0.95 or precision=0.9.",
        ),
    ] = None,
    dev: Annotated[
        Text,
        Option(
            metavar="FILE",
            help="A development set. It is tuned on together with the training rows, and also gets a score of its own.",
        ),
    ] = None,
    test: Annotated[Text, Option(metavar="FILE", help="A test set, which is scored but never tuned on.")] = None,
    unlabelled: Annotated[Text, Option(metavar="FILE", help="Texts without labels, for --adapt or --distil.")] = None,
    split: Annotated[Text, Option(metavar="COL", help="A column that assigns each row to train, dev or test.")] = None,
    holdout: Annotated[
        float | None,
        Option(
            help="The share of rows to hold out as the test set. Default: 0.2, unless there is a --test or --split."
        ),
    ] = None,
    id: Annotated[Text, Option(metavar="COL", help="A column of ids, which name the rows in the outputs.")] = None,
    document: Annotated[
        Text, Option(metavar="COL", help="Rows with the same value in this column are joined into one text.")
    ] = None,
    group: Annotated[
        Names,
        Option(metavar="COL...", help="Rows that share a value in these columns stay in one fold, as in GroupKFold."),
    ] = None,
    fold: Annotated[Text, Option(metavar="COL", help="A column that assigns each row to a fold.")] = None,
    date: Annotated[
        Text,
        Option(
            metavar="COL",
            help="A column of dates. Every score is then measured on rows later than those that the model learnt from.",
        ),
    ] = None,
    weight: Annotated[Text, Option(metavar="COL", help="A column of sample weights.")] = None,
    audit: Annotated[
        Names, Option(metavar="COL...", help="The report shows the scores for each value of these columns.")
    ] = None,
    combine: Annotated[
        Text, Option(help="For several numeric targets: sum to predict their sum, or none to predict each.")
    ] = None,
    standardize: Annotated[
        bool | None, Option(help="Scale each numeric target to mean 0 and standard deviation 1.")
    ] = None,
    normalize: Annotated[
        Text,
        Option(
            help="standard (the default) unifies Unicode forms and replaces links, e-mail addresses, handles and long "
            "numbers by placeholders. none keeps the texts as they are."
        ),
    ] = None,
    whitespace: Annotated[
        Text, Option(help="collapse (the default) turns a run of white space into one space. keep does not.")
    ] = None,
    multilabel: Annotated[bool | None, Option(help="Whether each row has a set of labels. Default: detected.")] = None,
    label_separator: Annotated[Text, Option(help="What separates a row's labels. Default: a comma.")] = None,
    word_vectors: Annotated[
        Text,
        Option(
            metavar="MODEL",
            help="Also learn from this pretrained model's token vectors: a name on the Hugging Face hub, or a folder. "
            "The result stays small, and needs no PyTorch.",
        ),
    ] = None,
    embeddings: Annotated[
        Names,
        Option(
            metavar="MODEL",
            help="Also learn from this pretrained encoder's text embeddings: a name on the Hugging Face hub, or a "
            "folder. Needs PyTorch. May be repeated.",
        ),
    ] = None,
    embeddings_prompt: Annotated[
        Text, Option(help="A prefix that the encoder gets before each text. Default: the encoder's usual one.")
    ] = None,
    vectors: Annotated[Text, Option(metavar="COL", help="A column of your own embeddings.")] = None,
    features: Annotated[
        Names, Option(metavar="COL...", help="Numeric or categorical columns to use beside the text.")
    ] = None,
    order: Annotated[
        Names, Option(metavar="LABEL...", help="For ordered classes: all of them, from lowest to highest.")
    ] = None,
    positive: Annotated[Text, Option(help="The class that precision, recall and --require refer to.")] = None,
    selected: Annotated[
        Text,
        Option(metavar="COL", help="If an older filter chose part of the sample: the column that marks those rows."),
    ] = None,
    selected_share: Annotated[
        float | None, Option(help="With --selected: the share of all texts that the filter selected.")
    ] = None,
    stop_words: Annotated[
        Text, Option(help="The stop words of the word-* variants: none (the default), english or a file.")
    ] = None,
) -> None:
    """Write a study file for a table of texts.

    The study file says what to read, what to predict and what to search, and `gramtune run` runs it. Without --text
    and --target, this lists the table's columns.
    """
    flags = locals().copy()  # Most flags are keys of the study file, under the same names.
    from gramtune.study import init as api
    from gramtune.studyfile.loading import given

    if not labels and not (text and targets):
        raise InputError(
            "Name the columns with --text and --target. For a file with one text a line, name its file of labels with "
            "--labels.\n" + api.columns_of(files[0], reading, text or [], targets or [])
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
        say(
            f"A pretrained encoder often raises the score. To add one, delete {output} and run `init` again with "
            "--embeddings MODEL."
        )
    if data.embeddings and not settings.file.distil:
        source = "" if data.unlabelled else " and --unlabelled FILE (several times as many texts as are labelled)"
        say(
            "The model will need PyTorch and the encoder to predict. For a small model that imitates it without them, "
            f"delete {output} and run `init` again with --distil{source}."
        )
    say(f"Wrote {output}. Next:\n  {settings.command('run')}")


def _requirement(flag: str) -> dict[str, float]:
    name, _, share = flag.partition("=")
    try:
        return {name.strip(): float(share)}
    except ValueError:
        raise InputError(f"--require is {flag!r}, but takes a metric and a level, such as recall=0.95.") from None
