"""Reading the formats of earlier releases, by restating their headers in the present one. The arrays are the same."""

from collections import Counter
from pathlib import Path

from gramtune.errors import InputError
from gramtune.model.file.container import Json

SIGNATURE = "gramtune-model"
FORMAT_VERSION = 3
_NEWEST = {SIGNATURE: FORMAT_VERSION, "gramtune-export": 1}
_BUILT_IN_AT_VERSION_1 = (
    "ridge", "ridge-factored", "ridge-per-text", "svm", "svm-independent", "svm-hierarchical", "word-logistic",
    "word-forest", "word-svm",
)  # fmt: skip


def upgraded(header: Json, path: Path) -> Json:
    version = header["format_version"]
    newest = _NEWEST[header["format"]]
    if version > newest:
        raise InputError(f"{path} has format version {version}, and this one reads up to {newest}. Upgrade gramtune.")
    if header["format"] != SIGNATURE:
        return _from_export(header)
    if version == 1:
        header = _from_version_1(header)
    return _from_version_2(header) if version <= 2 else header


def _from_export(old: Json) -> Json:
    """An export was a format of its own, with one linear member."""
    member = {key: old[key] for key in ("targets", "features", "dense")}
    member |= {"task": 0, "weights": dict.fromkeys(old["targets"], 1.0), "folder": ""}
    members = {"tasks": [old["task"]], "variants": [], "indexes": [], "members": [member], "training_data": None}
    return old | members | {"combiner": "sum", "calibrations": dict.fromkeys(old["targets"], False)}


def _from_version_2(old: Json) -> Json:
    """Version 2 held its training data itself."""
    members = [member | {"folder": f"members/{number}/"} for number, member in enumerate(old["members"])]
    return old | {"members": members, "calibrations": dict.fromkeys(old["calibrations"], True), "training_data": None}


def _from_version_1(old: Json) -> Json:
    """Version 1 had one variant, one set of texts and equal weights, and no calibration."""
    task = _task(old["task"])
    about = old["about"]
    # The stop words were part of the task.
    settings = {"stop_words": old["task"]["stop_words"]} if "stop_words" in old["task"] else {}
    variant = {"name": old["variant"], "built_in": old["variant"] in _BUILT_IN_AT_VERSION_1, "settings": settings}
    team_sizes = Counter(tuple(member["targets"]) for member in old["members"])
    members = [
        {key: member[key] for key in ("targets", "suffix", "params", "converged", "arrays")}
        | {"variant": 0, "task": 0, "index": 0}
        | {"weights": dict.fromkeys(member["targets"], 1 / team_sizes[tuple(member["targets"])])}
        for member in old["members"]
    ]
    columns = {key: about["columns"][key] for key in ("text", "id", "document", "group", "selected")}
    return {
        "tasks": [task],
        "variants": [variant],
        "indexes": [{"texts": "texts.json", "orders": old["orders"]}],
        "members": members,
        "combiner": "sum" if task["type"] == "regression" else "vote",
        "calibrations": [],
        "decisions": [],
        "about": {key: about[key] for key in ("name", "metric", "synthetic", "layout", "gramtune")}
        | {"columns": columns | {"targets": task["targets"], "whitespace": "keep"}},
    }


def _task(old: Json) -> Json:
    """Version 1 did not name the type of its task, so its keys tell."""
    if "summed" in old:
        keys = ("targets", "summed", "standardized", "means", "deviations")
        return {"type": "regression", "scales": {}} | {key: old[key] for key in keys}
    classes = {key: old[key] for key in ("targets", "classes", "positives")}
    if "selected_share" in old:
        return {"type": "detection", "selected_share": old["selected_share"]} | classes
    return {"type": "classification"} | classes
