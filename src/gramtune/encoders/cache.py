"""One encoder's vectors on disk, where other processes and later runs find them.

The file holds a hash of each text, never the text. Anyone may delete it at any time, and no fault of the cache
stops a run: what cannot be read is embedded again, and what cannot be written is only warned of.
"""

import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import numpy as np
from cachetools import FIFOCache
from filelock import FileLock

from gramtune.data.hashes import text_digest
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import warn

_MEMORY_BYTES = 256 * 2**20
_DISK_BYTES = 4 * 2**30
_BYTES_BESIDE_VECTOR = 200
_KEYS_PER_QUERY = 500
_SECONDS_FOR_TURN = 20
_STORED_TYPE = np.dtype("<f4")


class EmbeddingCache:
    """An SQLite file of the latest vectors. Without a `path`, or if it cannot be written, they stay in memory."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._lock = path.with_suffix(".lock") if path else None
        self._memory = FIFOCache[bytes, bytes](_MEMORY_BYTES, lambda vector: len(vector) + _BYTES_BESIDE_VECTOR)

    def read(self, texts: Sequence[str]) -> Iterator[tuple[str, Array]]:
        """Those of the distinct `texts` that have an intact vector, each with that vector."""
        for first in range(0, len(texts), _KEYS_PER_QUERY):
            by_key = {_key(text): text for text in texts[first : first + _KEYS_PER_QUERY]}
            stored = self._select(list(by_key))
            for key, text in by_key.items():
                vector = stored.get(key) or self._memory.get(key)
                if vector:
                    yield text, np.frombuffer(vector, _STORED_TYPE)

    def complete(self, texts: Sequence[str], compute: Callable[[list[str]], Array]) -> Array:
        """(texts, d) the vectors of distinct `texts`. Those that no process has stored are computed and stored.

        Processes take turns, since each uses all cores, and a process that waits often needs the same texts.
        """
        with ExitStack() as stack:
            try:
                if self._lock:
                    stack.enter_context(FileLock(self._lock, timeout=_SECONDS_FOR_TURN))
            except OSError:  # The lock only saves work, and its holder may be frozen, so it is not waited for again.
                self._lock = None
            vectors = dict(self.read(texts))
            missing = [text for text in texts if text not in vectors]
            if missing:
                vectors.update(zip(missing, compute(missing).astype(_STORED_TYPE), strict=True))
                self._write({_key(text): vectors[text].tobytes() for text in missing})
        return np.array([vectors[text] for text in texts], np.float32)

    def _select(self, keys: list[bytes]) -> dict[bytes, bytes]:
        """The intact vectors by key. SQLite does not notice damage to a value, so each vector has a checksum."""
        query = f"SELECT key, checksum, CAST(vector AS BLOB) FROM vectors WHERE key IN ({', '.join('?' * len(keys))})"
        with suppress(OSError, sqlite3.Error, TypeError):  # A damaged row may hold any types.
            if self._path and self._path.exists():
                with _opened(self._path) as database:
                    rows = database.execute(query, keys)
                    return {key: vector for key, checksum, vector in rows if checksum == zlib.crc32(key + vector)}
        return {}

    def _write(self, vectors: dict[bytes, bytes]) -> None:
        records = ((key, zlib.crc32(key + vector), vector) for key, vector in vectors.items())
        try:
            if self._path:
                with _opened(self._path) as database:
                    database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", records)
                    vector_bytes = len(next(iter(vectors.values())))
                    most = _DISK_BYTES // (vector_bytes + _BYTES_BESIDE_VECTOR)
                    database.execute("DELETE FROM vectors WHERE rowid <= (SELECT MAX(rowid) FROM vectors) - ?", (most,))
                _make_room(self._path)
                return
        except (OSError, sqlite3.Error) as error:
            warn(f"Embeddings cannot be kept in {self._path} ({error}), so later runs will compute them again.")
        self._memory.update(vectors)


def _make_room(path: Path) -> None:
    """Remove other encoders' files, the oldest first, until the folder is within its bound."""
    with suppress(FileNotFoundError):  # Another process is doing the same.
        total = path.stat().st_size
        for other in sorted(set(path.parent.glob("*.sqlite")) - {path}, key=lambda other: -other.stat().st_mtime_ns):
            total += other.stat().st_size
            if total > _DISK_BYTES:
                other.unlink()


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection for one transaction, since no connection may cross a fork."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=10)) as database, database:
            database.execute("PRAGMA page_size = 16384")  # vectors would leave a quarter of each default page empty
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, checksum INTEGER, vector BLOB)")
            yield database
    except sqlite3.DatabaseError as error:
        if type(error) is sqlite3.DatabaseError:  # The file is damaged. Every other fault has a subclass.
            path.unlink(missing_ok=True)
        raise


def _key(text: str) -> bytes:
    return text_digest(text, size=16)
