"""The encoder must give sentence-transformers' vectors, each computed once, and explain every refusal."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from gramtune.encoders import encoder as encoder_module
from gramtune.encoders.encoder import Encoder, EncoderIdentity
from gramtune.errors import InputError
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
    texts, run_model = [], Encoder._run_model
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
    encoder, both = Encoder(str(tiny)), threading.Barrier(2, timeout=10)

    def wait_for_the_other(*_):
        both.wait()

    encoder._model._model.register_forward_hook(wait_for_the_other)
    before = set(threading.enumerate())
    encoder.embed(["a", "b"])
    assert set(threading.enumerate()) <= before


def test_an_interrupt_loses_only_the_last_chunk(tiny, embedded, tmp_path, monkeypatch):
    texts, run_model = [f"text {number}" for number in range(40)], Encoder._run_model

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


@pytest.mark.parametrize(("name", "fault"), [("./absent", "is no folder"), ("", "is no folder"), (".", "modules.json")])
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
    assert identity == ("tiny", COMMIT, Encoder(str(tiny)).identity.digest, DIMENSION)
    assert Encoder("tiny", expected=identity._replace(revision="1" * 40)).identity == identity

    build_tiny_encoder(repository / "snapshots" / ("2" * 40), seed=1)
    (repository / "refs" / "main").write_text("2" * 40)
    assert Encoder("tiny").identity.digest != identity.digest
    assert Encoder("tiny", expected=identity).identity == identity


@pytest.mark.parametrize("model", ["someone/model", "ownerless"])
def test_a_download_fetches_settings_and_one_kind_of_weights(copy, offline_hub, monkeypatch, model):
    from huggingface_hub.utils import filter_repo_objects

    for name in ("custom.py", "pytorch_model.bin"):
        (copy / name).touch()
    snapshot = offline_hub / COMMIT

    def download(repository, revision, **patterns):
        if repository != model:
            raise FileNotFoundError(repository)
        names = [path.relative_to(copy).as_posix() for path in copy.rglob("*.*")]
        for name in filter_repo_objects(names, **patterns):
            (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(copy / name, snapshot / name)
        return str(snapshot)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert Encoder(model).identity[1:] == (COMMIT, *Encoder(str(copy)).identity[2:])
    assert {path.suffix for path in snapshot.rglob("*.*")} == {".json", ".safetensors"}


def test_an_unknown_name_is_explained(offline_hub, monkeypatch):
    def download(*_, **__):
        raise OSError("404 Client Error")

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with pytest.raises(InputError, match=r"404.*Check the spelling"):
        Encoder("someone/model").embed(TEXTS)
