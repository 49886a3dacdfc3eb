"""The encoder must give sentence-transformers' vectors, each computed once, and explain every refusal."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import gramtune
from gramtune.encoders import encoder as encoder_module
from gramtune.encoders.encoder import Encoder, EncoderIdentity
from gramtune.model.file.archive import load_model
from gramtune.runtime.errors import InputError
from tests.support import study_keys, table
from tests.tiny_encoder import DIMENSION, build_tiny_encoder

TEXTS = ["a short text", "", "Another, longer text!", "a short text", "中", "x"]
COMMIT = "c0ffee" + "0" * 34


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return build_tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def copy(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "copy")


@pytest.fixture
def embedded(monkeypatch):
    """The texts that reach any model."""
    texts = []
    run_model = Encoder._run_model
    monkeypatch.setattr(Encoder, "_run_model", lambda self, chunk: texts.extend(chunk) or run_model(self, chunk))
    return texts


def plain_vectors(folder, texts):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu", local_files_only=True).encode(texts)


def edit(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def test_vectors_match_sentence_transformers(tiny, embedded, tmp_path):
    encoder = Encoder(str(tiny))
    texts = TEXTS + [f"text {number}" for number in range(400)]
    np.testing.assert_allclose(encoder.embed(texts), plain_vectors(tiny, texts), atol=1e-5, strict=True)
    encoder.embed(texts)
    assert sorted(embedded) == sorted(set(texts))
    assert encoder.embed([]).shape == (0, DIMENSION)
    assert np.isfinite(encoder.embed(["lone \ud800"])).all()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("plain", "inner", "last"), [(False, [2, 3, 4, 5], 6), (True, [2, 3], 4)])
def test_inner_layers_come_from_the_same_pass_which_ends_early(tiny, tmp_path, monkeypatch, plain, inner, last):
    from transformers import AutoModel, AutoTokenizer

    folder = build_tiny_encoder(tmp_path / "deep", layers=6, plain=plain)
    model = AutoModel.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    expected = []
    for text in TEXTS:
        states = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states
        layers = np.array([state[0].detach().numpy() for state in states])
        expected.append([*layers[last].mean(0), *layers[inner].mean((0, 1)), *layers[inner].max(1).mean(0)])
    for has_bfloat16, within in ((False, 1e-5), (True, 0.05)):
        monkeypatch.setattr("gramtune.encoders.model._multiplies_bfloat16", lambda answer=has_bfloat16: answer)
        encoder = Encoder(str(folder), inner=True)
        np.testing.assert_allclose(encoder.embed(TEXTS), expected, atol=within)
        assert len(encoder._model._model[0].auto_model.encoder.layer) == last
        assert ("bfloat16" in str(encoder._model._model.dtype)) == has_bfloat16
    np.testing.assert_allclose(Encoder(str(folder), tmp_path).embed(TEXTS), plain_vectors(folder, TEXTS), atol=1e-5)


def test_a_long_text_gets_the_weighted_mean_of_its_pieces(tiny):
    pieces = ["aaaa bbbb cccc dddd eeee.", " ffff gggg hhhh iiii jjj"]
    expected = np.average(plain_vectors(tiny, pieces), axis=0, weights=[21, 19])
    np.testing.assert_allclose(Encoder(str(tiny)).embed(["".join(pieces)])[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    "settings", [{"prompts": {"query": "q: "}, "default_prompt_name": "query"}, {"truncate_dim": 5}]
)
def test_a_models_own_settings_apply(copy, settings):
    edit(copy / "config_sentence_transformers.json", **settings)
    np.testing.assert_allclose(Encoder(str(copy)).embed(TEXTS), plain_vectors(copy, TEXTS), atol=1e-5)


def test_all_cores_work_inside_a_limit_on_threads(tiny, monkeypatch):
    """The tests run inside `threadpool_limits(1)`. Each batch here waits until another is under way."""
    monkeypatch.setattr(encoder_module, "cores", lambda: 2)
    monkeypatch.setattr("gramtune.encoders.model._TOKENS_PER_CPU_BATCH", 1)
    encoder = Encoder(str(tiny))
    both = threading.Barrier(2, timeout=10)

    def wait_for_the_other(*_):
        both.wait()

    encoder._model._model.register_forward_hook(wait_for_the_other)
    before = set(threading.enumerate())
    encoder.embed(["a", "b"])
    assert set(threading.enumerate()) <= before


def test_one_text_takes_one_core_and_starts_no_thread(tiny):
    import torch

    encoder = Encoder(str(tiny))
    seen = []
    encoder._model._model.register_forward_hook(
        lambda *_: seen.append((threading.current_thread(), torch.get_num_threads()))
    )
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(2)
        encoder.embed(["one text"])
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert seen == [(threading.current_thread(), 1)]


def test_the_device_can_be_chosen(tiny, monkeypatch):
    monkeypatch.setattr("sentence_transformers.base.model.get_device_name", lambda: "mps")
    monkeypatch.setenv("GRAMTUNE_DEVICE", "cpu")
    assert Encoder(str(tiny)).embed(TEXTS).shape == (len(TEXTS), DIMENSION)
    monkeypatch.setenv("GRAMTUNE_DEVICE", "graphics")
    with pytest.raises(InputError, match="GRAMTUNE_DEVICE is 'graphics'"):
        Encoder(str(tiny)).embed(TEXTS)


def test_an_interrupt_loses_only_the_last_chunk(tiny, embedded, tmp_path, monkeypatch):
    texts = [f"text {number}" for number in range(40)]
    run_model = Encoder._run_model

    def interrupted(self, chunk):
        if len(embedded) >= 20:
            raise KeyboardInterrupt
        return run_model(self, chunk)

    with monkeypatch.context() as patch:
        patch.setattr(encoder_module, "cores", lambda: 1)
        patch.setattr(encoder_module, "_TOKENS_PER_CORE_AND_SAVE", 20)
        patch.setattr(Encoder, "_run_model", interrupted)
        with pytest.raises(KeyboardInterrupt):
            Encoder(str(tiny), tmp_path).embed(texts)
    resumed = Encoder(str(tiny), tmp_path)
    assert 0 < resumed.seconds_for(texts) < Encoder(str(tiny)).seconds_for(texts)
    resumed.embed(texts)
    assert sorted(embedded) == sorted(texts)
    assert resumed.seconds_for(texts) == 0


def test_a_pickled_encoder_needs_no_torch_for_cached_texts(tiny, tmp_path):
    encoder = Encoder(str(tiny), tmp_path)
    stored = pickle.dumps((encoder, TEXTS, encoder.embed(TEXTS)))
    script = (
        "import pickle, sys; encoder, texts, vectors = pickle.load(sys.stdin.buffer);"
        "assert (encoder.embed(texts) == vectors).all() and encoder.seconds_for(['new']) > 0;"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], input=stored, check=True)
    assert len(stored) < 2000


def test_a_moved_encoder_is_the_same_and_a_changed_one_is_not(tiny, copy, tmp_path, embedded):
    original = Encoder(str(tiny), tmp_path)
    vectors = original.embed(["text"])
    identity = EncoderIdentity(**json.loads(json.dumps(original.identity._asdict())))
    (copy / "README.md").write_text("Notes do not count.")
    np.testing.assert_array_equal(Encoder(str(copy), tmp_path, identity).embed(["text"]), vectors)
    assert embedded == ["text"]

    build_tiny_encoder(copy, seed=1)
    with pytest.raises(InputError, match="is not the one that the model was fitted with"):
        Encoder(str(copy), tmp_path, identity).embed(["text"])
    assert not np.allclose(Encoder(str(copy), tmp_path).embed(["text"]), vectors)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("modules.json", [{"name": "0", "path": "", "type": "custom.Module"}]),
        ("config.json", {"model_type": "bert", "auto_map": {"AutoModel": "custom.Module"}}),
        ("config.json", {"model_type": "bert", "attn_implementation": "someone/kernel"}),
        ("config.json", {"model_type": "bert", "attn_implementation": "flash_attention_2"}),
        ("config.json", {"model_type": "bert", "text_config": {"_attn_implementation": "flash_attention_3"}}),
        ("config.json", {"model_type": "bert", "quantization_config": {"quant_method": "mxfp4"}}),
    ],
)
def test_a_models_own_code_is_refused(tmp_path, name, content):
    (tmp_path / name).write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"needs code of its own.*`vectors`"):
        Encoder(str(tmp_path)).embed(TEXTS)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "modules.json", "1_Pooling/config.json"])
def test_a_damaged_file_is_explained(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:20])
    with pytest.raises(InputError, match="Copy or download"):
        Encoder(str(copy)).embed(TEXTS)


def test_missing_weights_are_found_before_any_text(copy):
    (copy / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"weights .* are missing"):
        Encoder(str(copy)).seconds_for([])


@pytest.mark.parametrize(
    ("name", "fault"), [("./absent", "is not a local folder"), ("", "is not a local folder"), (".", "modules.json")]
)
def test_a_wrong_folder_is_explained(name, fault, offline_hub):
    with pytest.raises(InputError, match=fault):
        Encoder(name).embed(TEXTS)


def test_a_missing_extra_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r"pip install '\.\[embeddings\]'"):
        Encoder("someone/model").embed(TEXTS)


@pytest.fixture
def offline_hub(tiny, tmp_path, monkeypatch):
    """The folder of the hub's downloads, which is empty, with no way to the hub."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", os.fspath(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return tmp_path / "hub"


def test_an_earlier_download_needs_no_network(tiny, offline_hub):
    with pytest.raises(InputError, match=r"cannot be fetched.*copy the model's folder"):
        Encoder("tiny").embed(TEXTS)

    repository = offline_hub / "models--sentence-transformers--tiny"
    shutil.copytree(tiny, repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    identity = Encoder("tiny").identity
    assert identity == ("tiny", COMMIT, Encoder(str(tiny)).identity.digest, DIMENSION, ())
    assert Encoder("tiny", expected=identity._replace(revision="1" * 40)).identity == identity

    build_tiny_encoder(repository / "snapshots" / ("2" * 40), seed=1)
    (repository / "refs" / "main").write_text("2" * 40)
    assert Encoder("tiny").identity.digest != identity.digest
    assert Encoder("tiny", expected=identity).identity == identity


def publish(folder, home, name, commit):
    """Put a model in a cache of the hub, as the newest commit of its main branch."""
    repository = home / f"models--{name.replace('/', '--')}"
    shutil.copytree(folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs" / "main").write_text(commit)
    return repository


def run_dense(name, trials=1, **data):
    study = study_keys("dense-svm", {"targets": "kind", "embeddings": name} | data, trials=trials, folds=2)
    return gramtune.run(study, train=table(20, words=2), test=table(6, seed=1, words=2), workers=1)["dense-svm"]


@pytest.mark.usefixtures("light_runs")
def test_a_study_keeps_its_revision_and_its_model_takes_any_true_copy(tiny, copy, offline_hub, tmp_path, monkeypatch):
    from sentence_transformers import SentenceTransformer

    repository = publish(tiny, offline_hub, "someone/model", COMMIT)
    run_dense("someone/model")
    whole = shutil.copytree(repository, tmp_path / "whole")
    publish(other := build_tiny_encoder(tmp_path / "other", seed=1), offline_hub, "someone/model", "2" * 40)
    assert run_dense("someone/model", trials=2)["finished"] == 2

    def scores():
        return (
            gramtune.load("storage/demo/dense-svm/model.gramtune").predict(TEXTS[:1], scores=True).filter(like="score")
        )

    expected = scores()
    SentenceTransformer(str(tiny), device="cpu").save(str(copy), create_model_card=False)
    edit(copy / "config.json", transformers_version="0.0")
    for folder in (copy, whole):
        monkeypatch.setenv("GRAMTUNE_ENCODER", str(folder))
        np.testing.assert_allclose(scores(), expected, atol=1e-4)
    monkeypatch.setenv("GRAMTUNE_ENCODER", str(other))
    with pytest.raises(InputError, match="is not the one that the model was fitted with"):
        scores()


@pytest.mark.usefixtures("light_runs")
@pytest.mark.parametrize(("given", "prompt"), [(None, "query: "), ("", ""), ("p: ", "p: ")])
def test_e5_gets_its_prompt_unless_another_is_given(tiny, tmp_path, given, prompt):
    run_dense(str(shutil.copytree(tiny, tmp_path / "e5-small-v2")), embeddings_prompt=given)
    model, _ = load_model(Path("storage/demo/dense-svm/model.gramtune"))
    vectors = model.members[0].member.dense_inputs.encoders[0].embed(TEXTS)
    np.testing.assert_allclose(vectors, plain_vectors(tiny, [prompt + text for text in TEXTS]), atol=1e-5)


@pytest.mark.usefixtures("light_runs")
def test_a_pair_is_embedded_once_for_all_variants_and_encoders(tiny, tmp_path, embedded, monkeypatch):
    encoders = [str(tiny), str(build_tiny_encoder(tmp_path / "deep", layers=3, plain=False))]
    frame = table(30, words=2).assign(other=table(30, seed=1, words=2).text)
    frame.loc[frame.found == "Yes", "other"] = frame.text
    data = {"text": ["text", "other"], "targets": "found", "embeddings": encoders}
    study = study_keys("dense-svm", data, variants=["dense-svm", "pair-svm"], blend=True, trials=1, folds=2)
    gramtune.run(study, train=frame, test=frame, workers=1)
    assert sorted(text for text in embedded if text != encoder_module._PROBE) == sorted(
        [*{*frame.text, *frame.other}] * 2
    )

    path = Path("storage/demo/blend/model.gramtune")
    inputs = load_model(path)[0].members[0].member.dense_inputs
    assert inputs.widths == [[DIMENSION], [DIMENSION] * 3]
    blocks = {layers: inputs.columns_of(layers)[: 4 * DIMENSION : DIMENSION].tolist() for layers in ("last", "inner")}
    assert blocks == {"last": [True, True, False, False], "inner": [True, False, True, True]}
    monkeypatch.setenv("GRAMTUNE_ENCODER", os.pathsep + str(shutil.move(encoders[1], tmp_path / "moved")))
    assert gramtune.load(path).predict(frame).predicted_found.tolist() == frame.found.tolist()
