"""Compressed files, and zip archives of one table."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from gramtune.runtime.errors import InputError, quoted, unreadable

_HARMLESS_SIZE = 100_000_000
_LARGEST_RATIO = 200


def _zstd(file: IO[bytes], mode: str) -> Any:
    import pyarrow

    if mode == "rb":
        return pyarrow.CompressedInputStream(file, "zstd")
    return pyarrow.CompressedOutputStream(file, "zstd")


COMPRESSED: dict[str, Callable[[IO[bytes], str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _zstd,
}


def content_name(path: Path) -> Path:
    """The name of the file that `path` holds, or else its own. Several files must have the same suffix."""
    if path.suffix.lower() == ".zip":
        names = [Path(member.filename) for member in data_files(path)]
        if len({name.suffix.lower() for name in names}) != 1:
            raise not_one_table(path)
        return names[0]
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if suffix == ".zip":
            with unreadable(str(path), "a zip archive"):
                member = zipfile.ZipFile(file).open(_only_member(path))  # noqa: SIM115 (`file` is what needs closing)
            yield member
        else:
            yield COMPRESSED[suffix](file, "rb") if suffix in COMPRESSED else file


def seekable(path: Path) -> Path | io.BytesIO:
    """The file, or its unpacked content in memory, for the formats that are not read from start to end."""
    if content_name(path) == path:
        return path
    with unpacked(path) as file:
        return io.BytesIO(file.read())


def check_expansion(path: Path, name: str) -> None:
    """Refuse a file that would unpack to far more than any real table does, judged by its start."""
    size = 0
    packed = 0
    if path.suffix.lower() in COMPRESSED:
        with path.open("rb") as file, unreadable(name, f"a {path.suffix} file"):
            stream = COMPRESSED[path.suffix.lower()](file, "rb")
            # Stop as soon as the file has unpacked too far, or is too large to be suspicious.
            while size <= _HARMLESS_SIZE and _LARGEST_RATIO * packed < _HARMLESS_SIZE:
                chunk = stream.read(1 << 20)
                if not chunk:
                    break
                size += len(chunk)
                packed = file.tell()
    elif path.suffix.lower() in (".zip", ".xlsx", ".xlsm") and zipfile.is_zipfile(path):
        with unreadable(name, "a zip archive"), zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            packed = path.stat().st_size
    if size > max(_HARMLESS_SIZE, _LARGEST_RATIO * packed):
        raise InputError(
            f"{name} expands to over {_HARMLESS_SIZE // 10**6} MB and over {_LARGEST_RATIO} times its size, which "
            "is suspicious for a table, so it is not read. If you trust it, unpack it yourself, or save it as plain "
            "CSV."
        )


def data_files(path: Path) -> list[zipfile.ZipInfo]:
    """The files of a zip archive, apart from hidden ones, a README and a licence."""

    def is_data(member: zipfile.ZipInfo) -> bool:
        name = PurePosixPath(member.filename).name.lower()
        return not member.is_dir() and not name.startswith((".", "readme", "license", "licence"))

    with unreadable(str(path), "a zip archive"), zipfile.ZipFile(path) as archive:
        return list(filter(is_data, archive.infolist()))


def not_one_table(path: Path) -> InputError:
    members = data_files(path)
    names = f" ({quoted((member.filename for member in members), most=5)})" if members else ""
    return InputError(
        f"{path} holds {len(members):,} files{names}, not one table. Unpack it, and name the table or folder inside."
    )


def _only_member(path: Path) -> zipfile.ZipInfo:
    members = data_files(path)
    if len(members) != 1:
        raise not_one_table(path)
    return members[0]
