"""The flags that several commands share.

A command that has a parameter `options`, `location` or `reading` gets the flags of the function of that name
here, and is called with its result.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gramtune.plan.options import DEFAULT_OUT, Options
from gramtune.runtime.errors import InputError

if TYPE_CHECKING:
    from gramtune.inference.inputs import InputFile

Names = list[str] | None
Text = str | None
StudyArgument = Annotated[
    str,
    Argument(metavar="STUDY", help="A study file, or a built-in study: task1, task2, sick, multiple or germeval2018."),
]
JsonFlag = Annotated[bool, Option("--json", help="Print JSON.")]
_FLAGS_WITH_LISTS = {
    "--target",
    "--targets",
    "--keep",
    "--columns",
    "--group",
    "--audit",
    "--features",
    "--metric-labels",
    "--order",
}
_Out = Annotated[Path, Option(metavar="DIR", help="The folder for outputs, and for the default database.")]
_Storage = Annotated[
    Text,
    Option(
        metavar="URL",
        help="The database of trials: sqlite:///FILE or postgresql://USER@HOST/DATABASE. Default: the environment "
        "variable GRAMTUNE_STORAGE, or else studies.db in --out.",
    ),
]


def location(out: _Out = DEFAULT_OUT, storage: _Storage = None) -> Options:
    return Options(out=out, storage=storage)


def options(
    trials: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="The total number of trials for each variant, counting those already run. A variant that tunes each "
            "target separately gets N for each.",
        ),
    ] = None,
    variant: Annotated[
        Names,
        Option(metavar="NAME", help="Use this model family in place of the study file's `variants`. May be repeated."),
    ] = None,
    workers: Annotated[
        int | None,
        Option(min=1, metavar="N", help="The number of worker processes. Default: what cores and memory allow."),
    ] = None,
    data: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder that the data paths are relative to. Default: the study file's."),
    ] = None,
    name: Annotated[
        Text, Option(help="The study's name in the database and in --out. Default: the study file's `name`.")
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, metavar="N", help="The seed of the holdout, the folds and the sampler.")
    ] = None,
    timeout: Annotated[
        float | None,
        Option(
            min=0,
            metavar="SECONDS",
            help="Stop the search after this time, with exit status 3 and no model. Run it again to resume.",
        ),
    ] = None,
    time_limit: Annotated[
        float | None,
        Option(
            metavar="SECONDS", help="End the search early enough to have the model and the report within this time."
        ),
    ] = None,
    selected_share: Annotated[
        float | None,
        Option(help="For a study with a `selected` column: the share of all texts that the filter selected."),
    ] = None,
    out: _Out = DEFAULT_OUT,
    storage: _Storage = None,
) -> Options:
    return Options(
        trials=trials,
        variants=names(variant) or (),
        workers=workers,
        data=data,
        name=name,
        seed=seed,
        timeout=timeout,
        time_limit=time_limit,
        selected_share=selected_share,
        out=out,
        storage=storage,
    )


def reading(
    format: Annotated[
        Text,
        Option(
            help="The file's format: csv, tsv, jsonl, json, parquet, arrow, xlsx, text, fasttext or class-files. "
            "Default: detected."
        ),
    ] = None,
    separator: Annotated[Text, Option(help="The character between cells, or the word tab. Default: detected.")] = None,
    encoding: Annotated[Text, Option(help="The file's encoding. Default: utf-8.")] = None,
    quoting: Annotated[
        bool | None, Option(help="Whether quotes enclose cells, or are ordinary characters. Default: detected.")
    ] = None,
    columns: Annotated[Names, Option(metavar="COL...", help="The column names, for a file with no header.")] = None,
    skip_rows: Annotated[
        int | None, Option(min=0, metavar="N", help="The number of lines to skip at the top of the file.")
    ] = None,
    decimal: Annotated[Text, Option(help="The decimal mark, '.' or ','. Default: detected.")] = None,
    sheet: Annotated[Text, Option(help="The sheet of an xlsx file, by name or by number from 1.")] = None,
    missing: Annotated[
        Text,
        Option(
            help="What to do with a row that has no target value: error (the default) or drop. drop-empty also drops "
            "rows with an empty set of labels."
        ),
    ] = None,
    where: Annotated[
        Names, Option(metavar="COL=VALUE", help="Read only the rows with this value in this column. May be repeated.")
    ] = None,
    decode_labels: Annotated[
        bool | None,
        Option(
            help='Whether to interpret target cells: stored class names for numbers, "[a, b]" as a list, and NA as a '
            "missing value. Default: yes."
        ),
    ] = None,
) -> dict[str, Any]:
    keys = {
        "format": format,
        "separator": separator,
        "encoding": encoding,
        "quoting": quoting,
        "columns": names(columns),
        "skip_rows": skip_rows,
        "decimal": decimal,
        "sheet": sheet,
        "missing": missing,
        "where": _conditions(where) if where else None,
        "decode_labels": decode_labels,
    }
    return {key: value for key, value in keys.items() if value is not None}


def _conditions(flags: list[str]) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for flag in flags:
        column, equals, value = flag.partition("=")
        if not equals:
            raise InputError(f"--where is {flag!r}, but takes a column and a value, such as answer=accept.")
        conditions.setdefault(column.strip(), []).append(value)
    return conditions


def input_file(
    file: Path, reading: dict[str, Any], text: list[str] | None, id: str | None = None, labels: Path | None = None
) -> "InputFile":
    """The file that a model is applied to, as the flags describe it."""
    from gramtune.inference.inputs import InputFile
    from gramtune.studyfile.loading import validated
    from gramtune.studyfile.schema import ReadOptions

    return InputFile(file, validated(ReadOptions, reading, "The flags"), text or (), id, labels)


def names(values: list[str] | None) -> list[str] | None:
    """The names that a list flag was given. A single `a,b` means `a b`."""
    if not values:
        return None
    return values[0].split(",") if len(values) == 1 else values


_FLAG_GROUPS: dict[str, Callable[..., Any]] = {"options": options, "location": location, "reading": reading}


def with_shared_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that Typer sees the flags of each group in place of the parameter that names the group."""
    declared = inspect.signature(command).parameters
    groups = {name: inspect.signature(make).parameters for name, make in _FLAG_GROUPS.items() if name in declared}

    @wraps(command)
    def wrapper(**flags: Any) -> None:
        for name, group in groups.items():
            values = {flag: flags.pop(flag) for flag in group}
            flags[name] = _FLAG_GROUPS[name](**values)
        command(**flags)

    parameters = [parameter for name, parameter in declared.items() if name not in groups]
    for group in groups.values():
        parameters += group.values()
    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    wrapper.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def spread_lists(arguments: list[str]) -> list[str]:
    """Rewrite `--target a b` as `--target a --target b`, the only form that the parser knows."""
    spread: list[str] = []
    for argument in arguments:
        follows_a_list = len(spread) > 1 and spread[-2] in _FLAGS_WITH_LISTS
        if follows_a_list and not argument.startswith("-") and not Path(argument).is_file():
            spread.append(spread[-2])
        spread.append(argument)
    return spread
