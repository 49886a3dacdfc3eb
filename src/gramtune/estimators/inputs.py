"""The forms of `X`, `y` and `sample_weight` that the estimators take."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from gramtune.data.readers.records import in_pandas
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.cells import label_key
from gramtune.runtime.errors import InputError, quoted, suggestion
from gramtune.runtime.texts import clean
from gramtune.studyfile.schema import column_key

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def table_of(X: Any) -> Any:
    """A DataFrame with a fresh index. A sequence is its column `text`, and an array's columns are `x0`, `x1`, …"""
    X = in_pandas(X)
    if isinstance(X, pandas.DataFrame):
        return X.rename(columns=str).reset_index(drop=True)
    rows = np.asarray(X) if hasattr(X, "__array__") and not isinstance(X, Iterable) else X
    if not isinstance(rows, Iterable) or isinstance(rows, str | bytes | Mapping) or sparse.issparse(rows):
        kind = f"{'sparse ' if sparse.issparse(rows) else ''}{type(X).__name__}"
        raise InputError(f"`X` is a {kind}, but it must be a sequence of strings or a table. Give the raw texts.")
    rows = list(rows)
    if rows and all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        if len(set(map(len, rows))) > 1:
            raise InputError("`X` has lists of unequal length. Give each text as one string, not as its tokens.")
        frame = pandas.DataFrame(list(map(list, rows)), dtype=object)
        return frame.set_axis(["text"], axis=1) if frame.shape[1] == 1 else frame.add_prefix("x")
    return pandas.DataFrame({"text": pandas.Series(rows, dtype=object)})


def text_columns(table: Any, named: str | Sequence[str] | None) -> list[str]:
    """The columns that are `named`; or else the only column, or all that hold strings and are not categories."""
    if not table.columns.is_unique:
        raise InputError(f"`X` has several columns named {quoted(set(table.columns[table.columns.duplicated()]))}.")
    if named is not None:
        names = list(map(str, named if isinstance(named, _COLLECTIONS) else [named]))
        for name in names:
            if name not in table.columns:
                raise InputError(
                    f"`text` names {name!r}, which is not a column of `X`. {suggestion(name, table.columns)}"
                )
        return names
    if table.shape[1] == 1:
        return list(table.columns)
    plain = table.select_dtypes(exclude="category")
    names = [name for name in plain if any(isinstance(cell, str | bytes) for cell in plain[name])]
    if not names:
        raise InputError("`X` has no column of strings. Give the raw texts, and name their column with `text`.")
    return names


def texts_in(column: Any) -> list[str]:
    """As in a study, a missing text is an empty one, and bytes are UTF-8."""
    texts = []
    for position, cell in enumerate(column.astype(object).where(column.notna(), "")):
        try:
            texts.append(str(cell) if isinstance(cell, str) else bytes.decode(cell))
        except (TypeError, UnicodeDecodeError):
            problem = "not UTF-8; decode it" if isinstance(cell, bytes) else "not a text; `X` must hold strings"
            raise InputError(f"`X` has {quoted([cell])} at position {position}, which is {problem}.") from None
    return texts


def texts_of(X: Any) -> list[str]:
    table = table_of(X)
    if table.shape[1] != 1:
        raise InputError(f"`X` has {table.shape[1]} columns, but this model reads one column of texts.")
    return texts_in(table.iloc[:, 0])


def unused_name(name: str, taken: Iterable[str]) -> str:
    keys = set(map(column_key, taken))
    while column_key(name) in keys:
        name += "_"
    return name


def weights_of(sample_weight: Any, rows: Any) -> Array:
    try:
        weights = np.asarray(1 if sample_weight is None else in_pandas(sample_weight), float)
    except (TypeError, ValueError):
        raise InputError("`sample_weight`, the third argument, must be numbers. Give groups as `groups=`.") from None
    if weights.ndim == 0:
        weights = np.full(len(rows), weights)
    check_consistent_length(rows, weights)
    if weights.ndim > 1 or not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise InputError("`sample_weight` needs one finite number of 0 or more for each row, and not all zero.")
    return weights


def numbers_of(y: Any) -> Array:
    numbers: Array = check_array(_column(y), ensure_2d=False, dtype=np.float64, input_name="y")
    return numbers


def labels_of(y: Any) -> Array:
    values = _column(y)
    if pandas.isna(values).any():
        raise InputError("`y` has missing labels, such as NaN; leave those rows out.")
    if values.dtype == object:
        values = pandas.Series(values).infer_objects().to_numpy()
    check_classification_targets(values)
    return values


def order_of(y: Any) -> list[str]:
    """The categories of an ordered categorical."""
    kind: Any = getattr(in_pandas(y), "dtype", None)
    return list(map(str, kind.categories)) if getattr(kind, "ordered", False) else []


class Labels(NamedTuple):
    """A classifier's targets as a study reads them.

    Attributes:
        form: "labels", "lists" of labels, or an "indicator" matrix.
        names: each of the `classes` as a study spells it.
        cells: for each `y`, its rows' names, their lists of names, or the matrix.
    """

    form: str
    classes: Array
    names: list[str]
    cells: list[Array]


def read_labels(ys: Sequence[Any]) -> Labels:
    """`ys` are the targets to train on, and those to validate on if there are any."""
    ys = [y.toarray() if sparse.issparse(y) else in_pandas(y) for y in ys]
    forms = set(map(_form, ys))
    if len(forms) > 1:
        raise InputError("`y` and `y_val` have different forms; give both in the same one.")
    if forms == {"indicator"}:
        cells = [np.array(list(y) if isinstance(y, pandas.Series) else y, int) for y in ys]
        if len({matrix.shape[1] for matrix in cells}) > 1:
            raise InputError("`y` and `y_val` have different numbers of columns.")
        classes = np.arange(cells[0].shape[1])
        return Labels("indicator", classes, list(map(str, getattr(ys[0], "columns", classes))), cells)

    flat = []
    for y in ys:
        labels = list(chain.from_iterable(y)) if forms == {"lists"} else y
        flat.append(labels_of(labels))
    unique_labels(*flat)  # It refuses a mix of strings and numbers.
    classes = np.unique(np.concatenate(flat))
    if flat[0].dtype.kind in "iu":
        classes = classes.astype(flat[0].dtype)
    names = [clean(str(label)).strip() for label in classes]
    if "" in names or len(set(map(label_key, names))) < len(names):
        raise InputError("`y` has an empty label, or labels that differ only in how they are written; fix them.")
    if forms == {"lists"}:
        name_of = dict(zip(classes, names, strict=True))
        cells = []
        for y in ys:
            cells.append(objects([name_of[label] for label in row] for row in y))
        return Labels("lists", classes, names, cells)
    return Labels("labels", classes, names, [objects(names)[classes.searchsorted(values)] for values in flat])


def _form(y: Any) -> str:
    """Whether `y` holds "labels", "lists" of labels, or an "indicator" matrix."""
    rows = y.to_numpy(object) if isinstance(y, pandas.DataFrame) else y
    if not isinstance(rows, Iterable) or not any(isinstance(row, _COLLECTIONS) for row in rows):
        return "labels"
    if not all(isinstance(row, _COLLECTIONS) for row in rows):
        raise InputError("`y` has lists of labels in only some rows. Give every row a list, which may be empty.")
    lengths = set(map(len, rows))
    is_matrix = getattr(rows, "ndim", 1) == 2
    has_order = not any(isinstance(row, set | frozenset) for row in rows)
    if has_order and lengths == {1} and not isinstance(y, pandas.Series):
        return "labels"
    if has_order and len(lengths) == 1 and max(lengths) > 1 and {cell for row in rows for cell in row} <= {0, 1}:
        return "indicator"
    if is_matrix:
        raise InputError("`y` has several columns that are not all 0 or 1. For several targets, use `gramtune.run`.")
    return "lists"


def _column(y: Any) -> Array:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    y = in_pandas(y)
    if pandas.api.types.is_extension_array_dtype(getattr(y, "dtype", None)):
        y = y.to_numpy(object)  # scikit-learn would turn pandas's nullable integers and booleans into floats.
    return np.asarray(column_or_1d(y, warn=True))
