"""Reading format version 1, by restating its header in the present format. Its arrays are the same as today's."""

from collections import Counter

from gramtune.model.file.fields import Json
from gramtune.variants.registry import RESERVED_NAMES


def upgrade_header(old: Json) -> Json:
    """Version 1 had one variant, one set of texts and equal weights, and no calibration."""
    task, about = _task(old["task"]), old["about"]
    # The stop words were part of the task. A name that became built in later was always a user's own variant.
    settings = {"stop_words": old["task"]["stop_words"]} if "stop_words" in old["task"] else {}
    variant = {"name": old["variant"], "built_in": old["variant"] in RESERVED_NAMES, "settings": settings}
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
        | {"columns": columns | {"targets": task["targets"]}},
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
