"""The functions of `gramtune`, with arguments as programs pass them."""

from pathlib import Path

import numpy as np
import pytest

import gramtune
from tests.support import table, write_study

pytestmark = pytest.mark.usefixtures("light_runs")


def test_numpy_integers_serve_as_numbers():
    study = write_study("svm", {"targets": ["kind"]}, table(30), test=False, folds=2)
    plain = gramtune.run(study, trials=2, seed=1, workers=1, out="plain")
    numpy = gramtune.run(study, trials=np.int64(2), seed=np.int32(1), workers=np.int64(1), out="numpy")
    assert numpy["svm"]["members"] == plain["svm"]["members"]


def test_a_file_in_place_of_the_output_folder():
    Path("taken").write_text("mine")
    with pytest.raises(gramtune.GramtuneError, match="taken"):
        gramtune.run(write_study(), out="taken")
    assert Path("taken").read_text() == "mine"


def test_a_new_seed_is_blamed_for_the_holdout_that_it_draws():
    study = write_study(data={"holdout": 0.25})
    gramtune.run(study, trials=1, workers=1)
    with pytest.raises(gramtune.GramtuneError, match="`seed` was 0 and is now 1") as refusal:
        gramtune.run(study, seed=1)
    assert "the texts" not in str(refusal.value)
