"""The cache must save work when it can, and never be a reason to fail."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from filelock import FileLock

from gramtune.encoders import cache as embedding_cache
from gramtune.encoders.cache import EmbeddingCache

TEXTS = ["", "a secret", "\ud800", "中\x00", *map(str, range(1200))]


def vectors_of(texts):
    return np.array([[len(text), sum(map(ord, text)), 0.1] for text in texts], np.float32)


def computed_by(cache, texts=TEXTS, seconds=0):
    """The texts that the cache lacked. The vectors must be right in any case."""
    computed = []

    def compute(missing):
        computed.extend(missing)
        time.sleep(seconds)
        return vectors_of(missing)

    np.testing.assert_array_equal(cache.complete(texts, compute), vectors_of(texts), strict=True)
    return computed


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cache" / "vectors.sqlite"


def test_a_later_run_computes_only_new_texts(path):
    assert computed_by(EmbeddingCache(path), TEXTS[:700]) == TEXTS[:700]
    assert computed_by(EmbeddingCache(path)) == TEXTS[700:]
    assert b"a secret" not in path.read_bytes()


def test_runs_at_the_same_time_compute_each_text_once(path):
    with ThreadPoolExecutor(3) as pool:
        computed = list(pool.map(lambda _: computed_by(EmbeddingCache(path), seconds=0.1), range(3)))
    assert sorted(map(len, computed)) == [0, 0, len(TEXTS)]


def test_a_frozen_run_is_waited_for_only_once(path, monkeypatch):
    cache = EmbeddingCache(path)
    path.parent.mkdir()
    with FileLock(path.with_suffix(".lock")), ThreadPoolExecutor(1) as pool:
        for seconds, texts in [(0.05, ["a"]), (30, ["b"])]:
            monkeypatch.setattr(embedding_cache, "_SECONDS_FOR_TURN", seconds)
            assert pool.submit(computed_by, cache, texts).result(timeout=10) == texts


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"no database" * 100,
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(vectors_of(["a secret"]).tobytes(), bytes(12)),
    ],
    ids=["overwritten", "cut short", "one value"],
)
def test_damage_is_repaired(path, damage):
    computed_by(EmbeddingCache(path))
    path.write_bytes(damage(path.read_bytes()))
    assert "a secret" in computed_by(EmbeddingCache(path))
    assert not computed_by(EmbeddingCache(path))


def test_an_unwritable_folder_gets_a_warning_and_memory_takes_over(path):
    path.parent.write_text("a file in the folder's place")
    cache = EmbeddingCache(path)
    with pytest.warns(UserWarning, match="cannot be kept") as warned:
        assert [computed_by(cache), computed_by(cache)] == [TEXTS, []]
    assert len(warned) == 1


def test_without_a_path_only_the_latest_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(embedding_cache, "_MEMORY_BYTES", 40 * (12 + embedding_cache._BYTES_BESIDE_VECTOR))
    cache = EmbeddingCache(None)
    computed_by(cache)
    assert [text for text, _ in cache.read(TEXTS)] == TEXTS[-40:]
    assert not computed_by(cache, TEXTS[-40:])
    assert not list(tmp_path.iterdir())


def test_the_folder_keeps_only_the_latest_vectors(path, monkeypatch):
    computed_by(EmbeddingCache(older := path.with_name("older.sqlite")))
    monkeypatch.setattr(embedding_cache, "_DISK_BYTES", 100 * (12 + embedding_cache._BYTES_BESIDE_VECTOR))
    computed_by(EmbeddingCache(path))
    assert [text for text, _ in EmbeddingCache(path).read(TEXTS)] == TEXTS[-100:]
    assert not older.exists()
