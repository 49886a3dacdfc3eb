"""What a service does with a model: loading it from anywhere, passing what it has, and sharing it."""

import hashlib
import io
import json
import multiprocessing
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pytest

import gramtune
from gramtune import runtime
from gramtune.runtime.errors import InputError
from gramtune.runtime.file.container import open_archive, read_packed_strings, write_archive
from gramtune.study import result_folder
from tests.runtime.agreement import assert_runtime_agrees
from tests.support import ROOT, rich_table, run_study, summary, table, write_study

RELEASE = ROOT / "tests/fixtures/0.2"
MODEL = RELEASE / "models/precision.blend.gramtune"
SIDE_COLUMNS = RELEASE / "models/side-columns.blend.gramtune"
PAIRED = RELEASE / "models/paired.blend.gramtune"
NEW_MODEL = Path("storage/demo/blend/model.gramtune")
ROWS = pd.read_json(RELEASE / "test.jsonl", lines=True, precise_float=True)
TEXTS = ROWS.text.tolist()
both_packages = pytest.mark.parametrize("load", [runtime.load, gramtune.load], ids=["runtime", "gramtune"])


def with_entry(name, change):
    """The bytes of `MODEL`, with one entry changed."""
    file = io.BytesIO()
    with zipfile.ZipFile(MODEL) as old, zipfile.ZipFile(file, "w") as new:
        for entry in old.namelist():
            new.writestr(entry, change(old.read(entry)) if entry == name else old.read(entry))
    return file.getvalue()


def with_header(**keys):
    return with_entry("model.json", lambda content: json.dumps(json.loads(content) | keys))


@both_packages
def test_a_model_loads_from_a_path_bytes_or_a_file(load):
    content = MODEL.read_bytes()
    expected = load(MODEL).predict_proba(TEXTS)
    with MODEL.open("rb") as file, MODEL.open() as text_file:
        for source in (str(MODEL), content, memoryview(content), io.BytesIO(content), file):
            model = load(source)
            np.testing.assert_array_equal(model.predict_proba(TEXTS), expected)
            assert model.info["digest"] == hashlib.sha256(content).hexdigest()
        assert not file.closed
        with pytest.raises(InputError, match='mode "rb"'):
            load(text_file)
    assert (model.info["version"], model.info["date"], model.info["scores"]) == ("0.2.0", None, {})
    with pytest.raises(InputError, match="not from NoneType"):
        load(None)
    with pytest.raises(InputError, match="no model file"):
        load("missing.gramtune")


def test_a_model_with_training_data_beside_it_asks_for_its_path():
    with pytest.raises(InputError, match="Load the model by its path"):
        gramtune.load((RELEASE / "models/kappa.ridge/model.gramtune").read_bytes())


@pytest.mark.usefixtures("light_runs")
def test_a_model_and_a_smaller_export_each_know_their_own_test_scores(command):
    test = table(60, seed=1)
    study = write_study("svm", {"targets": ["kind"]}, test=test, trials=1, blend=True)
    command("run", study, "--workers", 1)
    info = runtime.load(NEW_MODEL).info
    assert (info["name"], info["version"]) == ("demo", gramtune.__version__)
    assert info["date"] == result_folder.datetime.now(UTC).date().isoformat()
    assert info["scores"] == summary("blend")["scores"]["test"]

    command("export", study, "--max-ngrams", 3, "-o", "small.gramtune")
    small = runtime.load("small.gramtune")
    accuracy = small.info["scores"]["kind"]["accuracy"]["value"]
    assert accuracy == pytest.approx((test.kind == small.predict(test.text)).mean())
    assert accuracy != info["scores"]["kind"]["accuracy"]["value"]


@pytest.mark.slow
@pytest.mark.usefixtures("light_runs")
@pytest.mark.parametrize(
    ("variants", "data"),
    [
        (["ridge", "svm"], {"targets": ["grade"]}),
        (["svm", "ridge"], {"targets": ["grade"]}),
        (["ridge"], {"targets": ["x", "y"], "standardize": True, "combine": "sum"}),
        (["ridge"], {"targets": ["x"], "document": "writer", "features": ["x_again"]}),
    ],
)
def test_mixed_blends_and_documents_of_several_rows_are_served(variants, data):
    def with_writers(rows):
        return pd.concat([rows, rows.assign(text=rows.text.str[::-1])]).assign(
            writer=lambda rows: rows.index, x_again=lambda rows: rows.x.round()
        )

    run_study(variants, data, with_writers(rich_table(90)), with_writers(rich_table(30, 2)), blend=True)
    assert_runtime_agrees(NEW_MODEL, with_writers(rich_table(40, 1)))


def test_texts_may_come_in_any_container():
    model = runtime.load(MODEL)
    expected = model.predict_proba(TEXTS)
    frame = ROWS[["text"]]
    containers = [tuple(TEXTS), iter(TEXTS), np.array(TEXTS), ROWS.text, [text.encode() for text in TEXTS]]
    containers += [ROWS, frame.to_numpy(), {" TEXT": TEXTS}, frame.to_dict("records"), pyarrow.table(frame)]
    for container in containers:
        np.testing.assert_array_equal(model.predict_proba(container), expected)
    assert model.predict(TEXTS[0]) == model.predict({"text": TEXTS[0]}) == model.predict(TEXTS)[:1]
    assert model.predict(np.array(TEXTS[0])) == model.predict(TEXTS)[:1]
    assert model.predict([]) == model.predict(frame[:0]) == []
    assert model.predict_proba([]).shape == (0, expected.shape[1])


def test_odd_cells_are_read_as_gramtune_reads_them():
    cells = [None, np.nan, pd.NA, 3.0, 2.5, np.int64(7), True, "None", "", "a\r\nb", "e\u0301", "\0", "x" * 40_000]
    assert_runtime_agrees(MODEL, cells)


def test_side_columns_and_pairs_may_come_as_rows():
    for path in (SIDE_COLUMNS, PAIRED):
        model = runtime.load(path)
        rows = ROWS[gramtune.load(path)._info.columns.input_columns]
        expected = model.predict(rows)
        assert model.predict(list(rows.itertuples(index=False))) == expected
        assert model.predict(rows.to_dict("list")) == expected
        assert model.predict(pd.read_csv(io.StringIO(rows.to_csv()), dtype=str)) == pytest.approx(expected)
        assert model.predict(rows.iloc[0].to_dict()) == expected[:1]
        with pytest.raises(InputError, match="give it a table"):
            model.predict(TEXTS)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"body": ["a text"]}, "reads the column 'text', but the input has only 'body'"),
        ([{"text": "a"}, {"body": "b"}], "lack the key 'text'"),
        ([["a", "b"]], "one value for each of 'text'"),
        (["a", ["b"]], "type list"),
        ([object()], "type object"),
        ([b"\xff"], "not UTF-8"),
        ([{}], "has no columns"),
        (None, "not NoneType"),
        ({"a", "b"}, "not set"),
        (["a" * 1_000_001], "the limit is 1,000,000"),
    ],
    ids=range(10),
)
def test_other_input_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        runtime.load(MODEL).predict(given)


def test_a_number_that_would_overflow_is_refused_as_gramtune_refuses_it():
    features = gramtune.load(SIDE_COLUMNS)._info.columns.features
    rows = ROWS.assign(**dict.fromkeys(features, 1e300))
    for load in (runtime.load, gramtune.load):
        with pytest.raises(InputError, match="over the limit"):
            load(SIDE_COLUMNS).predict(rows)


def test_probabilities_need_classes_and_one_target():
    with pytest.raises(InputError, match="Set `target`"):
        runtime.load(RELEASE / "models/two-targets.blend.gramtune").predict_proba(TEXTS)
    with pytest.raises(InputError, match="predicts numbers"):
        runtime.load(RELEASE / "models/estimator.regressor.gramtune").predict_proba(TEXTS)


def test_an_answer_depends_on_neither_its_batch_nor_its_thread():
    model = runtime.load(MODEL)
    together = model.predict_proba(TEXTS * 30)[-len(TEXTS) :]
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(model.predict_proba, TEXTS * 4))
    np.testing.assert_array_equal(np.vstack(alone), np.tile(together, (4, 1)))


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_process_and_a_pickle_give_the_same_answers():
    model = runtime.load(MODEL)
    context = multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    child = context.Process(target=lambda: answers.put(model.predict(TEXTS)))
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert answers.get() == pickle.loads(pickle.dumps(model)).predict(TEXTS) == model.predict(TEXTS)


def test_a_damaged_file_is_refused_or_still_right():
    content = MODEL.read_bytes()
    expected = runtime.load(content).predict_proba(TEXTS[:3])
    random = np.random.default_rng(0)
    damaged_files = [content[:size] for size in (0, 10, len(content) // 2, len(content) - 30)]
    for place in random.integers(len(content), size=60):
        damaged_files.append(content[:place] + bytes([content[place] ^ 0xFF]) + content[place + 1 :])
    messages = []
    for damaged in damaged_files:
        try:
            np.testing.assert_array_equal(runtime.load(damaged).predict_proba(TEXTS[:3]), expected)
        except InputError as error:
            messages.append(str(error))
    assert len(messages) > 50
    assert all("cut off or damaged" in message for message in messages)


def test_parts_that_do_not_fit_are_refused_on_loading():
    rule = {"type": "thresholds", "target": "another", "thresholds": [0.5]}
    shorter = with_entry("members/0/words.json", lambda content: json.dumps(json.loads(content)[1:]))
    for content in (with_header(decisions=[rule]), with_header(members=["linear"]), with_header(members=[]), shorter):
        with pytest.raises(InputError, match="cut off or damaged"):
            runtime.load(content)


@both_packages
def test_a_newer_file_is_refused(load):
    with pytest.raises(InputError, match=r"format version 99.*Upgrade gramtune"):
        load(with_header(format_version=99))


class TouchesAFile:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


@both_packages
def test_loading_runs_no_pickle(load):
    pickled = io.BytesIO()
    np.save(pickled, np.array([TouchesAFile()]), allow_pickle=True)
    for content in (with_entry("members/0/idf.npy", lambda _: pickled.getvalue()), pickle.dumps(TouchesAFile())):
        with pytest.raises(InputError, match="not a gramtune model"):
            load(content)
    assert not Path("touched").exists()


def test_a_model_with_an_encoder_names_the_extra():
    with zipfile.ZipFile(MODEL) as archive:
        (member,) = json.loads(archive.read("model.json"))["members"]
    dense = {"encoders": [{"name": "an-encoder"}], "widths": [[3]], "categories": {}}
    with pytest.raises(InputError, match=r"Install gramtune\[embeddings\]"):
        runtime.load(with_header(members=[member | {"dense": dense}]))


@pytest.mark.parametrize("size", [0, 1, 30_000])
def test_packed_strings_are_read_whatever_signs_of_json_they_hold(size):
    pieces = np.array(['"', ", ", '", "', "\\", "a", "é", "😀", "\ud800", "\n"], object)
    strings = list(map("".join, np.random.default_rng(0).choice(pieces, (size, 3))))
    file = io.BytesIO()
    write_archive(file, {}, {"strings": strings}, compression=1)
    with open_archive(file) as (archive, _):
        packed = read_packed_strings(archive, "strings")
    assert list(packed) == strings
    assert len(packed) == size
    assert len(packed.blocks) > size // 10_000
