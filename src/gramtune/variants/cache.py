"""Caches of arrays that cannot outgrow their bounds."""

import hashlib
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from gramtune.files import replacing
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import warn

MEMORY_BYTES = 512 * 2**20
_DISK_BYTES = 2 * 2**30


class SharedCache:
    """Arrays in memory, and in a folder too if there is one, where other processes and later runs find them.

    Anyone may delete any of the folder at any time, and no fault of it stops a run. Each file ends in a checksum,
    since NumPy would take damaged bytes for numbers.
    """

    def __init__(self, folder: Path | None, memory_bytes: int = MEMORY_BYTES) -> None:
        self._memory = LRUCache[str, Array](memory_bytes, getsizeof=lambda array: array.nbytes)
        self._folder = folder
        self._bytes_until_trimming = 0  # The first write trims too, or many short runs would fill the folder.

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._folder, self._memory.maxsize)

    def get(self, name: str) -> Array | None:
        return next(self.versions(name), None)

    def versions(self, name: str) -> Iterator[Array]:
        """The array in memory, and then the one on disk, which another process may since have extended."""
        if name in self._memory:
            yield self._memory[name]
        try:
            content = (self._folder / f"{name}.npy").read_bytes() if self._folder else b""
        except OSError:
            return
        if content[-4:] == _checksum(name, content[:-4]):
            array = np.load(io.BytesIO(content))
            self._remember(name, array)
            yield array

    def put(self, name: str, array: Array) -> None:
        self._remember(name, array)
        if not self._folder:
            return
        buffer = io.BytesIO()
        np.save(buffer, array)
        try:
            with replacing(self._folder / f"{name}.npy") as draft:
                draft.write_bytes(buffer.getvalue() + _checksum(name, buffer.getvalue()))
            self._bytes_until_trimming -= array.nbytes
            if self._bytes_until_trimming < 0:
                self._bytes_until_trimming = _DISK_BYTES // 20
                _keep_the_newest(self._folder)
        except FileNotFoundError:  # Another worker has finished the search, and removed the folder.
            pass
        except OSError as error:
            warn(f"{self._folder.parent} cannot be written ({error.strerror}), so the search runs without its cache.")

    def _remember(self, name: str, array: Array) -> None:
        if array.nbytes <= self._memory.maxsize:
            self._memory[name] = array


def name_for(*parts: object) -> str:
    """A name that is equal only for equal parts. Each is an array of numbers, or has a `repr` that shows all of it."""
    digest = hashlib.blake2b(digest_size=16)
    for part in parts:
        if isinstance(part, np.ndarray):
            content = repr((part.dtype, part.shape)).encode() + part.tobytes()
        else:
            content = (part if isinstance(part, str) else repr(part)).encode(errors="surrogatepass")
        digest.update(len(content).to_bytes(8))
        digest.update(content)
    return digest.hexdigest()


def _keep_the_newest(folder: Path) -> None:
    total = 0
    for path in sorted(folder.glob("*.npy"), key=lambda path: -path.stat().st_mtime_ns):
        total += path.stat().st_size
        if total > _DISK_BYTES:
            path.unlink()


def _checksum(name: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(name.encode())).to_bytes(4)
