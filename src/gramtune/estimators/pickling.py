"""What the pickle of an estimator holds in place of gramtune's own objects.

A later release must be able to load the pickle, so it names no private module. A model is stored as the bytes of a
model file, and a variant of the user's as the arguments that `register_variant` was given.
"""

import inspect
import multiprocessing
import pickle
from collections.abc import Iterable
from importlib.metadata import version
from io import BytesIO
from typing import Any

import cloudpickle

from gramtune.model.ensemble import Ensemble, WeightedMember
from gramtune.model.file.archive import load_model, model_to_bytes
from gramtune.model.file.info import ModelInfo
from gramtune.runtime.steps import OutputSteps
from gramtune.studyfile.schema import Data
from gramtune.variants.base import ExactMember, Variant
from gramtune.variants.estimator import EstimatorVariant
from gramtune.variants.registry import REGISTERED

PackedVariants = dict[str, bytes]
"""For each variant's name, the pickle of its `model` and `space`."""
PackedModel = dict[str, Any]
"""The bytes of the model's `file`, and the `own_variants` that its members need."""


def with_default_parameters(estimator_type: type, state: dict[str, Any]) -> dict[str, Any]:
    """A copy of the state, with the default of each parameter that was added after the pickle was written."""
    defaults = {}
    for name, parameter in inspect.signature(estimator_type).parameters.items():
        if parameter.default is not parameter.empty:
            defaults[name] = parameter.default
    return defaults | state


def pack_model(model: Ensemble, info: ModelInfo) -> PackedModel:
    variants = [member.variant for member, _ in model.members if isinstance(member, ExactMember)]
    return {"file": model_to_bytes(model, info), "own_variants": _pack_variants(variants)}


def unpack_model(packed: PackedModel) -> tuple[Ensemble, ModelInfo]:
    """The members get the variants that they were fitted with, whatever has been registered under those names since."""
    return load_model(BytesIO(packed["file"]), _unpack_variants(packed["own_variants"]))


def pack_member(member: ExactMember) -> PackedModel:
    """Pack a single member as a model of its own."""
    task = member.task
    model = Ensemble(task, [WeightedMember(member, dict.fromkeys(task.targets, 1.0))], OutputSteps(task.combiner))
    columns = Data(text=["text"], targets=task.targets, normalize="none", whitespace="keep")
    info = ModelInfo(member.variant.name, task.default_metric, False, columns, None, version("gramtune"))
    return pack_model(model, info)


def unpack_member(packed: PackedModel) -> Any:
    model, _ = unpack_model(packed)
    return model.members[0].member


def pack_registered(names: Iterable[str]) -> PackedVariants:
    """Those of the named variants that the user has registered, so that joblib's workers can fit them too."""
    return _pack_variants(REGISTERED[name] for name in names if name in REGISTERED)


def register_packed(packed: PackedVariants) -> None:
    """What the user has registered stands. A worker may be reused, though, and still have an older definition."""
    if multiprocessing.parent_process() is None:
        packed = {name: content for name, content in packed.items() if name not in REGISTERED}
    REGISTERED.update(_unpack_variants(packed))


def _pack_variants(variants: Iterable[Variant]) -> PackedVariants:
    """A variant that cannot be pickled is left out, so it must be registered wherever the pickle is used."""
    packed = {}
    for variant in variants:
        if isinstance(variant, EstimatorVariant):
            try:
                packed[variant.name] = cloudpickle.dumps(variant.registered_with)
            except (pickle.PicklingError, TypeError):
                continue
    return packed


def _unpack_variants(packed: PackedVariants) -> dict[str, Variant]:
    variants: dict[str, Variant] = {}
    for name, content in packed.items():
        model, space = pickle.loads(content)
        variants[name] = EstimatorVariant(name, model, space)
    return variants
