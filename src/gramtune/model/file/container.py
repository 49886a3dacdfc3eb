"""The zip file itself: a header, lists of strings, and arrays."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gramtune.arrays import Array
from gramtune.errors import InputError

Json = dict[str, Any]
Entries = Mapping[str, Array | Sequence[str]]
"""Arrays and lists of strings, by their names without a suffix."""

_HEADER = "model.json"
_ALWAYS_ALLOWED_BYTES = 64 * 2**20
_MOST_EXPANSION = 100


def write_archive(path: Path, header: Json, entries: Entries, compression: int) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=compression) as archive:
        # An entry that is opened by its name has no date, so the same model always gives the same bytes.
        with archive.open(_HEADER, "w") as file:
            file.write(json.dumps(header, indent=1, allow_nan=False).encode())
        for name, content in entries.items():
            is_array = isinstance(content, np.ndarray)
            with archive.open(f"{name}.npy" if is_array else f"{name}.json", "w", force_zip64=True) as file:
                if is_array:
                    np.save(file, content, allow_pickle=False)
                else:
                    file.write(json.dumps(content, ensure_ascii=False).encode())
    if _expands_too_far(archive, path):  # Very repetitive content must still be readable.
        write_archive(path, header, entries, compression=0)


@contextmanager
def open_archive(path: Path) -> Iterator[tuple[zipfile.ZipFile, Json]]:
    """Yield the archive and its header. Whatever a damaged file raises inside the block becomes one clear error."""
    if not path.is_file():
        raise InputError(f"There is no model file {path}. `gramtune run` writes <out>/<name>/<result>/model.gramtune.")
    try:
        with zipfile.ZipFile(path) as archive:
            if _expands_too_far(archive, path):
                raise ValueError("no model expands that far")
            yield archive, json.loads(archive.read(_HEADER))
    except (InputError, PermissionError):
        raise
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, LookupError, TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{path} is not a gramtune model, or it is cut off or damaged. Copy it again, or rebuild it with "
            "`gramtune ensemble` or `gramtune export`."
        ) from None


def read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """NumPy would reserve all the memory that an array's header asks for, so that is first held against the entry."""
    file = io.BytesIO(content := archive.read(f"{name}.npy"))
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if math.prod(shape) * dtype.itemsize > len(content):
        raise ValueError("the array is cut off")
    return np.asarray(np.load(io.BytesIO(content), allow_pickle=False))


def read_strings(archive: zipfile.ZipFile, name: str) -> list[str]:
    return list(json.loads(archive.read(f"{name}.json")))


def _expands_too_far(archive: zipfile.ZipFile, path: Path) -> bool:
    expanded = sum(entry.file_size for entry in archive.infolist())
    return expanded > max(_ALWAYS_ALLOWED_BYTES, _MOST_EXPANSION * path.stat().st_size)
