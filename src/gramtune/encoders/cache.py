"""One encoder's vectors on disk, where other processes and later runs find them.

The file holds a hash of each text, never the text. Anyone may delete it at any time, and no fault of the cache
stops a run: what cannot be read is embedded again, and what cannot be written is only warned of.
"""

import hashlib
import sqlite3
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from gramtune import console
from gramtune.arrays import Array

_MEMORY_BYTES = 256 * 2**20
_BYTES_BESIDE_VECTOR = 200
_KEYS_PER_QUERY = 500
_SECONDS_FOR_DATABASE = 10
_SECONDS_FOR_TURN = 20
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_STORED_TYPE = np.dtype("<f4")


class EmbeddingCache:
    """An SQLite file of vectors by text. Without a `path`, or if it cannot be written, the latest stay in memory.

    No connection outlives a call, since none may cross a fork.
    """

    def __init__(self, path: Path | None, memory_bytes: int = _MEMORY_BYTES) -> None:
        self._path, self._memory_bytes = path, memory_bytes
        self._memory: OrderedDict[bytes, bytes] = OrderedDict()
        self._writable = self._takes_turns = True

    def read(self, texts: Sequence[str]) -> Iterator[tuple[str, Array]]:
        """Those of the distinct `texts` that have an intact vector, each with that vector."""
        for first in range(0, len(texts), _KEYS_PER_QUERY):
            by_key = {_key(text): text for text in texts[first : first + _KEYS_PER_QUERY]}
            for key in [key for key in by_key if key in self._memory]:
                yield by_key.pop(key), np.frombuffer(self._memory[key], _STORED_TYPE)
            for key, checksum, vector in self._select(list(by_key)):
                # SQLite notices damage to its own structure, but not to the values.
                if key in by_key and isinstance(vector, bytes) and checksum == zlib.crc32(key + vector):
                    yield by_key.pop(key), np.frombuffer(vector, _STORED_TYPE)

    def complete(self, texts: Sequence[str], compute: Callable[[list[str]], Array]) -> Array:
        """(texts, d) the vectors of distinct `texts`. Those that no process has stored are computed and stored.

        Processes take turns, since each uses all cores, and the one that waits often needs the same texts.
        """
        vectors = dict(self.read(texts))
        if len(vectors) < len(texts):
            with self._turn() as in_time:
                vectors.update(self.read([text for text in texts if text not in vectors]))
                if missing := [text for text in texts if text not in vectors]:
                    # After a timeout, the lock holder is frozen or has other texts, so never wait for it again.
                    self._takes_turns &= in_time
                    computed = compute(missing).astype(_STORED_TYPE)
                    self._write({_key(text): row.tobytes() for text, row in zip(missing, computed, strict=True)})
                    vectors.update(zip(missing, computed, strict=True))
        return np.array([vectors[text] for text in texts], np.float32)

    def _write(self, vectors: dict[bytes, bytes]) -> None:
        if self._path and self._writable:
            try:
                _insert_or_start_afresh(self._path, vectors)
                return
            except (OSError, sqlite3.Error) as error:
                self._writable = _code(error) == sqlite3.SQLITE_BUSY
                console.warn(
                    f"Embeddings cannot be kept in {self._path} ({error}), so later runs will compute them again. "
                    "Check the folder's permissions and free space."
                )
        self._memory.update(vectors)
        most = self._memory_bytes // (len(next(iter(vectors.values()))) + _BYTES_BESIDE_VECTOR)
        while len(self._memory) > most:
            self._memory.popitem(last=False)

    @contextmanager
    def _turn(self) -> Iterator[bool]:
        """Yield whether the wait ended in time. The lock only saves work, so the block runs in any case."""
        with ExitStack() as stack:
            in_time = True
            if self._path and self._writable and self._takes_turns:
                with suppress(OSError, NotImplementedError):  # some file systems have no locks
                    self._path.parent.mkdir(parents=True, exist_ok=True)
                    try:
                        stack.enter_context(FileLock(self._path.with_suffix(".lock"), timeout=_SECONDS_FOR_TURN))
                    except TimeoutError:
                        in_time = False
            yield in_time

    def _select(self, keys: list[bytes]) -> list[tuple[bytes, int, bytes]]:
        query = f"SELECT key, checksum, vector FROM vectors WHERE key IN ({', '.join('?' * len(keys))})"
        with suppress(OSError, sqlite3.Error):
            if keys and self._path and self._path.exists():
                with closing(sqlite3.connect(self._path, timeout=_SECONDS_FOR_DATABASE)) as database:
                    return database.execute(query, keys).fetchall()
        return []


def _insert_or_start_afresh(path: Path, vectors: dict[bytes, bytes]) -> None:
    try:
        _insert(path, vectors)
    except sqlite3.Error as error:
        if _code(error) not in _DAMAGE_CODES:
            raise
        console.warn(f"The cache of embeddings {path} was damaged, and is started afresh.")
        path.unlink(missing_ok=True)
        _insert(path, vectors)


def _insert(path: Path, vectors: dict[bytes, bytes]) -> None:
    records = [(key, zlib.crc32(key + vector), vector) for key, vector in vectors.items()]
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path, timeout=_SECONDS_FOR_DATABASE)) as database, database:
        database.execute("PRAGMA page_size = 16384")  # vectors would leave a quarter of each default page empty
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, checksum INTEGER, vector BLOB)")
        database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", records)


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).digest()


def _code(error: Exception) -> int:
    """SQLite's primary result code, or 0 for another kind of error."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
