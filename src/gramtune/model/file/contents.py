"""Turning an ensemble into the header and the entries of a model file, and back."""

import zipfile
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from gramtune.encoders.dense import DenseInputs
from gramtune.member import Member
from gramtune.model.ensemble import Ensemble, WeightedMember
from gramtune.model.linear import LinearMember
from gramtune.runtime.file import records
from gramtune.runtime.file.container import Entries, Entry, Json
from gramtune.runtime.file.upgrades import FORMAT_VERSION, SIGNATURE
from gramtune.tasks.registry import TASKS

if TYPE_CHECKING:
    from gramtune.variants.base import Variant


class Contents(NamedTuple):
    """What is written for an ensemble.

    Attributes:
        header, entries: those of the model file.
        training_data: the entries that hold training texts, or may reveal them. They go into a file of their own.
    """

    header: Json
    entries: Entries
    training_data: Entries


def contents_of(ensemble: Ensemble) -> Contents:
    from gramtune.model.file.exact import ExactWriter  # It imports the variants, which predicting may not need.

    exact_writer = ExactWriter()
    tasks = [records.labels_to_json(ensemble.task)]
    members = []
    entries: dict[str, Entry] = {}
    training_data: dict[str, Entry] = {}
    for number, (member, weights) in enumerate(ensemble.members):
        folder = f"members/{number}/"
        if isinstance(member, LinearMember):
            record, member_entries = _linear_contents(member, folder)
        else:
            record, member_entries = exact_writer.add(member, folder)
        if member.holds_training_data:
            training_data.update(member_entries)
        else:
            entries.update(member_entries)

        task = records.labels_to_json(member.task)
        if task not in tasks:
            tasks.append(task)
        record.update(task=tasks.index(task), targets=member.target.targets, weights=dict(weights), folder=folder)
        members.append(record)
    entries.update(records.calibration_entries(ensemble.steps))

    header = {
        "format": SIGNATURE,
        "format_version": FORMAT_VERSION,
        "tasks": tasks,
        "variants": exact_writer.variants,
        "indexes": exact_writer.indexes,
        "members": members,
        **records.steps_to_json(ensemble.steps),
        "training_data": None,
    }
    return Contents(header, entries, training_data)


def _linear_contents(member: LinearMember, folder: str) -> tuple[Json, Entries]:
    record = {
        "features": records.features_to_json(member.vocabulary.config),
        "dense": member.dense.inputs.to_json() if member.dense else None,
        "subwords": member.subword_part.subwords.spelling._asdict() if member.subword_part else None,
    }
    return record, {folder + name: entry for name, entry in records.linear_entries(member).items()}


def read_ensemble(
    header: Json,
    archive: zipfile.ZipFile,
    training_data: zipfile.ZipFile,
    file_name: str,
    own_variants: Mapping[str, "Variant"],
) -> Ensemble:
    """The ensemble in an upgraded header and its archives. The other arguments are as for `ExactReader`."""
    tasks = [records.labels_from_json(stored, TASKS) for stored in header["tasks"]]
    exact_reader = None
    if not all(map(records.is_linear, header["members"])):
        from gramtune.model.file.exact import ExactReader  # It imports the variants, which a compact model spares.

        exact_reader = ExactReader(header, archive, training_data, file_name, own_variants)

    members = []
    for stored in header["members"]:
        task = tasks[stored["task"]]
        member: Member
        if exact_reader and not records.is_linear(stored):
            member = exact_reader.read(stored, task)
        else:
            inputs = DenseInputs.from_json(stored["dense"]) if stored["dense"] else None
            member = records.read_linear(LinearMember, archive, stored, task, inputs)
        members.append(WeightedMember(member, stored["weights"]))
    return Ensemble(tasks[0], members, records.read_steps(archive, header))
