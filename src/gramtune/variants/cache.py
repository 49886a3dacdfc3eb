"""Caches of arrays that cannot outgrow their bounds."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from gramtune.arrays import Array
from gramtune.files import replacing

MEMORY_BYTES = 512 * 2**20
_DISK_BYTES = 2 * 2**30
_Key = TypeVar("_Key", bound=Hashable)


class MemoryCache(Generic[_Key]):
    """Forgets what was used longest ago."""

    def __init__(self, most_bytes: int = MEMORY_BYTES) -> None:
        self._room = most_bytes
        self._entries: OrderedDict[_Key, Sequence[Array]] = OrderedDict()

    def keys(self) -> list[_Key]:
        return list(self._entries)

    def get(self, key: _Key) -> Sequence[Array] | None:
        if key in self._entries:
            self._entries.move_to_end(key)
        return self._entries.get(key)

    def put(self, key: _Key, arrays: Sequence[Array]) -> None:
        self._room += _size(self._entries.pop(key, ())) - _size(arrays)
        self._entries[key] = arrays
        while self._room < 0:
            self._room += _size(self._entries.popitem(last=False)[1])


class SharedCache:
    """Arrays in memory, and in a folder too if there is one, where other processes and later runs find them."""

    def __init__(self, folder: Path | None) -> None:
        self._memory = MemoryCache[str]()
        self._disk = _DiskCache(folder) if folder else None

    def versions(self, name: str) -> Iterator[Array]:
        """This process's array, and then the folder's, which another may have taken further."""
        yield from self._memory.get(name) or ()
        if self._disk and (array := self._disk.get(name)) is not None:
            self._memory.put(name, [array])
            yield array

    def put(self, name: str, array: Array) -> None:
        self._memory.put(name, [array])
        if self._disk:
            self._disk.put(name, array)


class _DiskCache:
    """A folder that processes share. Anyone may delete any of it at any time."""

    def __init__(self, folder: Path, most_bytes: int = _DISK_BYTES) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        self._written = 0

    def get(self, name: str) -> Array | None:
        try:
            array: Array = np.load(self._folder / f"{name}.npy")
        except (OSError, ValueError, EOFError):
            return None
        return array

    def put(self, name: str, array: Array) -> None:
        with suppress(FileNotFoundError):
            with replacing(self._folder / f"{name}.npy") as draft, draft.open("wb") as file:
                np.save(file, array)
            self._written += array.nbytes
            if self._written > self._most_bytes / 20:
                self._written = 0
                self._prune()

    def _prune(self) -> None:
        total = 0
        for path in sorted(self._folder.glob("*.npy"), key=lambda path: -path.stat().st_mtime_ns):
            total += path.stat().st_size
            if total > self._most_bytes:
                path.unlink()


def _size(arrays: Sequence[Array]) -> int:
    return sum(array.nbytes for array in arrays)
