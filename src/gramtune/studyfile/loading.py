"""Finding a study file, and turning its mistakes into messages."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from gramtune.arrays import plain
from gramtune.runtime.errors import InputError, quoted, suggestion
from gramtune.studyfile.schema import Data, DataFile, StudyFile

_Model = TypeVar("_Model", bound=BaseModel)
_Keys = Mapping[str, Any]
_TYPE_NAMES = ("str", "int", "bool")  # pydantic lists the members of a union among the keys of an error's location.


def built_in_studies() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folder = package / "studies" if (package / "studies").is_dir() else package.parents[1] / "studies"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def locate(study: str | Path) -> tuple[Path, bool]:
    """The file that `study` stands for, and whether it is a built-in one."""
    path = Path(study).expanduser()
    built_in = built_in_studies()
    if path.is_file():
        return path, path.resolve() in {known.resolve() for known in built_in.values()}
    if str(study) in built_in:
        return built_in[str(study)], True
    if (path / "study.toml").is_file():
        return path / "study.toml", False
    raise InputError(
        f"There is no study file {study}. Give a .toml file (`gramtune init` writes one) "
        f"or a built-in name: {quoted(built_in)}."
    )


def read_study_file(path: Path, overrides: _Keys, data_overrides: _Keys) -> StudyFile:
    """Read `path`; an override that is not None takes the place of its key."""
    try:
        keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. A study file is TOML, saved as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put straight quotes around text, and write paths with forward "
            "slashes. To start from a table of texts, use `gramtune init`."
        ) from None
    return study_of({"name": path.stem} | keys, overrides, data_overrides, str(path))


def study_of(keys: _Keys, overrides: _Keys, data_overrides: _Keys, origin: str) -> StudyFile:
    keys = {**keys, **given(overrides)}
    if isinstance(keys.get("data"), dict):
        keys["data"] = keys["data"] | given(data_overrides)
    return validated(StudyFile, keys, origin)


def as_toml_values(value: Any) -> Any:
    """A study given in Python, with paths, tuples and NumPy values as the types that TOML has, and None left out."""
    if isinstance(value, Mapping):
        return {key: as_toml_values(entry) for key, entry in given(value).items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return list(map(as_toml_values, value))
    return str(value) if isinstance(value, Path) else plain(value)


def given(values: _Keys) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def validated(model: type[_Model], keys: _Keys, origin: str) -> _Model:
    try:
        return model.model_validate(dict(keys))
    except ValidationError as failure:
        errors = failure.errors()
    unknown_keys = [error for error in errors if error["type"] == "extra_forbidden"]
    error = (unknown_keys or errors)[0]  # A mistyped key is also reported as a missing one, but the typo is the cause.

    location = [part for part in error["loc"] if isinstance(part, str) and part not in _TYPE_NAMES and "[" not in part]
    key = ".".join(location) or "data"
    if error["type"] == "extra_forbidden":
        problem = f"unknown key `{key}`. {_where_it_belongs(model, location)}"
    elif error["type"] == "missing":
        problem = f"the key `{key}` is missing; add it."
    elif key == "adapt":
        problem = f'`adapt` is {error["input"]!r}, but it should be "iterative", true or false.'
    elif error["type"] == "string_pattern_mismatch":
        problem = f"`{key}` has an empty name; fill it in."
    elif error["type"] == "value_error":
        subject = f"`{key}` " if location or model is not StudyFile else ""
        problem = f"{subject}{error['msg'].removeprefix('Value error, ')}."
    else:
        problem = f"`{key}` is {error['input']!r}, but {error['msg'].replace('Input', 'it').lower()}."
    raise InputError(f"{origin}: {problem}")


def _where_it_belongs(model: type[BaseModel], location: list[str]) -> str:
    key = location[-1]
    tables_by_depth: dict[int, type[BaseModel]] = {1: StudyFile, 2: Data}
    here = tables_by_depth.get(len(location), DataFile) if model is StudyFile else model
    if here is Data and key in StudyFile.model_fields:
        return "Move it to the top of the file, above [data]."
    if here is StudyFile and key in Data.model_fields:
        return "Move it under [data]."
    return suggestion(key, here.model_fields)
