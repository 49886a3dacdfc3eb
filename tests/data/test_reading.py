"""A file as people save it gives the clean file's result, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import unicodedata
import zipfile
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from xlsxwriter import Workbook as XlsxWriter

from gramtune.data.readers import archives
from gramtune.data.readers.formats import open_table
from gramtune.data.writing import write_table
from gramtune.runtime.arrays import objects
from gramtune.runtime.errors import InputError
from gramtune.studyfile.schema import Data, ReadOptions
from tests.support import read_dataset

ROWS = [("01", 'Grüße, "du"', 1.5), ("NA", "two\nlines", -2.0), ("null", "None", 30.25), ("4", "", 4.0)]
FRAME = pd.DataFrame(ROWS, columns=["id", "text", "score"])
CSV = FRAME.to_csv(index=False)
NESTED = [{"b": {"c": text}} for text in FRAME.text]
BODY = CSV.partition("\n")[2]


def read(name, content=None, numeric=True, **keys):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    data = Data(**{"train": name, "text": "text", "targets": ["score"], "normalize": "none"} | keys)
    return read_dataset(data, Path(), {}, numeric=numeric).train


def assert_clean(corpus):
    assert list(zip(corpus.ids, corpus.texts, corpus.targets["score"], strict=True)) == ROWS


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in files.items():
            archive.writestr(name, member)
    return content.getvalue()


def feather(frame):
    frame.to_feather(content := io.BytesIO())
    return content.getvalue()


def zstd(content):
    return pyarrow.compress(content, "zstd", asbytes=True)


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
    "doubled cr": ("a.csv", FRAME.to_csv(index=False, lineterminator="\r\r\n"), {}),
    "cr between rows only": ("a.csv", FRAME.to_csv(index=False, lineterminator="\r", quoting=1), {}),
    "cr inside a line": (
        "a.tsv",
        CSV.replace('"Grüße, ""du"""', "%")
        .replace(",", "\t")
        .replace("%", ROWS[0][1])
        .replace('"two\nlines"', "two\rlines"),
        {},
    ),
    "one row ends in cr": ("a.csv", CSV.replace("\n4,", "\r4,"), {}),
    "lf cr": ("a.csv", FRAME.to_csv(index=False, lineterminator="\n\r"), {}),
    "cr inside a cell": ("a.csv", CSV.replace('"two\nlines"', "two\rlines"), {}),
    "joined files": ("a.csv", FRAME[:2].to_csv(index=False) + "\ufeff" + FRAME[2:].to_csv(index=False), {}),
    "survey headers": (
        "a.csv",
        "id,text,score\nWho?,Why?,How?\n" + ",".join(['"{""ImportId"":""Q""}"'] * 3) + "\n" + BODY,
        {},
    ),
    "named totals": ("a.csv", CSV + "Total,,\n", {}),
    "unnamed totals": ("a.csv", CSV + ",,33.75\n", {}),
    "totals in the text column": ("a.csv", CSV + ",Total,33.75\n", {}),
    "row names of R": ("a.csv", FRAME.set_axis(list("1234")).to_csv(quoting=2, index_label=False), {}),
    "id as index": ("a.parquet", FRAME.set_index("id").to_parquet(), {}),
    "an image column": ("a.parquet", FRAME.assign(image=b"\x89PNG\xff").to_parquet(), {}),
    "texts as bytes": ("a.parquet", FRAME.assign(text=FRAME.text.str.encode("utf-8")).to_parquet(), {}),
    "nested json": ("a.json", FRAME.assign(a=NESTED).drop(columns="text").to_json(orient="records"), {"text": "a.b.c"}),
    "nested parquet": ("a.parquet", FRAME.assign(a=NESTED).drop(columns="text").to_parquet(), {"text": "a.b.c"}),
    "gz": ("a.csv.gz", gzip.compress(CSV.encode()), {}),
    "bz2": ("a.csv.bz2", bz2.compress(CSV.encode()), {}),
    "xz": ("a.tsv.xz", lzma.compress(FRAME.to_csv(index=False, sep="\t").encode()), {}),
    "zst": ("a.csv.zst", zstd(CSV.encode()), {}),
    "zip": ("a.zip", zipped({"in/a.csv": CSV, "__MACOSX/in/._a.csv": "", "README.md": "Hello"}), {}),
    "zipped parquet": ("a.zip", zipped({"a.parquet": FRAME.to_parquet()}), {}),
    "feather": ("a.feather", feather(FRAME), {}),
    "unnamed last columns": ("a.csv", FRAME.assign(a=["", "x", "", ""]).to_csv(header=[*FRAME, ""], index=False), {}),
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


def test_a_hidden_sheet_is_read_only_if_it_is_named():
    book = Workbook()
    for sheet, text in ((book.active, "old"), (book.create_sheet("new"), "new")):
        sheet.append(["text", "score"])
        sheet.append([text, 1])
    book.active = 1
    book["Sheet"].sheet_state = "hidden"
    book.save("a.xlsx")
    assert (read("a.xlsx").texts, read("a.xlsx", sheet="Sheet").texts) == (["new"], ["old"])


@pytest.mark.parametrize("inline", [False, True])
def test_a_workbook_is_unescaped_once(inline):
    texts = ["Order_x0020_Date", "x005F_", "a\x01b"]
    with XlsxWriter("a.xlsx", {"constant_memory": inline}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([("text", "score"), *((text, 1) for text in texts)]):
            sheet.write_row(number, 0, row)
    assert read("a.xlsx").texts == texts


def one_cell_workbook(text, score=1):
    book = Workbook()
    for row in (("text", "score"), (text, score), ("other", 2)):
        book.active.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


def test_escaped_halves_make_one_character():
    assert read(one_cell_workbook("_xD83D__xDE00_")).texts[0] == "😀"
    with pytest.raises(InputError, match="surrogate"):
        read(one_cell_workbook("_xD83D_"))


def test_errors_and_formulas_with_no_value_are_no_text():
    with pytest.raises(InputError, match="line 2, column 'score': '#N/A' is an Excel error"):
        read(one_cell_workbook("a", "#N/A"), numeric=False)
    assert read("a.xlsx", numeric=False, missing="drop").texts == ["other"]
    with pytest.raises(InputError, match=r"line 2.*formula with no stored value"):
        read(one_cell_workbook("=B2"))

    def with_formula(**stored):
        with XlsxWriter("a.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["text", "score"])
            sheet.write_formula(1, 0, "=B2", **stored)
            sheet.write(1, 1, 1)
        return read("a.xlsx")

    assert with_formula(value="stored").texts == ["stored"]
    with pytest.raises(InputError, match="formula with no stored value"):
        with_formula()


def test_an_index_of_evenly_spaced_ids_is_a_column():
    frame = FRAME.drop(columns="id").set_axis(pd.RangeIndex(10, 18, 2, name="id"))
    assert list(read("a.parquet", frame.to_parquet(), id="id").ids) == ["10", "12", "14", "16"]
    data = Data(text="text", targets=["score"], id="id")
    assert list(read_dataset(data, Path(), {"train": frame}, numeric=True).train.ids) == ["10", "12", "14", "16"]


def test_a_decimal_zero_is_written_out():
    frame = pd.DataFrame({"text": ["a"], "score": [Decimal("0E-8")]})
    assert list(read("a.parquet", frame.to_parquet(), numeric=False).targets["score"]) == ["0.00000000"]


def test_fasttext_labels_may_stand_anywhere_and_be_several():
    content = "__label__a x  y\n\nz __label__b,c\n"
    keys = {"format": "fasttext", "targets": ["label"]}
    corpus = read("a.txt", content, numeric=False, **keys)
    assert (corpus.texts, list(corpus.targets["label"])) == (["x y", "z"], ["a", "b,c"])
    corpus = read("a.txt", content + "__label__b __label__a w\n", numeric=False, multilabel=True, **keys)
    assert list(corpus.targets["label"]) == [("a",), ("b,c",), ("a", "b")]


@pytest.mark.parametrize(
    ("content", "texts"), [("a\rb\nc\r\n\nd", ["a\nb", "c", "", "d"]), ("a\rb\r", ["a", "b"]), ("a\0b\n", ["a\0b"])]
)
def test_plain_text_has_one_text_a_line(content, texts):
    Path("a.txt").write_bytes(content.encode())
    assert [cells[0] for _, cells in open_table(Path("a.txt"), ReadOptions(format="text"), ["text"]).rows] == texts


def test_doubtful_rows_stay_and_are_named(warned):
    rows = "".join(f"text {number},{number % 2 + 1}\n" for number in range(20))
    assert len(read("a.csv", f"text,score\nWhy?,How?\n{rows} ,1\n", numeric=False)) == 22
    assert len(read("b.csv", f"text,score\n{rows}Alles,30\n")) == 21
    warnings = warned()
    assert "a.csv, line 2, column 'score': 'How?' is the label of no other row" in warnings
    assert "1 of 22 texts are empty: a.csv, line 23 (id '22')" in warnings
    assert "b.csv, line 22, column 'score' is the sum" in warnings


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
    "quotes or text": ("a.tsv", 'text\tscore\n"a"\t1\n"b"\t2\n', "set `quoting = true`"),
    "cut-off gz": ("a.csv.gz", gzip.compress(CSV.encode())[:-12], "cannot be read"),
    "broken json": ("a.jsonl", '{"text": "a", "score": 1}\n{"text": \n', "line 2: not valid JSON"),
    "half a character": ("a.jsonl", '{"text": "\\ud83d", "score": 1}', "surrogate"),
    "utf-16 with no bom": ("a.csv", "text,score\na,1\n".encode("utf-16-le"), "line 1: NUL.*set `encoding`"),
    "cyrillic utf-16": ("a.csv", "длинный\nтекст\n".encode("utf-16-be"), "NUL.*set `encoding`"),
    "an object": ("a.jsonl", '{"text": {"a": "b"}, "score": 1}', "line 1, column 'text'.*is an object"),
    "a list": ("a.jsonl", '{"text": ["a"], "score": 1}', "is a list, not a text"),
    "no key": ("a.jsonl", '{"text": "a", "score": 1}\n{"txet": "b", "score": 1}', "line 2.*record lacks"),
    "bytes": ("a.parquet", FRAME.assign(text=b"\xff").to_parquet(), "holds bytes"),
    "huge": ("a.csv", "text,score\na,1\nb,1e308\n", "line 3, column 'score': '1e308' is over the limit"),
    "a row of units": ("a.csv", "text,score\n,points\na,1\nb,2\n", "line 2.*second header"),
    "unquoted row names": ("a.tsv", "text\tscore\nx\ta\t1\ny\tb\t2\n", "lack a name, as when R"),
    "fasttext": ("a.txt", "__label__a some text\n", '`format` to "fasttext"'),
    "not a workbook": ("a.xlsx", CSV, "cannot be read as xlsx"),
    "not parquet": ("a.parquet", CSV, "cannot be read as Parquet"),
    "two tables": ("a.zip", zipped({"a.csv": CSV, "b.csv": CSV}), "holds 2 files.*Unpack it"),
    "not a zip": ("a.zip", CSV, "cannot be read as a zip"),
    "cut-off zst": ("a.csv.zst", zstd(CSV.encode())[:-12], "cannot be read"),
    "not arrow": ("a.arrow", CSV, "cannot be read as Arrow"),
    "tar": ("a.tar.gz", gzip.compress(b""), "unpack it"),
    "no field": ("a.jsonl", '{"data": {"text": "a"}, "score": 1}', r"'data.text'\? `gramtune init FILE` lists"),
    "old excel": ("a.xls", CSV, "save it as xlsx or CSV"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusals(case):
    name, content, message = REFUSALS[case]
    with pytest.raises(InputError, match=message):
        read(name, content)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.zst", "a.zip", "a.xlsx"])
def test_an_archive_that_expands_beyond_reason_is_refused(monkeypatch, name):
    monkeypatch.setattr(archives, "_HARMLESS_SIZE", 500_000)
    content = b"text,score\n" + b"a,1\n" * 500_000
    packed = {"a.csv.gz": gzip.compress, "a.csv.zst": zstd}.get(name, lambda content: zipped({"a.csv": content}))
    with pytest.raises(InputError, match="expands to over"):
        read(name, packed(content))


def test_cells_under_columns_with_no_name_are_pointed_out(warned):
    assert read("a.csv", "score,text,,\n1,a,,\n2,b, c,\n").texts == ["a", "b"]
    assert "1 rows, the first on line 3, have cells in the last columns" in warned()
    with pytest.raises(InputError, match="line 3: 4 cells"):
        read("a.csv", "text,score,\na,1,\nb,2,3,\n")


@pytest.mark.parametrize(("file", "message"), [("train/pos/1.txt", "folders inside"), ("train/a.csv", r"train/\*.csv")])
def test_a_folder_that_holds_no_classes_is_refused(file, message):
    Path("data", file).parent.mkdir(parents=True)
    Path("data", file).write_text(CSV)
    with pytest.raises(InputError, match=message):
        read("data")


@pytest.mark.parametrize("files", [("neg.txt", "pos.txt"), ("reviews.neg", "reviews.pos"), ("neg/a.txt", "pos/a.txt")])
def test_a_file_for_each_class_is_read_once_its_format_is_named(files, warned):
    for file in files:
        Path("data", file).parent.mkdir(parents=True, exist_ok=True)
        Path("data", file).write_text("one\n\ntwo\n")
    keys = {"numeric": False, "targets": ["label"]}
    try:
        read("data", **keys)
        advice = warned()
    except InputError as error:
        advice = str(error)
    assert 'one a line, set `format` to "class-files"' in advice
    corpus = read("data", format="class-files", **keys)
    assert corpus.texts == ["one", "two"] * 2
    assert list(corpus.targets["label"]) == ["neg", "neg", "pos", "pos"]


def test_a_readme_and_a_licence_are_no_classes():
    Path("data").mkdir()
    for name in ("README.md", "LICENSE", "license.txt", "refund.txt"):
        Path("data", name).write_text("a line\n")
    corpus = read("data", format="class-files", numeric=False, targets=["label"])
    assert list(corpus.targets["label"]) == ["license", "refund"]


def test_dropped_rows_are_counted(warned):
    corpus = read("a.csv", "text,score\na,1\nb,\nc,3\n", missing="drop")
    assert list(corpus.ids) == ["1", "3"]
    assert "dropped 1 rows" in warned()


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


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx", "csv.gz", "jsonl.zst"])
@given(texts=st.lists(st.text('a=" ,;\t\n\x01_x0é', max_size=8), min_size=1, max_size=4))
def test_what_is_written_reads_back(suffix, texts):
    path = Path(f"out.{suffix}")
    write_table([{"id": objects("k" for _ in texts), "text": objects(texts)}], path)
    table = open_table(path, ReadOptions(quoting=True), ["id", "text"])
    assert [cells[1] for _, cells in table.rows] == texts
