"""Downloading an encoder, from a mock of a mirror of the hub that leaves no mark for a missing file."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from gramtune.encoders.encoder import Encoder
from gramtune.runtime.errors import InputError
from tests.tiny_encoder import build_tiny_encoder

COMMIT = "c0ffee" + "0" * 34


class Mirror:
    """Serves the folders in `models`, and notes each request for files."""

    def __init__(self):
        self.models = {}
        self.requests = []
        self.listed = set()

    def snapshot_download(self, repository, revision, cache_dir, allow_patterns):
        if repository not in self.models or revision not in (None, COMMIT):
            raise OSError("404 Client Error")
        self.requests.append(allow_patterns)
        self.listed.add(repository)
        home = Path(cache_dir) / f"models--{repository.replace('/', '--')}"
        snapshot = home / "snapshots" / COMMIT
        for path in allow_patterns:
            if (self.models[repository] / path).exists():
                (snapshot / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(self.models[repository] / path, snapshot / path)
        (home / "refs").mkdir(exist_ok=True)
        (home / "refs/main").write_text(COMMIT)
        return str(snapshot)

    def get_cached_repo_tree(self, repository, revision, cache_dir):
        from huggingface_hub.errors import CachedRepoTreeNotFoundError

        if repository not in self.listed:
            raise CachedRepoTreeNotFoundError
        folder = self.models[repository]
        return [SimpleNamespace(path=path.relative_to(folder).as_posix()) for path in folder.rglob("*.*")]

    @property
    def fetched(self):
        return {path for request in self.requests for path in request}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    pytest.importorskip("sentence_transformers", reason="the extra `embeddings` is missing")
    mirror = Mirror()
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("huggingface_hub.snapshot_download", mirror.snapshot_download)
    monkeypatch.setattr("huggingface_hub.get_cached_repo_tree", mirror.get_cached_repo_tree)
    monkeypatch.setattr("gramtune.encoders.model.SentenceTransformer", lambda *_, **__: pytest.fail("It was loaded."))
    return mirror


@pytest.mark.parametrize(("name", "plain"), [("someone/model", False), ("ownerless", True)])
def test_an_encoder_is_fetched_once_and_not_loaded(mirror, tmp_path, name, plain):
    folder = build_tiny_encoder(tmp_path / "model", plain=plain)
    (folder / "onnx").mkdir()
    unneeded = {"pytorch_model.bin", "train.py", "onnx/tokenizer.json"}
    for path in unneeded:
        (folder / path).touch()
    mirror.models[name] = folder
    identity = Encoder(name).identity
    assert identity[1:] == (COMMIT, *Encoder(str(folder)).identity[2:])
    assert not mirror.fetched & unneeded

    mirror.requests.clear()
    assert Encoder(name).identity == identity
    assert not mirror.requests
    for absent in ("someone/else", f"{name}@{'1' * 40}"):
        with pytest.raises(InputError, match="Check the spelling"):
            Encoder(absent).embed(["text"])


def test_the_width_of_a_distilbert_is_read_from_its_settings(mirror, tmp_path):
    folder = build_tiny_encoder(tmp_path / "model", plain=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "distilbert", "dim": 24, "n_layers": 2}))
    assert Encoder(str(folder)).identity.dimension == 24


def test_a_partial_download_does_not_pass_for_a_plain_encoder(mirror, tmp_path):
    folder = build_tiny_encoder(tmp_path / "model")
    mirror.models["someone/model"] = folder
    mirror.snapshot_download(
        "someone/model", None, tmp_path / "home", ["config.json", "model.safetensors", "tokenizer.json"]
    )
    assert Encoder("someone/model").identity.digest == Encoder(str(folder)).identity.digest


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("sentence_bert_config.json", {"model_kwargs": {"attn_implementation": "flash_attention_2"}}),
        ("adapter_config.json", {"base_model_name_or_path": "someone/else"}),
    ],
)
def test_own_code_is_refused_before_the_weights_are_fetched(mirror, tmp_path, file, settings):
    folder = build_tiny_encoder(tmp_path / "model")
    (folder / file).write_text(json.dumps(settings))
    mirror.models["someone/model"] = folder
    with pytest.raises(InputError, match="needs code of its own"):
        Encoder("someone/model").embed(["text"])
    assert "model.safetensors" not in mirror.fetched
