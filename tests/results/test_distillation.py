"""`distil`: a small model learns what the blend with an encoder knows, and is judged on rows that neither has seen."""

import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramtune
from gramtune.encoders import encoder as encoder_module
from gramtune.encoders.encoder import Encoder
from gramtune.metrics.bootstrap import Interval
from gramtune.model.file.archive import load_model
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.report import advice
from gramtune.report.data import ReportData
from gramtune.runtime.errors import GramtuneWarning, InputError
from gramtune.study.export import ExportOptions, export_study
from gramtune.training.blend import BlendRecipe
from gramtune.training.members import CompactGroup
from tests.report.test_pasting import beaten_by
from tests.runtime.agreement import assert_runtime_agrees
from tests.support import FEATURES, rich_table
from tests.tiny_vectors import build_tiny_vectors

pytestmark = pytest.mark.usefixtures("light_runs")
MODEL = Path("storage/demo/blend/model.gramtune")
WORDS = list(map("".join, np.random.RandomState(0).choice(list("abcdefghiklmnoprstu"), (150, 5))))


@pytest.fixture(autouse=True)
def encoder(monkeypatch):
    """The files of an encoder, and in place of its model one that knows which of three topics each word belongs to."""
    folder = Path(build_tiny_vectors(Path("encoder")))
    (folder / "config.json").write_text('{"hidden_size": 3}')

    def run_model(_, texts):
        topics = [[WORDS.index(word) % 3 for word in text.split() if word in WORDS] for text in texts]
        return np.array([np.bincount(of_text, minlength=3) for of_text in topics], float)

    monkeypatch.setattr(Encoder, "_run_model", run_model)
    monkeypatch.setattr(encoder_module, "require_extra", lambda _: None)


def texts(size, seed):
    """`rich_table`, with texts of three words of the row's `kind`. Few rows do not cover the 150 words."""
    frame = rich_table(size, seed)
    random = np.random.RandomState(seed)
    words = [" ".join(random.choice(WORDS[int(kind[1:]) :: 3], 3)) for kind in frame.kind]
    days = np.datetime64("2024-01-01") + np.arange(size)
    return frame.assign(text=words, other=words[::-1], day=days.astype(str), weight=1 + np.arange(size) % 3)


def study(data=(), variant="svm", **keys):
    texts(400, seed=2)[["text", "other", "age"]].to_csv("unlabelled.csv", index=False)
    columns = {"text": "text", "targets": "kind", "embeddings": "encoder", "unlabelled": "unlabelled.csv"}
    settings = {"name": "demo", "variants": variant, "blend": True, "distil": True, "trials": 1, "space": FEATURES}
    folds = {} if "validation" in keys else {"folds": 2}
    return settings | folds | {"data": columns | dict(data)} | keys


def run(keys, train=None, **arguments):
    train = texts(60, seed=0) if train is None else train
    return gramtune.run(keys, train=train, test=texts(150, seed=1), workers=1, **arguments)["blend"]


def score(summary, split, metric="accuracy"):
    return next(iter(summary["scores"][split].values()))[metric]["value"]


def test_the_student_learns_from_the_teacher_and_needs_no_encoder():
    alone = run(study({"embeddings": [], "word_vectors": "encoder"}, ["svm", "vector-svm"], name="alone", distil=False))
    summary = run(study())
    assert score(summary, "test-teacher") == 1
    assert score(summary, "test") > 0.95 > 0.9 > score(alone, "test")
    assert list(summary["variants"]) == ["svm", "vector-svm", "dense-svm"]
    assert "its teacher" in Path("storage/demo/report.html").read_text()

    shutil.rmtree("encoder")
    test = texts(150, seed=1)
    assert (gramtune.load(MODEL).predict(test).predicted_kind == test.kind).mean() == pytest.approx(
        score(summary, "test")
    )
    model, _ = load_model(MODEL)
    assert model.is_compact
    assert not model.reads_dense_inputs
    assert_runtime_agrees(MODEL, test)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "data", "metric"),
    [
        ("svm", {"targets": ["kind", "found"], "weight": "weight"}, "accuracy"),
        ("svm", {"targets": "tags", "multilabel": True, "group": "part"}, "micro-f1"),
        ("svm", {"date": "day", "features": "age"}, "accuracy"),
        (["svm", "pair-svm"], {"text": ["text", "other"]}, "accuracy"),
        ("ridge", {"targets": "x", "standardize": True}, "rmse"),
        ("ridge", {"targets": ["x", "grade"], "combine": "sum"}, "rmse"),
        (["ridge", "svm"], {"targets": "grade"}, "rmse"),
    ],
)
def test_every_kind_of_study_ends_near_its_teacher(variant, data, metric):
    summary = run(study(data, variant))
    error = score(summary, "test", metric) - score(summary, "test-teacher", metric)
    assert (error if metric == "rmse" else -error) < (0.5 if metric == "rmse" else 0.15)
    ((member, _),) = load_model(MODEL)[0].members
    assert not (member.dense_inputs and member.dense_inputs.encoders)
    assert_runtime_agrees(MODEL, texts(40, seed=3))


@pytest.mark.parametrize("on_dev", [False, True])
def test_a_held_out_row_is_new_to_its_teacher_and_its_student(monkeypatch, on_dev):
    """Even if the unlabelled file has a copy of it."""
    known_to_teacher = []
    predicted = []
    fit = BlendRecipe.fit
    outputs = CompactGroup.outputs

    def fit_teacher(recipe, training, unlabelled):
        known_to_teacher[:] = [*training.texts, *recipe._data.tuning.texts]
        return fit(recipe, training, unlabelled)

    def predict_held_out(group, training, held_out):
        assert training.guessed.sum() > 390
        assert not set(held_out.texts) & {*known_to_teacher, *training.texts}
        predicted.extend(held_out.texts)
        return outputs(group, training, held_out)

    monkeypatch.setattr(BlendRecipe, "fit", fit_teacher)
    monkeypatch.setattr(CompactGroup, "outputs", predict_held_out)
    frame = texts(60, seed=0)
    keys = study(validation="dev") if on_dev else study()
    pd.concat([pd.read_csv("unlabelled.csv"), frame[["text"]]]).to_csv("unlabelled.csv", index=False)
    if on_dev:
        run(keys, frame[:30], dev=frame[30:])
    else:
        run(keys, frame)
    assert sorted(predicted) == sorted(frame.text[30:] if on_dev else frame.text)


@pytest.mark.slow
def test_require_export_nested_and_refit_keep_the_student():
    keys = study({"targets": "found", "positive": "Yes"}, require={"recall": 0.7})
    summary = run(keys, texts(90, seed=0), nested=True)
    assert summary["cv"]["nested"] > 0.85
    assert set(summary["require"]) >= {"test", "out-of-fold"}
    assert "test-teacher" not in summary["require"]
    assert score(summary, "test", "recall") >= 0.7

    test = texts(150, seed=1)
    settings = load_settings(keys, Options(frames={"train": texts(90, seed=0), "test": test}, workers=1))
    export_study(settings, Path("small.gramtune"), ExportOptions(max_ngrams=400))
    exported, _ = load_model(Path("small.gramtune"))
    assert len(exported.members[0].member.vocabulary) <= 400
    assert exported.steps.promises
    assert not exported.reads_dense_inputs

    refitted = gramtune.refit(keys, train=texts(120, seed=0), test=test, workers=1)["blend"]
    assert "test-teacher" in refitted["scores"]
    assert not load_model(MODEL)[0].reads_dense_inputs


def test_the_report_advises_distilling_and_the_key_needs_no_new_search():
    run(study(variant=["svm", "dense-svm"], distil=False))
    assert "distil = true" in Path("storage/demo/report.html").read_text()
    assert "test-teacher" in run(study(variant=["svm", "dense-svm"]))["scores"]
    assert "distil = true" not in Path("storage/demo/report.html").read_text()


def test_the_advice_to_distil_replaces_adapt():
    run(study(variant=["svm", "dense-svm"], distil=False, adapt="iterative"))
    assert "distil = true\nadapt = false" in Path("storage/demo/report.html").read_text()


@pytest.mark.slow
def test_only_the_teacher_is_advised_to_lower_min_texts():
    for distil in (False, True):
        run(study(variant=["svm", "dense-svm"], distil=distil), train=texts(120, seed=0))
        stored = ReportData.load(Path("storage/demo/blend"))
        clear_costs = [replace(cost, difference=Interval(0.2, 0.1, 0.3)) for cost in stored.min_texts_costs]
        result = replace(beaten_by(stored, "untuned"), min_texts_costs=clear_costs)
        assert any("`min_texts`" in piece.evidence for piece in advice.ranked(result)) != distil


def test_init_suggests_distilling_and_writes_its_keys(command):
    texts(60, seed=0)[["text", "kind"]].to_csv("train.csv", index=False)
    texts(200, seed=2)[["text"]].to_csv("new.csv", index=False)
    flags = ["train.csv", "--text", "text", "--target", "kind", "--embeddings", "encoder", "--unlabelled", "new.csv"]
    assert "again with --distil." in str(command("init", *flags, "-o", "teacher.toml"))
    command("init", *flags, "--distil")
    keys = tomllib.loads(Path("study.toml").read_text())
    assert keys["distil"]
    assert keys["data"]["word_vectors"] == "encoder"
    assert {"vector-svm", "dense-svm"} < set(keys["variants"])


@pytest.mark.parametrize(
    ("data", "keys", "message"),
    [
        ({"embeddings": []}, {}, "name an encoder as `embeddings`"),
        ({"unlabelled": []}, {}, "name a file as `unlabelled`"),
        ({}, {"blend": False}, "blend = true"),
        ({}, {"adapt": "iterative"}, "keep one"),
        ({"targets": "found", "selected": "selected", "selected_share": 0.5}, {}, "cannot be used with `selected`"),
        ({"unlabelled": "test.csv"}, {}, "nothing to learn from"),
    ],
)
def test_what_cannot_be_distilled_is_refused(data, keys, message):
    texts(150, seed=1).to_csv("test.csv", index=False)
    with pytest.raises(InputError, match=message):
        run(study(data, **keys))


def test_few_unlabelled_texts_are_warned_of():
    texts(20, seed=3).to_csv("few.csv", index=False)
    with pytest.warns(GramtuneWarning, match=r"fewer new `unlabelled` texts \(20\)"):
        run(study({"unlabelled": "few.csv"}))
