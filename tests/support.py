"""Synthetic tables, and short ways to make studies of them."""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pytest

import gramtune
from gramtune.data.dataset import dataset_of, open_split, parse_files
from gramtune.model.ensemble import Ensemble, WeightedMember
from gramtune.plan.finding import StudySource
from gramtune.plan.making import make_plan
from gramtune.plan.options import Options
from gramtune.plan.settings import settings_of
from gramtune.runtime.steps import OutputSteps
from gramtune.studyfile.loading import validated
from gramtune.studyfile.schema import StudyFile
from gramtune.training.exact import ExactFitter
from gramtune.variants.base import MemberSpec

ROOT = Path(__file__).parents[1]
CORPORA = ROOT.parent / "shared" / "data"
SQLITE = "sqlite:///storage/studies.db"
GRAMTUNE = [sys.executable, "-m", "gramtune"]
FEATURES = {"char_ngrams": 3, "word_ngrams": 2, "lowercase": "words", "sublinear_tf": False}
SMALL_SPACE = {
    "char_ngrams": {"low": 2, "high": 3},
    "word_ngrams": {"low": 1, "high": 2},
    "lowercase": ["words", "none"],
}
WORDS = np.array([a + b + c for a in "bDfkMþж" for b in "aeiöu" for c in ("n", "rt", "lla")])
DATA_KEYS = {
    "ridge": {"targets": ["x", "y"], "combine": "sum"},
    "svm": {"targets": ["kind", "level"]},
    "word": {"targets": ["found"], "selected": "selected", "selected_share": 0.2},
}
needs_corpora = pytest.mark.skipif(not CORPORA.is_dir(), reason="the real corpora are not beside the checkout")
slow_on_postgresql = pytest.mark.parametrize(
    "storage", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)], indirect=True
)


def table(size=80, seed=0, kinds=3, levels=4, words=8):
    """Synthetic texts whose words tell something of every other column."""
    random = np.random.RandomState(seed)
    kind = random.permutation(size) % kinds
    level = random.randint(levels, size=size)
    odds = np.random.RandomState(0).gamma(0.3, size=(kinds + levels, len(WORDS)))
    mixtures = odds[kind] + odds[kinds + level] + 0.05
    texts = [" ".join(random.choice(WORDS, random.randint(2, 2 * words), p=mix / mix.sum())) for mix in mixtures]
    return pd.DataFrame(
        {
            "text": texts,
            "x": (kind + random.normal(0, 0.3, size)).round(3),
            "y": (level + random.normal(0, 0.3, size)).round(3),
            "kind": [f"k{code:03}" for code in kind],
            "level": [f"l{code}" for code in level],
            "found": np.where(kind == 0, "Yes", "No"),
            "selected": random.random_sample(size) < np.where(kind == 0, 0.8, 0.4),
            "part": np.arange(size) // 2 % 4,
        }
    )


def rich_table(size=120, seed=0):
    """`table`, with a set of tags, a grade from 1 to 3, vectors and side columns."""
    frame = table(size, seed)
    random = np.random.RandomState(seed)
    kind = frame.kind.str[1:].astype(int).to_numpy()
    tags = [
        ["odd"] * (code == 1) + ["low"] * (level < "l2") for code, level in zip(kind.tolist(), frame.level, strict=True)
    ]
    return frame.assign(
        tags=tags,
        grade=kind + 1,
        vector=list((np.eye(6)[kind] + random.normal(2, 0.4, (size, 6))).astype(np.float32)),
        age=np.where(random.random_sample(size) < 0.1, np.nan, 30 + 5 * frame.y + random.normal(0, 5, size)),
        city=random.choice(["Ulm", "Linz", "Bern", ""], size),
    )


def run_study(variants, data, train=None, test=None, arguments=(), **keys):
    """Run a small study of `rich_table` in this process, and return its summaries."""
    study = study_keys(variants[0], variants=variants, trials=2, ensemble=2) | {"data": {"text": "text"} | data} | keys
    frames = {"train": rich_table() if train is None else train, "test": rich_table(40, 1) if test is None else test}
    return gramtune.run(study, workers=1, **frames, **dict(arguments))


def study_keys(variant, data=(), **keys):
    family = (
        variant.replace("naive-bayes", "svm")
        .removeprefix("nb-")
        .removeprefix("dense-")
        .removeprefix("pair-")
        .removeprefix("vector-")
        .split("-")[0]
    )
    defaults = {"name": "demo", "variants": [variant], "trials": 4, "folds": 3, "ensemble": 3}
    space = {"word-forest": {"trees": {"low": 3, "high": 9}}}.get(
        variant, {} if variant.startswith(("word", "dense", "pair", "vector")) else SMALL_SPACE
    )
    return defaults | {"space": space, "data": {"text": "text"} | DATA_KEYS[family] | dict(data)} | keys


def read_dataset(data, folder, frames, numeric):
    return dataset_of(parse_files(data, folder, frames, open_split(data, "train", folder, frames)), data, numeric)


def study_settings(variant, train, data=(), test=None, **keys):
    frames = {"train": train} | ({} if test is None else {"test": test})
    file = validated(StudyFile, study_keys(variant, data, **keys), "test")
    return settings_of(StudySource("demo", file, Path(), Options(frames=frames)))


def plan_of(variant, train, data=(), test=None, **keys):
    return make_plan(study_settings(variant, train, data, test, **keys))


def job_of(variant, train, data=(), **keys):
    return plan_of(variant, train, data, **keys).searches[0]


def evaluator_of(search, folder=None):
    return search.variant.evaluator(search.cv, folder)


def refit(search, params, rows):
    """The uncalibrated ensemble of one member, fitted on the tuning documents that the mask `rows` marks."""
    task = search.cv.task
    specs = [MemberSpec(search.cv.targets[0], params)]
    fitter = ExactFitter(search, specs, workers=1)
    (member,) = fitter.fit(specs, replace(fitter.train_set(search.cv.corpus), rows=rows))
    weights = dict.fromkeys(member.target.targets, 1.0)
    return Ensemble(task, [WeightedMember(member, weights)], OutputSteps(task.combiner))


def write_study(variant="ridge", data=(), train=None, test=None, folder=Path(), **keys):
    """Write study.toml, train.csv and, unless `test` is False, test.csv."""
    files = {"train": table() if train is None else train}
    files |= {} if test is False else {"test": table(30, seed=1) if test is None else test}
    for split, frame in files.items():
        frame.to_csv(folder / f"{split}.csv", index=False)
    keys = study_keys(variant, {split: f"{split}.csv" for split in files} | dict(data), **keys)
    (folder / "study.toml").write_text("".join(f"{key} = {_toml(value)}\n" for key, value in keys.items()))
    return str(folder / "study.toml")


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(entry)}" for key, entry in value.items() if entry is not None) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def read_tsv(path):
    return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)


def summary(variant="ridge", name="demo"):
    return json.loads(Path("storage", name, variant, "summary.json").read_text())


def wait_for(condition, seconds=120):
    """The limit only keeps a broken test from hanging; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def blend_of(train, targets, test=None, data=(), arguments=(), variant="svm", **keys):
    """Run the blend of one trial with fixed features, and return its summary. `test` may be left out."""
    keys = {"trials": 1, "blend": True, "space": FEATURES} | ({} if "validation" in keys else {"folds": 2}) | keys
    study = {"name": "demo", "variants": [variant], "data": {"text": "text", "targets": targets} | dict(data)} | keys
    return gramtune.run(study, workers=1, train=train, test=test, **dict(arguments))["blend"]


def ten_line_script(estimator, min_df=1):
    """The plain scikit-learn pipeline that the untuned baseline stands for."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union

    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 5), sublinear_tf=True, min_df=min_df)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=min_df)
    return make_pipeline(make_union(characters, words), estimator)


def topics(sizes, seed=0, signal=0.3):
    """Texts of eight words, of which about the share `signal` belong to the label. `sizes` has each label's rows."""
    words = np.array(list(map("".join, np.random.RandomState(0).choice(list(ascii_lowercase), (400, 5)))))
    random = np.random.RandomState(seed)
    own = words.reshape(-1, 5)
    codes = random.permutation(np.repeat(np.arange(len(sizes)), list(sizes.values())))
    telling = random.random_sample((len(codes), 8)) < signal
    drawn = np.where(
        telling, own[codes[:, None], random.randint(5, size=telling.shape)], random.choice(words, telling.shape)
    )
    return pd.DataFrame({"text": list(map(" ".join, drawn)), "label": np.array(list(sizes))[codes]})
