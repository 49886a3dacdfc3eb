"""The zip file itself: a header, lists of strings, and arrays."""

import hashlib
import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import Array, row_blocks
from ..errors import InputError
from ..strings import PackedStrings

_HEADER = "model.json"
_ALWAYS_ALLOWED_BYTES = 64 * 2**20
_MOST_EXPANSION = 100
_BYTES_PER_READ = 2**15
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, OSError, EOFError, LookupError, TypeError, ValueError, RuntimeError, AttributeError,
    SyntaxError, TokenError,
)  # fmt: skip


class StoredAs(NamedTuple):
    """An array that is converted to `dtype` as it is written, block by block, so that it is never copied whole."""

    array: Array
    dtype: DTypeLike


Json = dict[str, Any]
Entry = Array | StoredAs | Sequence[str]
Entries = Mapping[str, Entry]
"""Arrays and lists of strings, by their names without a suffix."""
File = Path | io.BytesIO
"""An archive on disk or in memory."""
Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]
"""What a user may load a model from."""


def as_file(source: Source) -> File:
    """A file object is read from where it stands to its end. It need not be seekable, and it stays open."""
    if isinstance(source, str | os.PathLike):
        return Path(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, io.TextIOBase):
        raise InputError('The model file was opened as text. Open it with the mode "rb", or give its path.')
    if not hasattr(source, "read"):
        raise InputError(f"A model is loaded from a path, bytes or a binary file, not from {type(source).__name__}.")
    return io.BytesIO(source.read())


def write_archive(file: File, header: Json, entries: Entries, compression: int) -> None:
    if isinstance(file, io.BytesIO):
        file.seek(0)
        file.truncate()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=compression) as archive:
        # An entry that is opened by its name has no date, so the same model always gives the same bytes.
        with archive.open(_HEADER, "w") as stream:
            stream.write(json.dumps(header, indent=1, allow_nan=False).encode())
        for name, content in entries.items():
            suffix = ".npy" if isinstance(content, np.ndarray | StoredAs) else ".json"
            with archive.open(name + suffix, "w", force_zip64=True) as stream:
                _write_entry(stream, content)
    if _expands_too_far(archive, file):  # Very repetitive content must still be readable.
        write_archive(file, header, entries, compression=0)


def _write_entry(stream: IO[bytes], content: Entry) -> None:
    if isinstance(content, np.ndarray):
        np.save(stream, content, allow_pickle=False)
    elif isinstance(content, StoredAs):
        description = {"descr": np.dtype(content.dtype).str, "fortran_order": False, "shape": content.array.shape}
        np.lib.format.write_array_header_1_0(stream, description)
        for rows in row_blocks(content.array):
            stream.write(content.array[rows].astype(content.dtype).tobytes())
    else:
        stream.write(json.dumps(content, ensure_ascii=False).encode(errors="surrogatepass"))


@contextmanager
def open_archive(file: File) -> Iterator[tuple[zipfile.ZipFile, Json]]:
    """Yield the archive and its header. Whatever a damaged file raises inside the block becomes one clear error."""
    if isinstance(file, Path) and not file.is_file():
        raise InputError(f"There is no model file {file}. `gramtune run` writes <out>/<name>/<result>/model.gramtune.")
    try:
        with zipfile.ZipFile(file) as archive:
            if _expands_too_far(archive, file):
                raise ValueError("no model expands that far")
            yield archive, json.loads(archive.read(_HEADER))
    except (InputError, PermissionError):
        raise
    except _DAMAGE:
        raise InputError(
            f"{name_of(file)} is not a gramtune model, or it is cut off or damaged. Copy it again, or rebuild it with "
            "`gramtune ensemble STUDY` or `gramtune export STUDY`."
        ) from None


def name_of(file: File) -> str:
    """What a message calls the file."""
    return str(file) if isinstance(file, Path) else "The stored model"


def read_array(archive: zipfile.ZipFile, name: str, dtype: DTypeLike | None = None) -> Array:
    """Read an array block by block, so that only the result takes memory. With `dtype`, the array is converted."""
    entry = archive.getinfo(f"{name}.npy")
    with archive.open(entry) as stream:
        np.lib.format.read_magic(stream)
        shape, fortran_order, stored_dtype = np.lib.format.read_array_header_1_0(stream)
        # A damaged header could ask for any amount of memory.
        if math.prod(shape) * stored_dtype.itemsize > entry.file_size or stored_dtype.hasobject:
            raise ValueError("the array is cut off, or holds objects")
        values = np.empty(math.prod(shape), dtype or stored_dtype)
        step = _BYTES_PER_READ // max(stored_dtype.itemsize, 1) + 1
        for start in range(0, len(values), step):
            block = values[start : start + step]
            block[:] = np.frombuffer(stream.read(len(block) * stored_dtype.itemsize), stored_dtype, len(block))
        stream.read()  # The checksum is tested at the end of the entry.
    return values.reshape(shape, order="F" if fortran_order else "C")


def read_strings(archive: zipfile.ZipFile, name: str) -> list[str]:
    return list(json.loads(archive.read(f"{name}.json")))


def read_packed_strings(archive: zipfile.ZipFile, name: str) -> PackedStrings:
    """Like `read_strings`, but only a few thousand strings are Python objects at any time."""
    with archive.open(f"{name}.json") as stream:
        return PackedStrings(_lists_in(stream))


def _lists_in(stream: IO[bytes]) -> Iterator[list[str]]:
    """Parse a JSON list of strings in parts."""
    unparsed = b""
    while block := stream.read(max(_BYTES_PER_READ, len(unparsed))):
        unparsed += block
        head, comma, tail = unparsed.rpartition(b'", "')
        if comma:
            with suppress(json.JSONDecodeError):  # If the cut is inside a string, a later one is tried.
                yield json.loads(head + b'"]')
                unparsed = b'["' + tail
    yield list(json.loads(unparsed))


def digest_of(archive: zipfile.ZipFile) -> str:
    """The SHA-256 of the whole file, as `sha256sum` prints it."""
    assert archive.fp
    archive.fp.seek(0)
    digest = hashlib.sha256()
    while block := archive.fp.read(_BYTES_PER_READ):
        digest.update(block)
    return digest.hexdigest()


def _expands_too_far(archive: zipfile.ZipFile, file: File) -> bool:
    """Whether the content is so much larger than the file that the file may have been made to exhaust the memory."""
    size = file.stat().st_size if isinstance(file, Path) else file.seek(0, io.SEEK_END)
    expanded = sum(entry.file_size for entry in archive.infolist())
    return expanded > max(_ALWAYS_ALLOWED_BYTES, _MOST_EXPANSION * size)
