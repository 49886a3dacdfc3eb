"""model.gramtune: a zip of JSON and `.npy` arrays, none of which can hold code. See docs/formats.md."""

import io
import json
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from gramtune.ensemble.model import Ensemble
from gramtune.errors import InputError
from gramtune.features.setting import Stream
from gramtune.files import replacing
from gramtune.variants.contract import Member, TextIndex
from gramtune.variants.registry import VARIANTS
from gramtune.variants.tasks.base import Head

FORMAT_VERSION = 1
_SIGNATURE = "gramtune-model"


def save_model(path: Path, ensemble: Ensemble, about: dict[str, Any]) -> None:
    """`about` is any JSON that should come back from `load_model`."""
    header = {
        "format": _SIGNATURE,
        "format_version": FORMAT_VERSION,
        "variant": ensemble.variant.name,
        "task": asdict(ensemble.task),
        "orders": {stream.name.lower(): order for stream, order in ensemble.index.orders.items()},
        "members": [
            member.head._asdict()
            | {"params": member.params, "converged": member.converged, "arrays": list(member.arrays)}
            for member in ensemble.members
        ],
        "about": about,
    }
    with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("model.json", json.dumps(header, indent=1))
        archive.writestr("texts.json", json.dumps(list(ensemble.index.texts), ensure_ascii=False))
        for number, member in enumerate(ensemble.members):
            for name, array in member.arrays.items():
                with archive.open(f"members/{number}/{name}.npy", "w", force_zip64=True) as file:
                    np.save(file, array, allow_pickle=False)


def load_model(path: Path) -> tuple[Ensemble, dict[str, Any]]:
    if not path.is_file():
        raise InputError(f"There is no model file {path}. `gramtune run` writes <out>/<name>/<variant>/model.gramtune.")
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, path)
    except (InputError, PermissionError):
        raise
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, KeyError, TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{path} is not a gramtune model, or it is cut off or damaged. Copy it again, or rebuild it with "
            "`gramtune ensemble`."
        ) from None


def _read(archive: zipfile.ZipFile, path: Path) -> tuple[Ensemble, dict[str, Any]]:
    header = json.loads(archive.read("model.json"))
    if header["format"] != _SIGNATURE:
        raise ValueError(header["format"])
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {header['format_version']}, and this gramtune reads up to "
            f"{FORMAT_VERSION}. Upgrade gramtune."
        )
    if (variant := VARIANTS.get(header["variant"])) is None:
        raise InputError(
            f"{path} is a model of the variant {header['variant']!r}, which is not built in. Load it from Python, "
            "after the `gramtune.register_variant` call that defines it."
        )
    members = [
        Member(
            Head(tuple(entry["targets"]), entry["suffix"]),
            entry["params"],
            {
                name: np.load(io.BytesIO(archive.read(f"members/{number}/{name}.npy")), allow_pickle=False)
                for name in entry["arrays"]
            },
            entry["converged"],
        )
        for number, entry in enumerate(header["members"])
    ]
    orders = {Stream[name.upper()]: order for name, order in header["orders"].items()}
    index = TextIndex(json.loads(archive.read("texts.json")), orders)
    for member in members:
        variant.check(member, index)
    return Ensemble(variant, variant.task_type(**header["task"]), index, members), header["about"]
