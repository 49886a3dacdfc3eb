"""numba's cache of compiled code, made safe against damage, full disks and changes to a kernel's helpers."""

import hashlib
import pickle
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

_IMPORT = re.compile(r"^from (gramtune[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


class KernelCache(FunctionCache):  # type: ignore[misc]
    """A cache that expires when the kernel's file changes, as numba's does, or any file of ours that it imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _sources_digest(Path(function.__code__.co_filename), function.__module__)
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Load a kernel without importing numba's compiler, which takes longer than a small prediction."""
        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Each entry has a checksum and its own key, because a failed write can leave a new index beside old code."""

    def save(self, key: Any, data: Any) -> None:
        content = self._dump((self._source_stamp, key, data))
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # A damaged pickle can raise any error.
            checksum, content = super().load(key)
            if checksum == zlib.crc32(content):
                stamp, stored_key, data = pickle.loads(content)
                return data if (stamp, stored_key) == (self._source_stamp, key) else None
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}


@cache
def _sources_digest(path: Path, module: str) -> str:
    """A digest of a module's source, and of the sources of all gramtune modules that it imports, directly or not."""
    root = path.parents[module.count(".")]
    sources: dict[Path, str] = {}
    waiting = [path]
    while waiting:
        path = waiting.pop()
        if path in sources or not path.is_file():
            continue
        sources[path] = path.read_text(encoding="utf-8")
        for package, names in _IMPORT.findall(sources[path]):
            # In `from a.b import c`, the module is either a/b.py or a/b/c.py.
            folder = root.joinpath(*package.split("."))
            waiting.append(folder.with_suffix(".py"))
            waiting += [folder / f"{name}.py" for name in re.findall(r"\w+", names)]
    return hashlib.sha256("".join(sources.values()).encode()).hexdigest()
