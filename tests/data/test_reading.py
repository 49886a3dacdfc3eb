"""A file as people save it gives the clean file's result, or a message that names the cause."""

import bz2
import gzip
import lzma
import unicodedata
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from gramtune.data.cells import objects
from gramtune.data.dataset import read_dataset
from gramtune.data.formats import open_table
from gramtune.data.writing import write_table
from gramtune.errors import InputError
from gramtune.studyfile.schema import Data, ReadOptions

ROWS = [("01", 'Grüße, "du"', 1.5), ("NA", "two\nlines", -2.0), ("null", "None", 30.25), ("4", "", 4.0)]
FRAME = pd.DataFrame(ROWS, columns=["id", "text", "score"])
CSV = FRAME.to_csv(index=False)
BODY = CSV.partition("\n")[2]


def read(name, content=None, numeric=True, **keys):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    data = Data(**{"train": name, "text": "text", "targets": ["score"]} | keys)
    return read_dataset(data, Path(), {}, numeric=numeric).train


def assert_clean(corpus):
    assert list(zip(corpus.ids, corpus.texts, corpus.targets["score"], strict=True)) == ROWS


FORMS = {
    "clean": ("a.csv", CSV, {}),
    "bom": ("a.csv", "\ufeff" + CSV, {}),
    "crlf": ("a.csv", CSV.replace("\n", "\r\n"), {}),
    "cr": ("a.csv", CSV.replace("\n", "\r"), {}),
    "no last line end": ("a.csv", CSV.rstrip(), {}),
    "decomposed": ("a.csv", unicodedata.normalize("NFD", CSV), {}),
    "semicolons and decimal commas": ("a.csv", FRAME.to_csv(index=False, sep=";", decimal=","), {}),
    "blank rows": ("a.csv", "\n" + CSV.replace("\nNA", "\n\n,,\nNA") + "\n,,\n", {}),
    "title": ("a.csv", "Export of May,,\n\n" + CSV, {}),
    "skipped title": ("a.csv", "text,score\n" + CSV, {"skip_rows": 1}),
    "spaces and case": ("A.CSV", " ID,Text , SCORE\n" + BODY, {}),
    "all quoted": ("a.csv", FRAME.to_csv(index=False, quoting=1), {}),
    "index column": ("a.csv", FRAME.to_csv(), {}),
    "empty last column": ("a.csv", FRAME.assign(**{"": ""}).to_csv(index=False), {}),
    "no header": ("a.csv", BODY, {"columns": ["id", "text", "score"]}),
    "cp1252": ("a.csv", CSV.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": ("a.txt", FRAME.to_csv(index=False, sep="\t").encode("utf-16"), {"encoding": "utf-16"}),
    "quoted tsv": ("a.tsv", FRAME.to_csv(index=False, sep="\t"), {}),
    "gz": ("a.csv.gz", gzip.compress(CSV.encode()), {}),
    "bz2": ("a.csv.bz2", bz2.compress(CSV.encode()), {}),
    "xz": ("a.tsv.xz", lzma.compress(FRAME.to_csv(index=False, sep="\t").encode()), {}),
    "json lines": ("a.jsonl", "\ufeff" + FRAME.to_json(orient="records", lines=True).replace("\n", "\r\n\r\n"), {}),
    "json array": ("a.json", FRAME.to_json(orient="records", indent=2), {}),
    "parquet": ("a.parquet", FRAME.to_parquet(), {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(form):
    name, content, keys = FORMS[form]
    assert_clean(read(name, content, id="id", **keys))


def test_a_workbook_with_a_cover_sheet_and_a_title():
    book = Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("data")
    for row in (["Export"], [], ["ID", "Text ", "score"], *ROWS[:2], [], ROWS[2], (4, None, 4)):
        sheet.append(row)
    book.save("a.xlsx")
    assert_clean(read("a.xlsx", id="id"))
    book.copy_worksheet(sheet)
    book.save("a.xlsx")
    with pytest.raises(InputError, match="set `sheet`"):
        read("a.xlsx")
    assert_clean(read("a.xlsx", id="id", sheet="data"))


def test_a_stray_quote_in_a_tsv_is_a_character():
    texts = ['"Well, he said', 'a "b" c', 'the end"', '"whole"']
    assert read("a.tsv", "text\tscore\n" + "".join(f"{text}\t1\n" for text in texts)).texts == texts


REFUSALS = {
    "not utf-8": ("a.csv", CSV.encode("cp1252"), "set `encoding`"),
    "utf-16": ("a.csv", CSV.encode("utf-16"), "set `encoding`"),
    "empty": ("a.csv", "", "is empty"),
    "header alone": ("a.csv", "text,score\n", "no rows"),
    "missing column": ("a.csv", "txet,score\na,1\n", "no column 'text'. Did you mean 'txet'"),
    "column twice": ("a.csv", "text,text,score\na,b,1\n", "2 columns named 'text'"),
    "long row": ("a.csv", 'text,score\n"a\nb",1\nc,d,2\n', "a.csv, line 4: 3 cells"),
    "short row": ("a.csv", "text,score\na,1\nb\n", "a.csv, line 3: 1 cells"),
    "open quote": ("a.csv", 'text,score\na,1\n"b,2\nc,3\n', "line 3: a quoted cell"),
    "empty target": ("a.csv", "text,score\na,1\nb,\n", "a.csv, line 3, column 'score'"),
    "no number": ("a.csv", "text,score\na,1\nb,n/a\n", "line 3, column 'score': 'n/a' is not a number"),
    "infinite": ("a.csv", "text,score\na,1\nb,inf\n", "'inf' is not a number"),
    "thousands or decimals": ("a.csv", "text;score\na;1,250\nb;2,500\n", "Set `decimal`"),
    "quotes or text": ("a.tsv", 'text\tscore\n"a"\t1\n"b"\t2\n', "Set `quoting"),
    "cut-off gz": ("a.csv.gz", gzip.compress(CSV.encode())[:-12], "cannot be read"),
    "broken json": ("a.jsonl", '{"text": "a", "score": 1}\n{"text": \n', "line 2: not valid JSON"),
    "half a character": ("a.jsonl", '{"text": "\\ud83d", "score": 1}', "surrogate"),
    "not a workbook": ("a.xlsx", CSV, "cannot be read as xlsx"),
    "not parquet": ("a.parquet", CSV, "cannot be read as Parquet"),
    "old excel": ("a.xls", CSV, "save it as xlsx or CSV"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusals(case):
    name, content, message = REFUSALS[case]
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_dropped_rows_are_counted(capsys):
    corpus = read("a.csv", "text,score\na,1\nb,\nc,3\n", missing="drop")
    assert list(corpus.ids) == ["1", "3"]
    assert "dropped 1 rows" in capsys.readouterr().err


def test_labels_are_verbatim_but_for_outer_spaces():
    corpus = read("a.csv", "text,score\na,NA\nb, 01 \nc,1\nd,None\n", numeric=False)
    assert list(corpus.targets["score"]) == ["NA", "01", "1", "None"]
    corpus = read("a.json", '[{"text": 1.50, "score": 100000000000000000000}]', numeric=False)
    assert (corpus.texts, list(corpus.targets["score"])) == (["1.50"], [str(10**20)])


def test_rows_of_a_document_are_joined_in_file_order():
    corpus = read("a.csv", "who,text,score\nb,x,1\na,y,2\nb,z,1\n", document="who")
    assert (list(corpus.ids), corpus.texts) == (["b", "a"], ["x\nz", "y"])
    with pytest.raises(InputError, match=r"line 3, column 'score'.*`group`"):
        read("a.csv", "who,text,score\nb,x,1\nb,z,2\n", document="who")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx", "csv.gz"])
@given(texts=st.lists(st.text('a=" ,;\t\n\x01_x0é', max_size=8), min_size=1, max_size=4))
def test_what_is_written_reads_back(suffix, texts):
    path = Path(f"out.{suffix}")
    write_table([{"id": objects("k" for _ in texts), "text": objects(texts)}], path)
    table = open_table(path, ReadOptions(quoting=True), ["id", "text"])
    assert [cells[1] for _, cells in table.rows] == texts
