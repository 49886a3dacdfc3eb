"""`gramtune suggest`: which texts of a pool to label next, as a table that people fill in."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gramtune.choosing.batch import Chosen, Known, choose_batch
from gramtune.choosing.strategies import FIRST_BATCH, Strategy, strategy_for
from gramtune.console import counted
from gramtune.data.batches import table_batches
from gramtune.data.cells import matching_rows
from gramtune.data.copies import FINGERPRINT, fingerprints_of
from gramtune.data.dataset import training_columns
from gramtune.data.documents import wanted_columns
from gramtune.data.picks import PICKED_BY
from gramtune.data.readers.formats import matching_paths
from gramtune.data.readers.records import in_pandas, read_frame
from gramtune.data.readers.table import Table, TypedCell, name_key
from gramtune.data.writing import Batch, output_format, passed_on, spreadsheet_safe, write_table
from gramtune.inference.inputs import InputFile, columns_in, open_input
from gramtune.model.file.archive import MODEL_FILE, load_model
from gramtune.model.file.info import ModelInfo
from gramtune.plan.datasets import DatasetReader
from gramtune.plan.division import Divider, dividing_variant
from gramtune.plan.history import RowHistory, created_at
from gramtune.plan.settings import Settings
from gramtune.report.comparison import headline, in_listed_order
from gramtune.report.data import ReportData
from gramtune.runtime.arrays import objects
from gramtune.runtime.errors import GramtuneWarning, InputError, quoted, warn
from gramtune.studyfile.loading import validated
from gramtune.studyfile.schema import Data, ReadOptions
from gramtune.variants.registry import BLEND

_Conditions = Mapping[str, list[str]]


@dataclass(frozen=True)
class Request:
    """What to choose from, and how much.

    Attributes:
        pool: an `InputFile` or a DataFrame.
        output: the file to write, if any.
        text: the pool's columns of texts, where no study names them so.
        targets: the empty columns of a first batch.
        find: the class to screen for, if any.
    """

    pool: Any
    size: int
    output: Path | None
    text: Sequence[str]
    targets: Sequence[str]
    find: str | None


@dataclass(frozen=True)
class Suggestion:
    """A batch.

    Attributes:
        columns: its table.
        pool_columns: those of its columns that are the pool's own.
        targets: its empty columns.
        description: says which texts were picked, unless all are random.
    """

    chosen: list[Chosen]
    columns: Batch
    pool_columns: list[str]
    targets: Sequence[str]
    description: str | None

    def frame(self, pool: Any) -> Any:
        """The batch as a DataFrame. If the pool is one too, its rows keep their index and their types."""
        import pandas

        columns = {}
        for name, cells in self.columns.items():
            columns[name] = objects(cell.value if isinstance(cell, TypedCell) else cell for cell in cells)
        if isinstance(pool, InputFile):
            return pandas.DataFrame(columns).infer_objects()
        rows = np.concatenate([cells.numbers_in_file for cells, _ in self.chosen]) - 1
        batch = in_pandas(pool).iloc[rows]
        batch = batch.loc[:, [str(name) in self.pool_columns for name in batch.columns]]
        return batch.assign(**{name: cells for name, cells in columns.items() if name not in self.pool_columns})


def suggest(settings: Settings, request: Request) -> Suggestion:
    """The next batch for a study, by its latest model."""
    if request.targets:
        raise InputError("--target is for a first batch, and the study names its own targets. Leave it out.")
    _check(request)
    model, info = load_model(_model_path(settings))
    strategy = strategy_for(model, request.find)
    keys = settings.file.data
    info = replace(info, columns=info.columns.model_copy(update={"targets": keys.targets, "where": keys.where}))
    suggestion = _suggest(request, info, strategy, _known(settings), settings.file.seed)

    required, _ = training_columns(keys)
    present = set(map(name_key, suggestion.columns))
    lacking = [name for name in dict.fromkeys([*required, *keys.where]) if name_key(name) not in present]
    if lacking:
        warn(f"The study also reads the column {quoted(lacking)}, which the pool lacks. Add it to the batch.")
    return suggestion


def suggest_first(request: Request, seed: int) -> Suggestion:
    """A batch for which there is no study yet."""
    if request.find is not None:
        raise InputError(
            "--find needs a trained model. Name the study before the pool, or leave --find out for a first batch."
        )
    if not request.text:
        raise InputError(
            "For a first batch, name the pool's column of texts with --text. To choose by a model, name its study "
            "before the pool."
        )
    _check(request)
    keys = validated(Data, {"text": list(request.text), "targets": list(request.targets or ["label"])}, "suggest")
    info = ModelInfo(name="", metric="", synthetic=False, columns=keys, layout=None, gramtune="")
    return _suggest(request, info, FIRST_BATCH, Known(np.zeros(0, FINGERPRINT)), seed)


def is_in_train(settings: Settings, batch: Path) -> bool:
    """Whether the study's `train` names the batch's file, or has a pattern that matches it."""
    paths = [path for file in settings.file.data.train for path in matching_paths(file.path, settings.folder)]
    return batch.resolve() in map(Path.resolve, paths)


def pattern_of_batches(batch: Path) -> str:
    """A pattern such as batch*.xlsx for batch1.xlsx and its successors, or the file's name if others would match."""
    stem = batch.stem.rstrip("0123456789")
    pattern = str(batch.with_name(f"{stem}*{batch.suffix}"))
    if stem and matching_paths(pattern, Path()) == [batch]:
        return pattern
    return str(batch)


def _check(request: Request) -> None:
    if not isinstance(request.size, int) or request.size < 1:
        raise InputError(f"The batch's size is {request.size!r}; it must be a whole number, and at least 1.")
    if request.output:
        output_format(request.output)
        _refuse_to_overwrite(request.output)


def _refuse_to_overwrite(output: Path) -> None:
    if output.exists():
        raise InputError(f"{output} already exists, and may hold labels. `suggest` never overwrites; name a new file.")


def _model_path(settings: Settings) -> Path:
    """The model that the report recommends, or that of the variant which the command names."""
    names = [variant.name for variant in settings.variants]
    if settings.file.blend and (not settings.options.variants or BLEND in settings.options.variants):
        names = [BLEND]
    names = [name for name in names if (settings.outputs / name / MODEL_FILE).is_file()]
    if not names:
        raise InputError(
            f"There is no model in {settings.outputs} to choose texts by. Make one with: {settings.command('run')}"
        )
    reports = list(filter(None, (ReportData.load(settings.outputs / name) for name in names)))
    name = headline(in_listed_order(reports, settings.file.variants)).name if reports else names[0]
    return settings.outputs / name / MODEL_FILE


def _known(settings: Settings) -> Known:
    """The study's labelled texts, and those of its batches that still wait for a label."""
    variant = dividing_variant(settings, settings.listed_variants[0])
    with warnings.catch_warnings(action="ignore", category=GramtuneWarning):  # They are for `run` and `refit` to give.
        reader = DatasetReader(settings, inspects=False)
        dataset = reader.read(variant.numeric)
        corpora = [corpus for corpus in dataset.splits.values() if corpus.targets] + reader.suggested()
        tested = None
        if settings.file.data.group and not dataset.test:
            history = RowHistory.load(settings.outputs, created_at(settings.stored))
            tested = dataset.train.take(Divider(settings, reader, history).held_out(variant))
    by_corpus = [fingerprints_of(corpus) if corpus.fingerprints is None else corpus.fingerprints for corpus in corpora]
    return Known(np.concatenate(by_corpus), tested)


def _suggest(request: Request, info: ModelInfo, strategy: Strategy | None, known: Known, seed: int) -> Suggestion:
    targets = info.columns.targets
    with _open_pool(request, info) as (open_pool, data):
        table = open_pool()
        data = data.model_copy(update={"id": None})
        replaced = set(map(name_key, [*targets, PICKED_BY]))
        own = [name for name in table.outer_columns if name_key(name) not in replaced]
        required, _ = wanted_columns(data, tuning=False)

        def choose(where: _Conditions) -> list[Chosen]:
            pool = table_batches(lambda: _filtered(open_pool(), where), data, [*own, *required, *data.group])
            return choose_batch(pool, data, request.size, strategy, known, seed)

        where = {name: values for name, values in info.columns.where.items() if name_key(name) in map(name_key, own)}
        chosen = _chosen_where(choose, open_pool(), where) if where else choose({})
    if not chosen:
        raise InputError(f"Every text of {table.name} is empty, or the study has it already. Name another pool.")
    if len(chosen) < request.size:
        warn(
            f"The batch has only {counted(len(chosen), 'text')}. The pool's other texts are empty, already in the "
            "study, or near copies."
        )

    # The study must find its inputs, also those that the pool has under another name or inside another column.
    renamed = {}
    for name, in_pool in zip(info.columns.input_columns, data.input_columns, strict=False):
        if name_key(name) != name_key(in_pool) or name_key(name) not in map(name_key, own):
            renamed[name] = in_pool
    own = [name for name in own if name_key(name) not in map(name_key, renamed)]
    columns = _columns(chosen, {name: name for name in own} | renamed, targets)
    if request.output:
        _write(columns, request.output)
    return Suggestion(chosen, columns, own, targets, strategy.description if strategy else None)


@contextmanager
def _open_pool(request: Request, info: ModelInfo) -> Iterator[tuple[Callable[[], Table], Data]]:
    """A function that opens the pool's table, and the `[data]` keys by which to assemble its documents."""
    if isinstance(request.pool, InputFile):
        with open_input(request.pool, info, labelled=False) as (opened, data):
            yield opened.table, data
        return

    def open_frame() -> Table:
        return read_frame(request.pool, "the pool", ReadOptions())

    yield open_frame, columns_in(open_frame(), info.columns, request.text)


def _chosen_where(choose: Callable[[_Conditions], list[Chosen]], pool: Table, where: _Conditions) -> list[Chosen]:
    """Choose among the rows that the study's `where` accepts, since the study would read no other row's label.

    If no new text is accepted, the column probably says whether a label was checked, and all rows are chosen from.
    """
    try:
        has_accepted_rows = any(matching_rows(_filtered(pool, where)))
    except InputError:
        has_accepted_rows = False
    chosen = choose(where) if has_accepted_rows else []
    if chosen:
        return chosen
    warn(
        f"No new text of {pool.name} matches the study's `where`, so the batch ignores it. Set {quoted(where)} in each "
        "row that you label, or the study will not read the row."
    )
    return choose({})


def _filtered(table: Table, where: _Conditions) -> Table:
    """The table with further conditions on its rows. Those of the flag --where take precedence."""
    table.reading = table.reading.model_copy(update={"where": {**where, **table.reading.where}})
    return table


def _columns(chosen: Sequence[Chosen], sources: dict[str, str], targets: Sequence[str]) -> Batch:
    """The batch's table. `sources` gives, for each of its first columns, the pool's column that it copies."""
    columns = {}
    for name, source in sources.items():
        class_names = chosen[0].cells.class_names(source)
        columns[name] = objects(passed_on(cell, class_names) for cells, _ in chosen for cell in cells.columns[source])
    pickers = objects(picked_by for cells, picked_by in chosen for _ in range(len(cells)))
    for name in targets:
        columns[name] = objects([None] * len(pickers))
    return columns | {PICKED_BY: pickers}


def _write(columns: Batch, output: Path) -> None:
    """A spreadsheet runs the formulas in a CSV or TSV file, whereas the other formats mark their texts as texts."""
    if output_format(output) in ("csv", "tsv"):
        columns = {name: objects(cell and spreadsheet_safe(cell) for cell in cells) for name, cells in columns.items()}
    _refuse_to_overwrite(output)  # The file may have appeared while the pool was read.
    write_table([columns], output, sheet="batch")
