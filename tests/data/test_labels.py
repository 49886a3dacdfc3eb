"""Sets of labels in every spelling, and what else a target's cells may stand for."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from gramtune.data.hints import accepted_rows, unnamed_separator
from gramtune.data.writing import LabelSet
from gramtune.runtime.errors import InputError
from gramtune.studyfile.defaults import OF_RELEASE_0_1, with_defaults
from gramtune.studyfile.schema import Data, StudyFile
from tests.support import read_dataset, table


def save(name, cells, **columns):
    records = pd.DataFrame({"text": "some text", "label": pd.Series(cells, dtype=object)} | columns)
    if name.endswith(".csv"):
        records.to_csv(name, index=False)
    elif name.endswith(".jsonl"):
        Path(name).write_text("".join(json.dumps(record) + "\n" for record in records.to_dict("records")))
    else:
        parquet.write_table(pa.Table.from_pandas(records), name)
    return name


def read(name, numeric=False, **keys):
    return read_dataset(Data(**{"train": name, "text": "text", "targets": "label"} | keys), Path(), {}, numeric=numeric)


def labels_of(cells, name="a.csv", **keys):
    (values,) = read(save(name, cells), **keys).train.targets.values()
    return values.tolist()


# Each takes a row's labels and all the labels.
ANY_LABEL = {
    "JSON": lambda row, _: json.dumps(row),
    "list": lambda row, _: str(row),
    "tuple": lambda row, _: str(tuple(row)),
    "set": lambda row, _: str(set(row)),
    "frozenset": lambda row, _: str(frozenset(row)),
    "array": lambda row, _: str(np.array(row)),
    "array's repr": lambda row, _: repr(np.array(row, object)),
    "NumPy's strings": lambda row, _: str(list(np.array(row))),
    "choices": lambda row, _: json.dumps({"choices": row}) if row else "",
    "object": lambda row, every: json.dumps({label: float(label in row) for label in every}),
    "dict": lambda row, every: str({label: label in row for label in every}),
    "our own output": lambda row, _: str(LabelSet(row, ",")) if row and row[0][0] not in "[{(" else json.dumps(row),
}
PLAIN_LABELS = {
    "joined": lambda row, _: ", ".join(row),
    "brackets": lambda row, _: f"[{', '.join(row)}]",
    "SQL": lambda row, _: "{" + ",".join(f'"{label}"' if " " in label else label for label in row) + "}",
    "R": lambda row, _: f"c({json.dumps(row)[1:-1]})" if row else "character(0)",
}
MARKS = {
    "marks": lambda row, every: str([int(label in row) for label in every]),
    "an array of floats": lambda row, every: str(np.isin(every, row).astype(float)),
    "an array of truths": lambda row, every: str(np.isin(every, row)),
}
TYPED = {
    "label": lambda row, _: row,
    "label.marks": lambda row, every: {"marks": {label: int(label in row) for label in every}},
    "label.term.name": lambda row, _: [{"term": {"name": label}} for label in row],
}


@st.composite
def sets_of(draw, alphabet):
    every = draw(
        st.lists(
            st.text(alphabet, min_size=1, max_size=5).map(str.strip).filter(bool), min_size=2, max_size=4, unique=True
        )
    )
    rows = draw(st.lists(st.lists(st.sampled_from(every), unique=True), min_size=1, max_size=4))
    assume(any(rows))
    return rows, every


@settings(max_examples=10)
@given(odd=sets_of("ab é,'\"[]{}()\\#:"), plain=sets_of("ab é-"))
def test_sets_read_back_from_every_spelling(odd, plain):
    for spellings, (rows, every) in ((ANY_LABEL, odd), (PLAIN_LABELS, plain), (MARKS, plain)):
        expected = [[str(every.index(label)) if spellings is MARKS else label for label in row] for row in rows]
        for name, spell in spellings.items():
            found = labels_of([spell(row, every) for row in rows], multilabel=True)
            assert found == [tuple(sorted(row)) for row in expected], name
    rows, every = odd
    for target, spell in TYPED.items():
        for name in ("a.jsonl", "a.parquet"):
            found = labels_of([spell(row, every) for row in rows], name, targets=target, multilabel=True)
            assert found == [tuple(sorted(row)) for row in rows], (name, target)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (['["a", "b"', "a"], "begins like a list"),
        (["[a, b", "a"], "begins like a list"),
        (['{"name": "a", "id": 2}', "a"], "is not a set of labels"),
        (['{"a": 0.7, "b": 0.3}'], "is not a set of labels"),
        (['[[0, 2, "ORG"]]'], "is not a set of labels"),
        (["[0, 1, 0]", "[1, 0, 0]", "[0, 0, 1, 0]"], "line 4.*is not a list of 3 zeros and ones"),
        (["[0, 1, 0]", "[1, -1, 1]"], "line 3.*is not a list of 3 zeros and ones"),
        (["[0.2, 0.8]", "[0.6, 0.4]"], "line 2.*is not a list of 2 zeros and ones"),
    ],
)
def test_what_is_no_set_of_labels_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        labels_of(cells, multilabel=True)


def test_vectors_in_every_spelling():
    cells = ["[0.5, -2]", "[ 0.5\n -2. ]", "(0.5, -2)", "{0.5,-2}", "0.5 -2e0", "array([ 0.5, -2. ], dtype=float32)"]
    vectors = read(save("a.csv", ["a"] * len(cells), vector=cells), vectors="vector").train.vectors
    assert vectors.tolist() == [[0.5, -2]] * len(cells)
    with pytest.raises(InputError, match="not a list of finite numbers"):
        read(save("a.csv", ["a"], vector=["[0,5 -2,0]"]), vectors="vector")


def test_brackets_and_numbers_may_be_labels():
    for cells in (["[deleted]", "[removed]"], ["(0, 5]", "(5, 9]"], ["[a, b]", "c"], ["NA", "EU"]):
        assert labels_of(cells) == cells
    assert labels_of(["[0, 1]", "[1]", "(none)"], multilabel=True) == [("0", "1"), ("1",), ("(none)",)]


def test_lists_of_one_label_are_classes_and_an_empty_one_is_missing():
    cells = [["a, b"], [], ["c"]]
    with pytest.raises(InputError, match=r'line 2.*missing = "drop".*multilabel = true'):
        labels_of(cells, "a.jsonl")
    assert labels_of(cells, "a.jsonl", missing="drop") == ["a, b", "c"]
    assert labels_of([[0, 1], [1, 0]], "a.parquet") == ["1", "0"]


def test_a_field_of_what_is_no_object_is_not_taken_as_empty():
    with pytest.raises(InputError, match=r"line 2.*'c' is not an object"):
        labels_of([{"choices": ["a", "b"]}, "c"], "a.jsonl", targets="label.choices", multilabel=True)


def test_the_answers_of_several_people_are_pointed_out_and_one_can_be_picked(warned):
    cells = [[{"says": ["a"]}, {"says": ["b"]}], [{"says": ["b"]}, {"says": ["b"]}]]
    for name in ("a.jsonl", "a.parquet"):
        assert labels_of(cells, name, targets="label.says", multilabel=True) == [("a", "b"), ("b",)]
        assert "in 1 rows, the labels of several entries" in warned()
        assert labels_of(cells, name, targets="label.0.says") == ["a", "b"]


@pytest.mark.parametrize(
    ("labels", "separator"),
    [
        (["a", "b", "a#b"], "#"),
        (["a | b", "b | c", "c | a"], "|"),
        (["C#", "F#", "C"], None),
        (["food#price", "food#taste", "drink#price"], None),
        (["good", "bad", "very good", "very bad", "good/bad"], None),
    ],
)
def test_a_separator_that_was_not_named(labels, separator):
    assert unnamed_separator(labels) == separator


def test_only_evident_verdicts_choose_rows():
    assert accepted_rows("status", ["Approved", "rejected", "pending"]) == ["Approved"]
    assert accepted_rows("status", ["approved", "rejected", "pending"], is_target=True) == []
    assert accepted_rows("status", ["approved", "pending"]) == accepted_rows("answer", ["accept", ""]) == []


def class_labels(name, codes, names=("low", "mid", "high")):
    features = {"label": {"names": list(names), "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(pa.table({"text": table(len(codes)).text, "label": codes}, metadata=metadata), name)
    return name


def test_class_labels_have_names_and_minus_one_has_none(warned):
    dataset = read(class_labels("a.parquet", [2, -1, 0]), test=class_labels("test.parquet", [-1, -1]))
    assert (dataset.train.targets["label"].tolist(), dataset.train.ids.tolist()) == (["high", "low"], ["1", "3"])
    assert dataset.train.orders == {"label": ["low", "mid", "high"]}
    assert (len(dataset.test), dataset.test.targets) == (2, {})
    assert "line 2, column 'label': -1 marks a row with no label" in warned()
    assert read("a.parquet", numeric=True).train.targets["label"].tolist() == [2, 0]


def test_init_takes_many_class_labels_for_classes(command):
    class_labels("a.parquet", list(range(20)) * 6, [f"class {code}" for code in range(20)])
    assert "Chose classification" in command("init", "a.parquet", "--text", "text", "--target", "label").out


def test_the_order_is_given_or_else_stored():
    order = ["low", "mid", "high"]
    frame = pd.DataFrame({"text": "a", "label": pd.Categorical(["high", "low"], order, ordered=True)})
    frame.to_parquet("a.parquet")
    frame.to_feather("a.feather")
    assert read("a.parquet").tuning.orders == read("a.feather").tuning.orders == {"label": order}
    assert read_dataset(Data(text="text", targets="label"), Path(), {"train": frame}, numeric=False).train.orders
    assert read("a.parquet", order=order[::-1]).tuning.orders == {"label": order[::-1]}
    with pytest.raises(InputError, match="lacks 'high'"):
        read("a.parquet", order=order[:2])


@pytest.mark.parametrize("cells", [["1", "NA", "2"], ["TRUE", "NA", "FALSE"], ["1.0", "nan", "2.0"]])
def test_na_among_numbers_is_missing(cells):
    with pytest.raises(InputError, match=r"line 3.*missing value"):
        labels_of(cells)
    assert labels_of(cells, missing="drop") == cells[::2]
    assert labels_of(cells, decode_labels=False) == cells


def test_a_bare_na_among_quoted_labels_is_missing():
    Path("a.csv").write_text('"text","label"\n"two\nlines","NA"\n"NA",NA\n"c","EU"\n')
    assert read("a.csv", missing="drop").train.targets["label"].tolist() == ["NA", "EU"]


@pytest.mark.parametrize(
    ("codes", "numeric", "stays"),
    [
        ([-99], True, False),
        ([-9, -9], False, False),
        ([999, 999], True, False),
        ([99, 99], False, True),
        ([-2], True, True),
    ],
)
def test_a_code_far_from_the_other_targets_is_missing(warned, codes, numeric, stays):
    cells = [*range(5)] * 3 + codes
    assert len(labels_of(cells, numeric=numeric)) == 15 + stays * len(codes)
    assert ("code for a missing value" in warned()) != stays
    assert len(labels_of(cells, numeric=numeric, outliers="keep")) == len(cells)


def test_a_study_of_the_first_release_keeps_its_labels():
    keys = {"train": class_labels("a.parquet", [2, -1, 0]), "text": "text", "targets": "label"}
    data = with_defaults(StudyFile(name="old", variants="svm", data=keys), OF_RELEASE_0_1).data
    assert read_dataset(data, Path(), {}, numeric=False).train.targets["label"].tolist() == ["2", "-1", "0"]
    assert labels_of(["[0, 1, 0]", "[a, b]"], multilabel=True, decode_labels=False) == [("0", "1"), ("[a", "b]")]


def test_where_keeps_the_rows_that_match_and_their_numbers(warned):
    save(
        "a.jsonl", list("abcd"), answer=["yes", "no", "yes", "maybe"], by=[{"id": 1.0}, {"id": 1}, {"id": 2}, {"id": 1}]
    )
    where = tomllib.loads('where = { answer = ["Yes", "maybe"], by.id = 1 }')
    dataset = read("a.jsonl", dev=save("dev.csv", ["e"]), **where)
    assert (dataset.tuning.targets["label"].tolist(), dataset.tuning.ids.tolist()) == (list("ade"), list("145"))
    assert "`where` leaves out 2 rows" in warned()
    with pytest.raises(InputError, match=r"No row of a\.jsonl matches `where`: they have 'yes', 'no'"):
        read("a.jsonl", where={"answer": "sure"})
    with pytest.raises(InputError, match="no column 'anser'"):
        read("a.jsonl", where={"anser": "yes"})


@pytest.mark.usefixtures("light_runs")
def test_rejected_rows_are_predicted_but_not_scored(command):
    frame = table(60).assign(answer=["accept", "accept", "reject"] * 20)
    frame.assign(kind=frame.kind.mask(frame.answer == "reject", "wrong")).to_csv("a.csv", index=False)
    assert "`where` keeps only" in command("init", "a.csv", "--text", "text", "--target", "kind").out
    command("run", "study.toml", "--trials", 1)
    model = "storage/a/blend/model.gramtune"
    assert "wrong" not in command("evaluate", model, "a.csv").err
    assert command("predict", model, "a.csv").out.count("\n") == 61
    assert command("predict", model, "a.csv", "--where", "answer=reject").out.count("\n") == 21
    Path("study.toml").write_text(Path("study.toml").read_text().replace("where =", "# "))
    assert '`where = { "answer" = ["accept"] }`' in command("check", "study.toml", "--name", "all").err
