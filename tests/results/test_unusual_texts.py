"""Texts in capitals, with other links, or in a script that the model has never seen."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramtune
from gramtune.model.file.archive import load_model
from tests.runtime.agreement import assert_runtime_agrees
from tests.support import rich_table, study_keys

pytestmark = pytest.mark.usefixtures("light_runs")
TRAIN = rich_table(300)
USUAL = TRAIN.text[0]
FOREIGN = ["パスワードを忘れました 100", f"ฉันลืมรหัสผ่านของฉันแล้วครับ {USUAL.split()[0]} https://example.org/a"]
WARNING = "In 2 of 3 texts, most letters are unknown"


def trained(variants, data, train=TRAIN, **keys):
    """The path of the model of a study that leaves `lowercase` out."""
    train.to_json("train.jsonl", orient="records", lines=True)
    content = study_keys(variants[0], variants=variants, trials=1, space={"char_ngrams": 3, "word_ngrams": 1})
    content["data"] = {"train": "train.jsonl", "text": "text"} | data
    gramtune.run(content | {"blend": True} | keys, workers=1)
    (path,) = Path("storage/demo").glob("*/model.gramtune")
    return path


@pytest.mark.parametrize("blend", [True, False])
def test_an_unknown_script_gets_the_usual_shares_and_no_answer(blend, command):
    path = trained(["svm"], {"targets": ["kind"]}, blend=blend, require={"precision": 0.5})
    model = gramtune.load(path)
    with pytest.warns(UserWarning, match=WARNING):
        probabilities = model.predict_proba([*FOREIGN, USUAL])
    shares = TRAIN.kind.value_counts(normalize=True)[probabilities.columns]
    np.testing.assert_allclose(probabilities[:2], [shares, shares])
    np.testing.assert_array_equal(probabilities[2:], model.predict_proba([USUAL]))

    pd.DataFrame({"text": [*FOREIGN, USUAL], "kind": TRAIN.kind[0]}).to_csv("new.csv", index=False)
    assert WARNING in command("predict", path, "new.csv", "-o", "out.csv").err
    assert pd.read_csv("out.csv").predicted_kind.isna().tolist() == [True, True, False]
    assert WARNING in command("evaluate", path, "new.csv").err
    assert "In 1 of 1 texts" in command("explain", path, FOREIGN[0]).err
    if blend:
        assert_runtime_agrees(path, [*FOREIGN, USUAL])


def test_unknown_emoji_are_unfamiliar_unless_the_text_has_known_words():
    train = TRAIN.assign(text=TRAIN.text.where(TRAIN.kind != TRAIN.kind[0], TRAIN.text + " 100 😡"))
    model = gramtune.load(trained(["svm"], {"targets": ["kind"]}, train, require={"precision": 0.5}))
    unknown = "🎉🌹🐱" * 4
    texts = [f"{unknown} 100", f"{unknown}😡 https://example.org/a", "😡", f"{USUAL} {unknown * 20}"]
    with pytest.warns(UserWarning, match="In 2 of 4 texts"):
        predicted = model.predict(texts)
    assert predicted.predicted_kind.isna().tolist() == [True, True, False, False]


def test_an_unknown_script_gets_the_mean_number():
    model = gramtune.load(trained(["ridge"], {"targets": ["x", "y"], "combine": "sum"}))
    with pytest.warns(UserWarning, match=WARNING):
        predicted = model.predict([*FOREIGN, USUAL])
    np.testing.assert_allclose(predicted.predicted_sum[:2], (TRAIN.x + TRAIN.y).mean())


def test_an_unknown_script_gets_no_label_whose_precision_is_promised():
    model = gramtune.load(trained(["svm"], {"targets": ["tags"], "multilabel": True}, require={"precision": 0.2}))
    with pytest.warns(UserWarning, match=WARNING):
        predicted = model.predict([*FOREIGN, USUAL], probabilities=True)
    assert predicted.predicted_tags[:2].tolist() == [[], []]
    assert predicted.probability_tags_odd[0] == pytest.approx(np.mean(["odd" in tags for tags in TRAIN.tags]))


def test_a_side_column_still_decides_for_an_unknown_script():
    train = TRAIN.assign(hint=TRAIN.kind.where(TRAIN.index % 2 == 0, "unsure"))
    path = trained(["svm", "dense-svm"], {"targets": ["kind"], "features": ["hint"]}, train)
    kinds = sorted(set(TRAIN.kind))
    with pytest.warns(UserWarning, match="most letters are unknown"):
        predicted = gramtune.load(path).predict(pd.DataFrame({"text": FOREIGN[1], "hint": kinds}))
    assert predicted.predicted_kind.tolist() == kinds


def test_case_links_and_numbers_change_no_prediction_and_do_not_ship():
    train = TRAIN.assign(text=TRAIN.text + " Straße @mira DE89 3704 0044 0532 0130 00")
    path = trained(["svm"], {"targets": ["kind"]}, train)
    vocabulary = load_model(Path(path))[0].members[0].member.vocabulary
    assert not {"mira", "@mira", "3704", "370"} & {*vocabulary.characters, *vocabulary.words}

    model = gramtune.load(path)
    rewritten = f"\u200b{USUAL} Ｓtraße @other +49 30 1234567"
    texts = [train.text[0], rewritten, rewritten.upper(), rewritten.lower(), rewritten.title()]
    probabilities = model.predict_proba(texts)
    assert len(probabilities.drop_duplicates()) == 1
    pipeline = pickle.dumps(model.to_sklearn())
    assert b"gramtune" not in pipeline
    np.testing.assert_allclose(pickle.loads(pipeline).predict_proba(texts), probabilities, atol=1e-5)
