from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramtune.runtime.errors import InputError
from gramtune.studyfile.schema import Data
from gramtune.tasks.folds import equal_folds
from tests.support import job_of, read_dataset, table


def dataset(frame=None, **keys):
    frames = {} if frame is None else {"train": frame}
    return read_dataset(Data(text="text", targets=["kind"], **keys), Path(), frames, numeric=False)


def test_globs_lists_and_reading_keys_for_each_file():
    frame = table(9)
    frame[:3].to_csv("part-1.csv")
    frame[3:6].to_csv("part-2.csv")
    frame[6:][["kind", "text"]].to_csv("rest.dat", sep="|", header=False, index=False, encoding="utf-16")
    rest = {"path": "rest.dat", "separator": "|", "columns": ["kind", "text"], "encoding": "utf-16"}
    assert dataset(train=["part-*.csv", rest]).train.texts == frame.text.tolist()


def test_a_split_column():
    frame = table(6).assign(set=["train", "Val", "TEST", "validation", "dev", "train"])
    ids = {name: list(corpus.ids) for name, corpus in dataset(frame, split="set").splits.items()}
    assert ids == {"train": ["1", "6"], "dev": ["2", "4", "5"], "test": ["3"]}
    with pytest.raises(InputError, match="line 1, column 'set': 'other'"):
        dataset(frame.assign(set="other"), split="set")


def test_a_holdout_respects_classes_and_groups():
    def held_out(frame, **keys):
        return job_of("svm", frame, {"targets": ["kind"], "holdout": 0.2} | keys).cv.data.dataset

    assert np.unique(held_out(table(300)).test.targets["kind"], return_counts=True)[1].tolist() == [20] * 3
    grouped = held_out(table(300).assign(author=np.arange(300) // 3), group=["author"])
    assert 54 <= len(grouped.test) <= 66
    assert not set(grouped.test.links) & set(grouped.train.links)


def test_rows_that_share_any_group_column_stay_together():
    frame = table(5).assign(a=["1", "1", "2", "", ""], b=["p", "q", "q", "r", ""])
    assert dataset(frame, group=["a", "b"]).train.groups.tolist() == [0, 0, 0, 1, 2]


def test_own_folds_go_in_sorted_order():
    frame = table(12).assign(part=[10, 2, 1] * 4)
    assert job_of("ridge", frame, {"fold": "part"}).cv.data.folds[:3].tolist() == [2, 1, 0]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), min_size=1), st.integers(2, 5), st.integers(0, 9))
def test_folds_are_even_and_keep_groups_whole(rows, count, seed):
    strata, groups = np.array(rows).T
    alone = equal_folds(strata, np.arange(len(rows)), count, seed)
    for part in (alone, *(alone[strata == stratum] for stratum in set(strata))):
        assert np.ptp(np.bincount(part, minlength=count)) <= 1
    grouped = equal_folds(strata, groups, count, seed)
    assert len(set(zip(groups, grouped, strict=True))) == len(set(groups))
    assert len(set(grouped)) == min(count, len(set(groups)))
