"""Writing and reading a model, and the file beside it that holds whatever its members need of the training data."""

import hashlib
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from gramtune.arrays import Array
from gramtune.errors import InputError, warn
from gramtune.files import Replacement
from gramtune.model.ensemble import Ensemble, WeightedMember
from gramtune.model.file import members
from gramtune.model.file.container import Json, open_archive, read_array, write_archive
from gramtune.model.file.fields import ModelInfo, rule_from_json, rule_to_json
from gramtune.model.file.upgrades import FORMAT_VERSION, SIGNATURE, upgraded
from gramtune.model.linear import LinearMember
from gramtune.runtime.calibration import Calibration
from gramtune.runtime.decisions import Promise
from gramtune.runtime.steps import OutputSteps
from gramtune.tasks.registry import task_from_json, task_to_json
from gramtune.variants.base import ExactMember
from gramtune.variants.member import Member

MODEL_FILE = "model.gramtune"
TRAINING_DATA_FILE = "training-data.zip"
_Item = TypeVar("_Item")
_Entries = dict[str, Array | Sequence[str]]


def save_model(path: Path, ensemble: Ensemble, info: ModelInfo) -> None:
    header, entries, private_entries = _contents(ensemble)
    with Replacement() as replacement:
        if private_entries:
            companion = _training_data_path(path)
            with replacement.file(companion) as draft:
                write_archive(draft, {"format": "gramtune-training-data"}, private_entries, compression=1)
            header["training_data"] = {"file": companion.name, "sha256": _digest(draft)}
        with replacement.file(path) as draft:
            write_archive(draft, header | {"about": info.to_json()}, entries, compression=6)
        replacement.commit()


def load_model(path: Path) -> tuple[Ensemble, ModelInfo]:
    with ExitStack() as stack:
        archive, header = stack.enter_context(open_archive(path))
        header = upgraded(header, path)
        private = archive
        if header["training_data"]:
            private, _ = stack.enter_context(open_archive(_checked_training_data(path, header["training_data"])))
        ensemble = _ensemble(header, archive, private, path)
        info = ModelInfo.from_json(header["about"])
    if info.synthetic:
        warn("This model was fitted on SYNTHETIC data.")
    return ensemble, info


def is_compact_file(path: Path) -> bool:
    """Whether it holds one linear member and nothing else."""
    with suppress(InputError), open_archive(path) as (_, header):
        return ["features" in member for member in upgraded(header, path)["members"]] == [True]
    return False


def stored_requirement(path: Path) -> dict[str, float]:
    """The `require` that the model was made under."""
    with suppress(InputError), open_archive(path) as (_, header):
        return {promise["metric"]: promise["level"] for promise in header.get("promises", [])}
    return {}


def _contents(ensemble: Ensemble) -> tuple[Json, _Entries, _Entries]:
    """The header, the entries of the model file, and those of the training data."""
    tasks = [task_to_json(ensemble.task)]
    variants = list[Json]()
    text_sets = list[Sequence[str]]()
    entries: _Entries = {}
    private_entries: _Entries = {}
    indexes: dict[int, Json] = {}
    records = []
    for number, (member, weights) in enumerate(ensemble.members):
        if isinstance(member, LinearMember):
            record, contents = members.linear_to_json(member)
        else:
            assert isinstance(member, ExactMember)
            # Members that were trained on the same texts share one copy of them, and one count after loading.
            place = _place_in(text_sets, list(member.index.texts))
            (private_entries if member.holds_training_data else entries)[f"texts/{place}"] = text_sets[place]
            orders = indexes.setdefault(place, {"texts": f"texts/{place}.json", "orders": {}})["orders"]
            for stream, order in member.orders.items():
                orders[stream.name.lower()] = max(order, orders.get(stream.name.lower(), 0))
            record = {"variant": _place_in(variants, members.variant_to_json(member.variant)), "index": place}
            record |= {"suffix": member.target.suffix, "params": member.params, "converged": member.converged}
            record["arrays"] = list(member.arrays)
            contents = member.arrays
        folder = f"members/{number}/"
        record |= {"task": _place_in(tasks, task_to_json(member.task)), "targets": member.target.targets}
        records.append(record | {"weights": dict(weights), "folder": folder})
        for name, content in contents.items():
            (private_entries if member.holds_training_data else entries)[folder + name] = content
    for number, calibration in enumerate(ensemble.steps.calibrations.values()):
        if calibration:
            entries |= {f"calibrations/{number}/{name}": array for name, array in calibration._asdict().items()}
    header = {
        "format": SIGNATURE,
        "format_version": FORMAT_VERSION,
        "tasks": tasks,
        "variants": variants,
        "indexes": list(indexes.values()),
        "members": records,
        "combiner": ensemble.steps.combiner,
        "calibrations": {name: bool(calibration) for name, calibration in ensemble.steps.calibrations.items()},
        "decisions": list(map(rule_to_json, ensemble.steps.decisions)),
        "promises": [promise._asdict() for promise in ensemble.steps.promises],
        "training_data": None,
    }
    return header, entries, private_entries


def _ensemble(header: Json, archive: zipfile.ZipFile, private: zipfile.ZipFile, path: Path) -> Ensemble:
    tasks = list(map(task_from_json, header["tasks"]))
    variants = [members.variant_from_json(entry, path) for entry in header["variants"]]
    indexes = [members.index_from_json(entry, private) for entry in header["indexes"]]
    weighted = []
    for entry in header["members"]:
        member: Member
        if "features" in entry:
            member = members.linear_from_json(entry, tasks[entry["task"]], archive)
        else:
            variant = variants[entry["variant"]]
            source = private if variant.member_type.holds_training_data else archive
            member = members.exact_from_json(entry, variant, tasks[entry["task"]], indexes[entry["index"]], source)
        weighted.append(WeightedMember(member, entry["weights"]))
    calibrations: dict[str, Calibration | None] = dict.fromkeys(header["calibrations"])
    for number, (name, has_arrays) in enumerate(header["calibrations"].items()):
        if has_arrays:
            arrays = (read_array(archive, f"calibrations/{number}/{part}") for part in Calibration._fields)
            calibrations[name] = Calibration(*arrays)
    if header["combiner"] not in ("sum", "vote") or not weighted:
        raise ValueError("the members cannot be combined")
    rules = list(map(rule_from_json, header["decisions"]))
    promises = [Promise(**fields) for fields in header.get("promises", [])]
    return Ensemble(tasks[0], weighted, OutputSteps(header["combiner"], calibrations, rules, promises))


def _training_data_path(model: Path) -> Path:
    """The usual name, unless another model in the folder has taken it."""
    usual = model.with_name(TRAINING_DATA_FILE)
    with suppress(InputError), open_archive(model) as (_, header):
        if header["training_data"] == {"file": usual.name, "sha256": _digest(usual)}:
            return usual
    return model.with_name(f"{model.name}.{TRAINING_DATA_FILE}") if usual.exists() else usual


def _checked_training_data(model: Path, expected: Json) -> Path:
    path = model.resolve().with_name(expected["file"])
    if not path.is_file() or _digest(path) != expected["sha256"]:
        problem = "belongs to another model, or is damaged" if path.is_file() else "is missing"
        raise InputError(
            f"{model} needs its training data, and {path} {problem}. Copy that file along with the model, or use "
            "`gramtune export`, which makes a model that needs none."
        )
    return path


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _place_in(items: list[_Item], item: _Item) -> int:
    """The item's place in the list, to which it is appended if it is new."""
    if item not in items:
        items.append(item)
    return items.index(item)
