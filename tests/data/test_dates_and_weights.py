"""The columns `date` and `weight`, and the `unlabelled` files."""

import tomllib
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gramtune.data.dataset import open_split
from gramtune.data.inspection import unused_column_warnings
from gramtune.runtime.errors import InputError
from gramtune.studyfile.schema import Data
from tests.support import read_dataset, table


def frame(cells, **columns):
    return pd.DataFrame({"text": "some text", "label": "a", "it": cells} | columns)


def read(frames, **keys):
    return read_dataset(Data(text="text", targets="label", **keys), Path(), frames, numeric=False)


def dates_of(cells):
    return read({"train": frame(cells)}, date="it").train.dates


DAYS = ["2024-03-04", "2024-12-31"]
TIMES = ["2024-03-04T18:30:00", "2024-12-31T00:00:05"]
SPELLINGS = [
    (DAYS, DAYS),
    (["2024-03-04 18:30", "2024-12-31T01:00:05.25+01:00"], TIMES),
    (["2024/3/4", "2024.12.31"], DAYS),
    (["4.3.2024", "31. 12. 2024"], DAYS),
    (["04.03.24", "05.03.24"], ["2024-03-04", "2024-03-05"]),
    (["04/03/2024", "31/12/2024"], DAYS),
    (["3/4/24 6:30 PM", "12/31/2024, 00:00:05"], TIMES),
    (["4 March 2024", "Dec 31st, 2024"], DAYS),
    (["04-Mar-24", "31-Dec-2024"], DAYS),
    (["Mon Mar 04 18:30:00 +0000 2024", "Tue, 31 Dec 2024 00:00:05 GMT"], TIMES),
    (["1850", "2024.0"], ["1850", "2024"]),
    (["2024-03", "202412", "11/2024", "May 2024"], ["2024-03", "2024-12", "2024-11", "2024-05"]),
    ([20240304, 20241231], DAYS),
    (["20240304183000", "20241231T000005Z"], TIMES),
    ([202403041830, "202412311430.0"], [TIMES[0], "2024-12-31T14:30"]),
    ([2024030418, 1998123100], ["2024-03-04T18", "1998-12-31T00"]),
    ([1998123100, 1735603205], ["2033-04-26T10:11:40", TIMES[1]]),
    (["1709577000000.0", "1735603205000000.0"], TIMES),
    (["2024-03-04 20:30 GMT+2", "2024-12-30 18:30:05 UTC-05:30"], TIMES),
    (["Mon Mar 04 2024 19:30:00 GMT+0100 (Central European Standard Time)", "31.12.2024 01:00:05 CET"], TIMES),
    (["Mon, 4 Mar 2024 13:30:00 EST", "Mon, 30 Dec 2024 17:00:05 PDT"], TIMES),
    (["2024-03-04 18:30:00 +0000 UTC", "2024-12-31 00:00:05 +0000 GMT"], TIMES),
    (["Mon, 4 Mar 2024 10:30:00 -0800 (PST)", "Mon Dec 30 18:00:05 CST 2024"], TIMES),
    (["2024-03-05 00:00:00 +0530 IST", "31 Dec 2024 00:00:05 UT"], TIMES),
    (["04-OCT-2024", "4 AUGUST 2024"], ["2024-10-04", "2024-08-04"]),
    ([1709577000.5, 1735603205], TIMES),
    ([1709577000123, 999999999000], [TIMES[0], "2001-09-09T01:46:39"]),
    ([date(2024, 3, 4), datetime(2024, 12, 31)], DAYS),
    (pd.to_datetime(TIMES, utc=True).tz_convert("Asia/Tokyo"), TIMES),
]


@pytest.mark.parametrize(("cells", "expected"), SPELLINGS)
def test_spellings_of_dates(cells, expected):
    moments = dates_of(cells)
    assert moments.dtype == "datetime64[s]"
    assert moments.tolist() == np.array(expected, "datetime64[s]").tolist()


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_date_cells(suffix):
    getattr(frame(pd.to_datetime(TIMES)), "to_excel" if suffix == "xlsx" else "to_parquet")(f"a.{suffix}")
    assert read({}, train=f"a.{suffix}", date="it").train.dates.astype(str).tolist() == TIMES


NO_DATES = ["", "soon", "today", "10:30", "March 3", "45292", "31/13/2024", "2024-02-30", "202413"]
NO_UNIX_TIMES = ["202413051430", "2403051430", "240305143000", "2024130514"]


@pytest.mark.parametrize("cell", [*NO_DATES, *NO_UNIX_TIMES, "2024-03-04 18:30 IST"])
def test_what_is_no_date_is_named(cell):
    with pytest.raises(InputError, match=r"line 2, column 'it'.*is not a date.*2024-12-31"):
        dates_of([DAYS[0], cell])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["03/04/2024", "05/04/2024"], "day or the month first"),
        (["31/12/2024", "12/31/2024"], "line 1.*day first, but.*line 2.*month first"),
        ([f"24/03/{day}" for day in range(10, 20)], "year first or last"),
    ],
)
def test_dates_with_two_readings_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        dates_of(cells)


def test_one_file_settles_the_order_for_all_and_a_document_has_its_latest_date():
    frames = {"train": frame(["05/03/2024", "04/03/2024", "01/02/2024"], who=[1, 1, 2])}
    frames |= {"dev": frame(["31/12/2024"], who=3), "test": frame([""], who=4)}
    dataset = read(frames, date="it", document="who")
    assert dataset.tuning.dates.astype("datetime64[D]").astype(str).tolist() == [
        "2024-03-05", "2024-02-01", "2024-12-31",
    ]  # fmt: skip
    assert dataset.test.dates is None


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("when", ["03/04/2024", "04/04/2024", "05/04/2024"], True),
        ("created", [1709577000, 1709577001, 1709577002], True),
        ("ticket", [1709577000, 1709577001, 1709577002], False),
        ("time", [12, 13, 14], False),
        ("title", ["Report 2021", "Report 2022", "Report 2023"], False),
    ],
)
def test_an_unused_column_of_dates_is_pointed_out(name, cells, expected):
    data = Data(text="text", targets="label")
    train = frame(cells).rename(columns={"it": name})
    warnings = "".join(unused_column_warnings(open_split(data, "train", Path(), {"train": train}), data))
    assert (f'`date = "{name}"`' in warnings) == expected


def test_weights_are_optional_in_the_test_set():
    dataset = read({"train": frame(["0", "2,5"]), "test": frame([1]).drop(columns="it")}, weight="it")
    assert dataset.train.weights.tolist() == [0, 2.5]
    assert dataset.test.weights is None


@pytest.mark.parametrize("cells", [[1, -1], [1, None], [1, np.inf], [1, "much"], [0, 0]])
def test_unusable_weights_are_refused(cells):
    with pytest.raises(InputError, match=r"line 2.*0 or more" if cells[0] else "every 'it' is 0"):
        read({"train": frame(cells)}, weight="it")


def test_unlabelled_texts_need_no_other_column_and_give_no_label():
    Path("pool.txt").write_text("one\ntwo\n")
    frame([1], label=[{"no": "label"}]).to_json("pool.json", orient="records")
    dataset = read({"train": frame([2024], id=1)}, unlabelled=["pool.txt", "pool.json"], id="id", date="it")
    assert (dataset.unlabelled.texts, dataset.unlabelled.targets) == (["one", "two", "some text"], {})
    assert list(dataset.splits) == ["train"]


def test_init_writes_the_keys(command):
    table().assign(day=pd.date_range("2024-01-01", periods=80), size=2).to_csv("a.csv", index=False)
    flags = ["--text", "text", "--target", "found", "--date", "day", "--weight", "size", "--unlabelled", "a.csv"]
    command("init", "a.csv", *flags, "--adapt", "iterative", "--require", "recall=0.9", "-o", "in/study.toml")
    keys = tomllib.loads(Path("in/study.toml").read_text())
    assert (keys["adapt"], keys["require"]) == ("iterative", {"recall": 0.9})
    assert [keys["data"][key] for key in ("date", "weight", "unlabelled")] == ["day", "size", "../a.csv"]
