"""The zip file that holds a model or an export: a header, lists of strings, and arrays."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gramtune.arrays import Array
from gramtune.errors import InputError
from gramtune.files import replacing
from gramtune.model.file.fields import Json

_HEADER = "model.json"


def write_archive(
    path: Path, header: Json, lists: Mapping[str, Sequence[str]], arrays: Mapping[str, Array], compression: int
) -> None:
    with (
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=compression) as archive,
    ):
        archive.writestr(_HEADER, json.dumps(header, indent=1, allow_nan=False))
        for name, strings in lists.items():
            archive.writestr(name, json.dumps(strings, ensure_ascii=False))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)


@contextmanager
def open_archive(path: Path) -> Iterator[tuple[zipfile.ZipFile, Json]]:
    """Yield the archive and its header. Whatever a damaged file raises inside the block becomes one clear error."""
    if not path.is_file():
        raise InputError(f"There is no model file {path}. `gramtune run` writes <out>/<name>/<variant>/model.gramtune.")
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive, json.loads(archive.read(_HEADER))
    except (InputError, PermissionError):
        raise
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, LookupError, TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{path} is not a gramtune model, or it is cut off or damaged. Copy it again, or rebuild it with "
            "`gramtune ensemble` or `gramtune export`."
        ) from None


def check_version(header: Json, newest: int, path: Path) -> None:
    if header["format_version"] > newest:
        raise InputError(
            f"{path} has format version {header['format_version']}, and this gramtune reads up to {newest}. "
            "Upgrade gramtune."
        )


def read_array(archive: zipfile.ZipFile, name: str) -> Array:
    return np.asarray(np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False))
