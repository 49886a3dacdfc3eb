"""Exact members in a model file. They need the code of their variants, which a compact model never imports."""

import zipfile
from collections.abc import Mapping, Sequence
from typing import TypeVar

from gramtune.member import Member
from gramtune.runtime.errors import InputError
from gramtune.runtime.features import Stream
from gramtune.runtime.file.container import Entries, Entry, Json, read_array, read_strings
from gramtune.runtime.labels import TuningTarget
from gramtune.tasks.base import Task
from gramtune.variants.base import ExactMember, Variant
from gramtune.variants.inputs import TextIndex
from gramtune.variants.registry import BUILT_IN, REGISTERED

_Item = TypeVar("_Item")


class ExactWriter:
    """Collects the header's `variants` and `indexes`, which the exact members refer to by number.

    Members that were trained on the same texts share one copy of the texts, and one count of them after loading.
    """

    def __init__(self) -> None:
        self.variants: list[Json] = []
        self.indexes: list[Json] = []
        self._text_sets: list[Sequence[str]] = []

    def add(self, member: Member, folder: str) -> tuple[Json, Entries]:
        """The member's record in the header, and its entries."""
        assert isinstance(member, ExactMember)
        index = _place_in(self._text_sets, list(member.index.texts))
        if index == len(self.indexes):
            self.indexes.append({"texts": f"texts/{index}.json", "orders": {}})
        orders = self.indexes[index]["orders"]
        for stream, order in member.orders.items():
            orders[stream.name.lower()] = max(order, orders.get(stream.name.lower(), 0))

        name = member.variant.name
        variant = {"name": name, "built_in": name in BUILT_IN, "settings": member.variant.settings()}
        record = {
            "variant": _place_in(self.variants, variant),
            "index": index,
            "suffix": member.target.suffix,
            "params": member.params,
            "converged": member.converged,
            "arrays": list(member.arrays),
        }
        entries: dict[str, Entry] = {f"texts/{index}": self._text_sets[index]}
        for array_name, array in member.arrays.items():
            entries[folder + array_name] = array
        return record, entries


class ExactReader:
    """Reads the exact members of one model.

    Args:
        archive, training_data: the model file, and the archive with its training data.
        own_variants: the user's variants by name, which are preferred to the registered ones.
    """

    def __init__(
        self,
        header: Json,
        archive: zipfile.ZipFile,
        training_data: zipfile.ZipFile,
        file_name: str,
        own_variants: Mapping[str, Variant],
    ) -> None:
        self._archive = archive
        self._training_data = training_data
        known = {**REGISTERED, **own_variants}
        self._variants = [_find_variant(stored, file_name, known) for stored in header["variants"]]
        self._indexes = [_read_index(training_data, stored) for stored in header["indexes"]]

    def read(self, stored: Json, task: Task) -> ExactMember:
        variant = self._variants[stored["variant"]]
        source = self._training_data if variant.member_type.holds_training_data else self._archive
        arrays = {name: read_array(source, stored["folder"] + name) for name in stored["arrays"]}
        index = self._indexes[stored["index"]]
        target = TuningTarget(tuple(stored["targets"]), stored["suffix"])
        member = variant.member_type(variant, task, index, target, stored["params"], arrays, stored["converged"])
        member.check()
        return member


def _read_index(archive: zipfile.ZipFile, stored: Json) -> TextIndex:
    orders = sorted((Stream[name.upper()], order) for name, order in stored["orders"].items())
    return TextIndex(read_strings(archive, stored["texts"].removesuffix(".json")), dict(orders))


def _find_variant(stored: Json, file_name: str, own_variants: Mapping[str, Variant]) -> Variant:
    name = stored["name"]
    if stored["built_in"]:
        if name not in BUILT_IN:
            raise InputError(
                f"{file_name} has a member of the variant {name!r}, which this gramtune lacks. Upgrade gramtune."
            )
        return BUILT_IN[name].with_settings(stored["settings"])

    if name in BUILT_IN:  # A built-in variant has taken the name since the file was written.
        name = f"own-{name}"
    if name not in own_variants:
        raise InputError(
            f"{file_name} is a model of your own variant {stored['name']!r}, which is not built in. Load it from "
            f"Python, after the `gramtune.register_variant` call that defines it as {name!r}."
        )
    return own_variants[name].with_settings(stored["settings"])


def _place_in(items: list[_Item], item: _Item) -> int:
    """The item's place in the list, to which it is appended if it is new."""
    if item not in items:
        items.append(item)
    return items.index(item)
