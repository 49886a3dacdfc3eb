"""Side columns whose type says that their numbers are categories."""

from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

from gramtune.plan import settings
from gramtune.plan.making import make_plan
from gramtune.plan.options import Options
from tests.support import topics

SHOPS = [-1, 2.5, 7, 100]


def categories(train):
    data = {"text": "text", "targets": "label", "features": ["shop", "price"]}
    study = {"name": "demo", "variants": ["dense-svm"], "data": data}
    (search,) = make_plan(settings.load_settings(study, Options(frames={"train": train}))).searches
    return search.variant.dense_inputs.categories


@pytest.fixture
def frame():
    return topics({"a": 20, "b": 20}).assign(shop=pd.Categorical(SHOPS * 10), price=SHOPS * 10)


@pytest.mark.parametrize("format", [None, "parquet", "feather"])
def test_a_categorical_of_numbers_is_categorical(frame, format):
    train = frame
    if format:
        train = Path(f"train.{format}")
        getattr(frame, f"to_{format}")(train)
    assert categories(train) == {"shop": ["-1", "100", "2.5", "7"], "price": None}


def test_a_study_from_before_keeps_reading_it_as_numbers(frame):
    before = {**settings.current_defaults(), "reads_categorical_types": False}
    with mock.patch.object(settings, "current_defaults", return_value=before):
        assert categories(frame) == {"shop": None, "price": None}
