"""Saving and loading a model, and the file beside it that holds whatever its members need of the training data."""

import hashlib
import io
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gramtune.files import Replacement
from gramtune.model.ensemble import Ensemble
from gramtune.model.file.contents import contents_of, read_ensemble
from gramtune.model.file.info import ModelInfo
from gramtune.runtime.description import warn_if_synthetic
from gramtune.runtime.errors import InputError
from gramtune.runtime.file.container import File, Json, name_of, open_archive, write_archive
from gramtune.runtime.file.records import is_compact
from gramtune.runtime.file.upgrades import upgraded

if TYPE_CHECKING:
    from gramtune.variants.base import Variant

MODEL_FILE = "model.gramtune"
TRAINING_DATA_FILE = "training-data.zip"
_TRAINING_DATA_HEADER = {"format": "gramtune-training-data"}


def save_model(path: Path, ensemble: Ensemble, info: ModelInfo) -> None:
    header, entries, training_data = contents_of(ensemble)
    header["about"] = info.to_json()
    with Replacement() as replacement:
        if training_data:
            training_data_path = _training_data_path(path)
            with replacement.file(training_data_path) as draft:
                write_archive(draft, _TRAINING_DATA_HEADER, training_data, compression=1)
            header["training_data"] = {"file": training_data_path.name, "sha256": _digest(draft)}
        with replacement.file(path) as draft:
            write_archive(draft, header, entries, compression=6)
        replacement.commit()


def model_to_bytes(ensemble: Ensemble, info: ModelInfo) -> bytes:
    """One model file that also holds any training data. It is not compressed, so it is quick to write and to read."""
    header, entries, training_data = contents_of(ensemble)
    header["about"] = info.to_json()
    file = io.BytesIO()
    write_archive(file, header, {**entries, **training_data}, compression=0)
    return file.getvalue()


def load_model(file: File, own_variants: Mapping[str, "Variant"] | None = None) -> tuple[Ensemble, ModelInfo]:
    """Load a model. The user's `own_variants` are preferred to the registered variants of the same names."""
    with ExitStack() as stack:
        archive, stored_header = stack.enter_context(open_archive(file))
        header = upgraded(stored_header, name_of(file))
        training_data = archive
        if header["training_data"]:
            training_data_path = _checked_training_data(file, header["training_data"])
            training_data, _ = stack.enter_context(open_archive(training_data_path))
        ensemble = read_ensemble(header, archive, training_data, name_of(file), own_variants or {})
        info = ModelInfo.from_json(header["about"])
    warn_if_synthetic(header)
    return ensemble, info


def is_compact_file(path: Path) -> bool:
    """Whether the file can be read, and holds one linear member and nothing else."""
    with suppress(InputError), open_archive(path) as (_, header):
        return is_compact(upgraded(header, str(path)))
    return False


def stored_requirement(path: Path) -> dict[str, float]:
    """The `require` that the model in the file was made under. It is empty if the file cannot be read."""
    with suppress(InputError), open_archive(path) as (_, header):
        return {promise["metric"]: promise["level"] for promise in upgraded(header, str(path))["promises"]}
    return {}


def _training_data_path(model: Path) -> Path:
    """The usual name, unless another model in the folder has taken it."""
    usual = model.with_name(TRAINING_DATA_FILE)
    with suppress(InputError), open_archive(model) as (_, header):
        if header["training_data"] == {"file": usual.name, "sha256": _digest(usual)}:
            return usual
    return model.with_name(f"{model.name}.{TRAINING_DATA_FILE}") if usual.exists() else usual


def _checked_training_data(model: File, expected: Json) -> Path:
    if not isinstance(model, Path):
        raise InputError(
            f"This model needs its training data, which lies beside its file in {expected['file']}. Load the model by "
            "its path, or use `gramtune export STUDY`, which makes a model that needs no training data."
        )
    path = model.resolve().with_name(expected["file"])
    if not path.is_file() or _digest(path) != expected["sha256"]:
        problem = "belongs to another model, or is damaged" if path.is_file() else "is missing"
        raise InputError(
            f"{model} needs its training data, and {path} {problem}. Copy that file along with the model, or use "
            "`gramtune export STUDY`, which makes a model that needs no training data."
        )
    return path


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
