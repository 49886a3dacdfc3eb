import io
import json
import shutil
import subprocess
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logit

import gramtune
from gramtune.data import batches
from gramtune.data.corpus import Corpus
from gramtune.member import NO_CLASS, PredictBatch
from gramtune.model.explanation import explain
from gramtune.model.file.archive import load_model
from gramtune.variants.cross_validation import TrialResult, best_trials
from gramtune.variants.registry import BUILT_IN
from tests import oracle
from tests.support import ROOT, read_tsv, summary, table, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
PREDICT_ALL = """
import sys
from pathlib import Path
from gramtune.inference.inputs import InputFile
from gramtune.inference.predict import KeptColumns, predict_file
from gramtune.tasks.columns import ColumnOptions
from gramtune.studyfile.schema import ReadOptions
for name in sys.argv[1:]:
    source = InputFile(Path("test.csv"), ReadOptions())
    predict_file(Path(name, "model.gramtune"), source, Path(name + ".tsv"), KeptColumns(), ColumnOptions())
assert "optuna" not in sys.modules
"""
OLD_MODELS = sorted((ROOT / "tests/fixtures").glob("v1/*.gramtune"))


@pytest.mark.parametrize("family", ["ridge", "svm", "word"])
@pytest.mark.slow
def test_a_new_process_gives_exactly_the_runs_predictions(command, family):
    names = [name for name in BUILT_IN if name.startswith(family)]
    train, test = (table(size, seed).assign(who=np.arange(size) % 20) for size, seed in ((80, 0), (30, 1)))
    if family == "ridge":
        train, test = (rows.assign(x=rows.who % 7, y=rows.who % 3) for rows in (train, test))
    data = {"document": "who"} if family == "ridge" else {}
    keys = {"svm": {"adapt": True}, "word": {"space": {"trees": {"low": 3, "high": 9}}}}.get(family, {})
    outcome = command("run", write_study(names[0], data, train, test, variants=names, trials=2, **keys))
    assert all(name in outcome.out.partition("side by side")[2] for name in names)

    expected = {name: Path("storage/demo", name, "predictions.tsv").read_text() for name in names}
    for name in names:
        Path(name).mkdir()
        for file in ("model.gramtune", "training-data.zip"):
            shutil.move(Path("storage/demo", name, file), name)
    shutil.rmtree("storage")
    Path("train.csv").unlink()
    subprocess.run([sys.executable, "-c", PREDICT_ALL, *names], check=True)
    assert {name: Path(f"{name}.tsv").read_text() for name in names} == expected


def test_the_ridge_ensemble_is_the_mean_of_its_best_trials(command):
    command("run", write_study(trials=8), "--workers", 1)
    train = table()
    test = table(30, seed=1)
    members = summary()["members"]
    best = read_tsv("storage/demo/ridge/trials.csv").iloc[:, 0].str.split(",").str[2].astype(float).nsmallest(3)
    assert [member["score"] for member in members] == pytest.approx(best.tolist())
    expected = np.mean(
        [oracle.ridge(member["params"], train.text, train.x + train.y, test.text) for member in members], 0
    )
    np.testing.assert_allclose(
        read_tsv("storage/demo/ridge/predictions.tsv").predicted_sum.astype(float), expected, 0, 1e-6
    )


def test_members_have_distinct_parameters_and_ties_go_to_the_lower_slot():
    trials = [
        TrialResult(slot, {"a": a}, score, [])
        for slot, a, score in [(3, 1, 0.9), (2, 2, 0.5), (1, 1, 0.9), (0, 3, 0.5)]
    ]
    assert [trial.slot for trial in best_trials(trials, "maximize", 2)] == [1, 0]
    assert [trial.slot for trial in best_trials(trials, "minimize", 9)] == [0, 2, 1]


@pytest.mark.parametrize("path", OLD_MODELS, ids=lambda path: path.stem)
def test_contributions_and_intercept_add_up_to_the_output(path):
    ensemble = load_model(path)[0]
    document = Corpus.of_texts([table(seed=5).text[0] + " unseen"])
    task = ensemble.task
    batch = PredictBatch(document)
    prediction, evidence = explain(ensemble, document)
    totals = {part.title: part.intercept + sum(value for _, value in part.terms) for part in evidence}
    assert totals
    if task.numeric:
        assert totals == pytest.approx({name: prediction.values[name][0] for name in totals}, abs=1e-9)
        return

    # The word variants explain only the positive class, and the others the predicted classes.
    is_word = path.stem.startswith("word")
    expected = defaultdict(float)
    explained = task.positives if is_word else {name: codes[0] for name, codes in prediction.values.items()}
    for member, weights in ensemble.members:
        scores = member.scores(batch)
        terms = member.contributions(batch)
        outputs = logit(scores.values[0]) if path.stem == "word-logistic" else scores.values[0]
        np.testing.assert_allclose(terms.values.sum(axis=0) + terms.intercepts, outputs[int(is_word) :], atol=1e-9)
        for place, output in enumerate(outputs):
            codes = {name: column[place] for name, column in scores.codes.items() if column[place] != NO_CLASS}
            if codes.items() <= explained.items():
                title = ", ".join(f"{name} = {task.class_labels(name)[code]}" for name, code in codes.items())
                expected[title] += weights[next(iter(codes))] * output
    assert totals == pytest.approx(dict(expected), abs=1e-9)


def test_predictions_do_not_depend_on_where_the_batches_end(monkeypatch):
    models = list(map(gramtune.load, OLD_MODELS))
    texts = table(4, seed=5).text
    whole = [model.predict(texts) for model in models]
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 1)
    assert all(model.predict(texts).equals(before) for model, before in zip(models, whole, strict=True))


def test_a_cut_off_foreign_or_newer_file_is_refused(command):
    source = ROOT / "tests/fixtures/v1/ridge.gramtune"
    pickled = io.BytesIO()
    short = io.BytesIO()
    np.save(pickled, np.array([print], object))
    np.save(short, np.zeros((1, 1)))
    with zipfile.ZipFile(source) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}

    def refusal(changes):
        with zipfile.ZipFile("model", "w") as archive:
            for name, content in (entries | changes).items():
                archive.writestr(name, content)
        return command("explain", "model", "text", status=2).err

    assert "Upgrade" in refusal({"model.json": json.dumps(json.loads(entries["model.json"]) | {"format_version": 99})})
    assert "damaged" in refusal({"model.json": "[]"})
    for array in (pickled, short):
        assert "damaged" in refusal({"members/0/coefficients.npy": array.getvalue()})
    for content in (b"", b"text,label\n", source.read_bytes()[:-40]):
        Path("model").write_bytes(content)
        assert "cut off" in command("explain", "model", "text", status=2).err


def test_missing_or_foreign_training_data_is_named(command):
    for name, seed in (("demo", 0), ("other", 2)):
        command("run", write_study(train=table(30, seed), test=False, trials=1, name=name), "--workers", 1)
    Path("alone").mkdir()
    model = shutil.copy("storage/demo/ridge/model.gramtune", "alone")
    with pytest.raises(gramtune.GramtuneError, match=r"training-data\.zip is missing.*`gramtune export STUDY`"):
        gramtune.load(model)

    own = Path("storage/demo/ridge/training-data.zip").read_bytes()
    for content in (Path("storage/other/ridge/training-data.zip").read_bytes(), own[:-40]):
        Path("alone/training-data.zip").write_bytes(content)
        message = command("predict", model, "train.csv", status=2).err
        assert "training-data.zip belongs to another model, or is damaged" in message
    Path("alone/training-data.zip").write_bytes(own)
    original = command("predict", "storage/demo/ridge/model.gramtune", "train.csv").out
    assert command("predict", model, "train.csv").out == original
