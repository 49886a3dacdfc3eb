"""The columns that `predict --keep` passes on."""

from datetime import datetime

import openpyxl
import pandas as pd
import pytest

import gramtune
from tests.support import table

STUDY = {"name": "demo", "folds": 2, "ensemble": 1, "space": {"char_ngrams": 3, "word_ngrams": 0}}


@pytest.mark.usefixtures("light_runs")
@pytest.mark.parametrize(("variant", "target"), [("svm", "kind"), ("ridge", "x")])
def test_a_spreadsheet_gets_the_types_back(command, variant, target):
    study = STUDY | {"variants": [variant], "data": {"text": "text", "targets": target}}
    gramtune.run(study, train=table(60), trials=1, workers=1)
    model = f"storage/demo/{variant}/model.gramtune"
    typed = {"amount": 1.5, "count": 3, "paid": True, "day": datetime(2024, 1, 2, 18, 30), "code": "007", "no": "12"}
    frame = pd.DataFrame([{"text": "some words"} | typed])
    frame.to_excel("new.xlsx", index=False)
    frame.assign(long=2**60, zoned=pd.Timestamp("2024-01-02", tz="UTC")).to_parquet("new.parquet")
    as_texts = {"long": str(2**60), "zoned": "2024-01-02 00:00:00+00:00"}

    for file, expected in [("new.xlsx", typed), ("new.parquet", typed | as_texts)]:
        command("predict", model, file, "--keep", *expected, "-o", "out.xlsx")
        header, row = openpyxl.load_workbook("out.xlsx").active.values
        written = dict(zip(header, row, strict=True))
        assert [repr(written[name]) for name in expected] == list(map(repr, expected.values()))
    assert command("predict", model, "new.xlsx", "--keep", "count", "paid").out.endswith("\t3\ttrue\n")
