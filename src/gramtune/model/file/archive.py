"""Writing and reading an ensemble."""

import json
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from gramtune.arrays import Array
from gramtune.errors import InputError
from gramtune.model.combiners import COMBINERS
from gramtune.model.ensemble import Ensemble, OutputSteps, WeightedMember
from gramtune.model.file import fields
from gramtune.model.file.container import check_version, read_array, write_archive
from gramtune.model.file.fields import Json, ModelInfo
from gramtune.model.file.upgrades import upgrade_header
from gramtune.ngrams.config import Orders
from gramtune.tasks.base import TuningTarget
from gramtune.tasks.calibration import Calibration
from gramtune.variants.base import Variant
from gramtune.variants.inputs import TextIndex
from gramtune.variants.registry import BUILT_IN, REGISTERED

FORMAT_VERSION = 2
_SIGNATURE = "gramtune-model"
_Item = TypeVar("_Item")


def save_model(path: Path, ensemble: Ensemble, info: ModelInfo) -> None:
    tasks, variants, text_sets = [fields.task_to_json(ensemble.task)], list[Json](), list[Sequence[str]]()
    orders: dict[int, Orders] = {}
    members, arrays = [], dict[str, Array]()
    for number, (member, weights) in enumerate(ensemble.members):
        # Members that were trained on the same texts share one copy of them, and one count after loading.
        index = _place_in(text_sets, list(member.index.texts))
        for stream, order in member.orders.items():
            orders[index] = orders.get(index, {}) | {stream: max(order, orders.get(index, {}).get(stream, 0))}
        members.append(
            {
                "variant": _place_in(variants, _variant_to_json(member.variant)),
                "task": _place_in(tasks, fields.task_to_json(member.task)),
                "index": index,
                "targets": member.target.targets,
                "suffix": member.target.suffix,
                "params": member.params,
                "converged": member.converged,
                "weights": dict(weights),
                "arrays": list(member.arrays),
            }
        )
        arrays |= {f"members/{number}/{name}": array for name, array in member.arrays.items()}
    for number, (matrix, intercepts) in enumerate(ensemble.steps.calibrations.values()):
        arrays |= {f"calibrations/{number}/matrix": matrix, f"calibrations/{number}/intercepts": intercepts}

    indexes = [
        {"texts": f"texts/{at}.json", "orders": fields.orders_to_json(orders.get(at, {}))}
        for at in range(len(text_sets))
    ]
    header = {
        "format": _SIGNATURE,
        "format_version": FORMAT_VERSION,
        "tasks": tasks,
        "variants": variants,
        "indexes": indexes,
        "members": members,
        "combiner": ensemble.steps.combiner,
        "calibrations": list(ensemble.steps.calibrations),
        "decisions": [fields.rule_to_json(rule) for rule in ensemble.steps.decisions],
        "about": fields.info_to_json(info),
    }
    texts = {f"texts/{at}.json": text_set for at, text_set in enumerate(text_sets)}
    write_archive(path, header, texts, arrays, compression=1)


def read_model(archive: zipfile.ZipFile, header: Json, path: Path) -> tuple[Ensemble, ModelInfo]:
    if header["format"] != _SIGNATURE:
        raise ValueError(header["format"])
    check_version(header, FORMAT_VERSION, path)
    header = upgrade_header(header) if header["format_version"] == 1 else header
    array = partial(read_array, archive)

    tasks = [fields.task_from_json(entry) for entry in header["tasks"]]
    variants = [_variant_from_json(entry, path) for entry in header["variants"]]
    indexes = [
        TextIndex(json.loads(archive.read(entry["texts"])), fields.orders_from_json(entry["orders"]))
        for entry in header["indexes"]
    ]
    members = []
    for number, entry in enumerate(header["members"]):
        variant, target = variants[entry["variant"]], TuningTarget(tuple(entry["targets"]), entry["suffix"])
        arrays = {name: array(f"members/{number}/{name}") for name in entry["arrays"]}
        member = variant.member_type(
            variant, tasks[entry["task"]], indexes[entry["index"]], target, entry["params"], arrays, entry["converged"]
        )
        member.check()
        members.append(WeightedMember(member, entry["weights"]))

    calibrations = {
        name: Calibration(array(f"calibrations/{number}/matrix"), array(f"calibrations/{number}/intercepts"))
        for number, name in enumerate(header["calibrations"])
    }
    if header["combiner"] not in COMBINERS or not members:
        raise ValueError("the members cannot be combined")
    steps = OutputSteps(header["combiner"], calibrations, [fields.rule_from_json(rule) for rule in header["decisions"]])
    return Ensemble(tasks[0], members, steps), fields.info_from_json(header["about"])


def _variant_to_json(variant: Variant) -> Json:
    built_in = type(variant) is type(BUILT_IN.get(variant.name))
    return {"name": variant.name, "built_in": built_in, "settings": variant.settings()}


def _variant_from_json(stored: Json, path: Path) -> Variant:
    name = stored["name"]
    if stored["built_in"] and name not in BUILT_IN:
        raise InputError(f"{path} has a member of the variant {name!r}, which this gramtune lacks. Upgrade gramtune.")
    if not stored["built_in"] and name not in REGISTERED:
        raise InputError(
            f"{path} is a model of your own variant {name!r}, which is not built in. Load it from Python, after the "
            "`gramtune.register_variant` call that defines it."
        )
    return (BUILT_IN if stored["built_in"] else REGISTERED)[name].with_settings(stored["settings"])


def _place_in(items: list[_Item], item: _Item) -> int:
    """The item's place in the list, to which it is appended if it is new."""
    if item not in items:
        items.append(item)
    return items.index(item)
