"""Reading the files of earlier releases, by restating their headers in the present form. The arrays are the same.

Every case for an old file belongs here, so that the readers know only the present form.
"""

from collections import Counter

from ..errors import PACKAGE, InputError
from .container import Json

SIGNATURE = "gramtune-model"
FORMAT_VERSION = 4
_EXPORT_SIGNATURE = "gramtune-export"
_NEWEST_VERSIONS = {SIGNATURE: FORMAT_VERSION, _EXPORT_SIGNATURE: 1}
_BUILT_IN_AT_VERSION_1 = (
    "ridge", "ridge-factored", "ridge-per-text", "svm", "svm-independent", "svm-hierarchical", "word-logistic",
    "word-forest", "word-svm",
)  # fmt: skip
_SCALING_ARRAYS_AT_VERSION_2 = ["vector_mean", "column_means", "column_scales"]


def upgraded(header: Json, file_name: str) -> Json:
    """The header with all keys of the present format. A linear member also gets the names of its `scaling_arrays`."""
    version = header["format_version"]
    newest = _NEWEST_VERSIONS[header["format"]]
    if version > newest:
        raise InputError(
            f"{file_name} has format version {version}, and this one reads up to {newest}. Upgrade {PACKAGE}."
        )
    if header["format"] == _EXPORT_SIGNATURE:
        header = _from_export(header)
    elif version == 1:
        header = _from_version_2(_from_version_1(header))
    elif version <= 2:
        header = _from_version_2(header)
    if version <= 3:
        header = _from_version_3(header)
    return _with_later_keys(header)


def _with_later_keys(old: Json) -> Json:
    """Add the keys that came without a new version, each with the value that a file without it means."""
    columns = {"decode_labels": False, "whitespace": "collapse"} | old["about"]["columns"]
    header: Json = {"promises": [], "familiarity": None} | old
    header["about"] = {"sketch": "", "date": None, "scores": {}} | old["about"] | {"columns": columns}
    header["members"] = [{"subwords": None} | _member(member) for member in old["members"]]
    header["variants"] = [_variant(variant) for variant in old["variants"]]
    return header


def _member(old: Json) -> Json:
    if not old.get("dense"):
        return old
    scaling_arrays = _SCALING_ARRAYS_AT_VERSION_2
    if "encoders" in old["dense"]:
        scaling_arrays = [*scaling_arrays, "vector_scales"]
    return old | {"dense": _dense_inputs(old["dense"]), "scaling_arrays": scaling_arrays}


def _variant(old: Json) -> Json:
    """The settings of a dense variant are its dense inputs."""
    if "categories" not in old["settings"]:
        return old
    return old | {"settings": _dense_inputs(old["settings"])}


def _dense_inputs(old: Json) -> Json:
    if "dimension" in old:  # Up to version 2, a model had at most one encoder, and read only its last layer.
        width = old["dimension"]
        old = {
            "encoders": [old["encoder"] | {"dimension": width}] if old["encoder"] else [],
            "widths": [[width]] if width else [],
            "categories": old["categories"],
        }
    encoders = [{"probe": [], "prompt": None, "inner": False} | encoder for encoder in old["encoders"]]
    return {"ranges": {}, "apart": False, "overlap": None} | old | {"encoders": encoders}


def _from_export(old: Json) -> Json:
    """An export was a format of its own, with one linear member whose weights included the calibration."""
    member = {
        "targets": old["targets"],
        "features": old["features"],
        "dense": old["dense"],
        "task": 0,
        "weights": dict.fromkeys(old["targets"], 1.0),
        "folder": "",
    }
    return old | {
        "tasks": [old["task"]],
        "variants": [],
        "indexes": [],
        "members": [member],
        "combiner": "sum",
        "calibrations": dict.fromkeys(old["targets"], False),
        "training_data": None,
    }


def _from_version_3(old: Json) -> Json:
    """Up to version 3, a model did not normalise its texts."""
    columns = old["about"]["columns"] | {"normalize": "none"}
    return old | {"about": old["about"] | {"columns": columns}}


def _from_version_2(old: Json) -> Json:
    """A file of version 2 held its training data itself."""
    members = [member | {"folder": f"members/{number}/"} for number, member in enumerate(old["members"])]
    return old | {"members": members, "calibrations": dict.fromkeys(old["calibrations"], True), "training_data": None}


def _from_version_1(old: Json) -> Json:
    """Version 1 had one variant, one set of texts and equal weights, and no calibration."""
    task = _task_of_version_1(old["task"])
    settings = {}
    if "stop_words" in old["task"]:  # The stop words were part of the task.
        settings["stop_words"] = old["task"]["stop_words"]
    variant = {"name": old["variant"], "built_in": old["variant"] in _BUILT_IN_AT_VERSION_1, "settings": settings}

    members_by_targets = Counter(tuple(member["targets"]) for member in old["members"])
    members = []
    for member in old["members"]:
        weights = dict.fromkeys(member["targets"], 1 / members_by_targets[tuple(member["targets"])])
        kept = _only(member, "targets", "suffix", "params", "converged", "arrays")
        members.append(kept | {"variant": 0, "task": 0, "index": 0, "weights": weights})

    columns = _only(old["about"]["columns"], "text", "id", "document", "group", "selected")
    about = _only(old["about"], "name", "metric", "synthetic", "layout", "gramtune")
    about["columns"] = columns | {"targets": task["targets"], "whitespace": "keep"}
    return {
        "tasks": [task],
        "variants": [variant],
        "indexes": [{"texts": "texts.json", "orders": old["orders"]}],
        "members": members,
        "combiner": "sum" if task["type"] == "regression" else "vote",
        "calibrations": [],
        "decisions": [],
        "about": about,
    }


def _task_of_version_1(old: Json) -> Json:
    """Version 1 did not name the type of its task, so the keys tell the type."""
    if "summed" in old:
        fields = _only(old, "targets", "summed", "standardized", "means", "deviations")
        return {"type": "regression", "scales": {}} | fields
    if "selected_share" in old:
        return {"type": "detection"} | _only(old, "targets", "classes", "positives", "selected_share")
    return {"type": "classification"} | _only(old, "targets", "classes", "positives")


def _only(record: Json, *keys: str) -> Json:
    return {key: record[key] for key in keys}
