"""Each kind of member in a model file."""

import zipfile
from pathlib import Path

import numpy as np

from gramtune.arrays import Array
from gramtune.encoders.dense import DenseInputs, Scaling
from gramtune.errors import InputError
from gramtune.model.file.container import Entries, Json, read_array, read_strings
from gramtune.model.linear import DensePart, HalfWeights, LinearMember
from gramtune.runtime.features import FeatureConfig, Stream
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.vocabulary import Vocabulary
from gramtune.tasks.base import Task
from gramtune.variants.base import ExactMember, Variant
from gramtune.variants.inputs import TextIndex

_FEATURE_KEYS = ("char_ngrams", "word_ngrams", "lowercase", "tokens", "sublinear_tf", "norm", "idf", "stop_words")
_FEATURE_FIELDS = {key: "use_idf" if key == "idf" else key for key in _FEATURE_KEYS}


def linear_to_json(member: LinearMember) -> tuple[Json, Entries]:
    vocabulary = member.vocabulary
    values, exponents = member.weights
    dense = member.dense
    entries: Entries = {"characters": vocabulary.characters, "words": vocabulary.words, "idf": member.idf}
    arrays = {"weights": values.astype(np.float16), "exponents": exponents, "intercepts": member.intercepts}
    if dense:
        arrays |= {f"dense/{name}": array for name, array in dense.scaling._asdict().items()}
        arrays["dense/weights"] = dense.weights
    features = {key: getattr(vocabulary.config, field) for key, field in _FEATURE_FIELDS.items()}
    return {"features": features, "dense": dense.inputs.to_json() if dense else None}, {**entries, **arrays}


def linear_from_json(stored: Json, task: Task, archive: zipfile.ZipFile) -> LinearMember:
    def array(name: str) -> Array:
        return read_array(archive, stored["folder"] + name)

    vectorizing = FeatureConfig(**{field: stored["features"][key] for key, field in _FEATURE_FIELDS.items()})
    vectorizing = vectorizing._replace(stop_words=tuple(vectorizing.stop_words))
    dense = None
    characters, words = (read_strings(archive, stored["folder"] + kind) for kind in ("characters", "words"))
    vocabulary = Vocabulary(vectorizing, characters, words)
    if stored["dense"]:
        names = Scaling._fields if "encoders" in stored["dense"] else Scaling._fields[:-1]  # The last is new in 3.
        scaling = Scaling(*(array(f"dense/{name}") for name in names))
        dense = DensePart(DenseInputs.from_json(stored["dense"]), scaling, array("dense/weights"))
    idf = array("idf")
    intercepts = array("intercepts")
    weights = HalfWeights(array("weights").astype(np.float32, order="C"), array("exponents"))
    size = len(vocabulary)
    outputs = sum(map(task.score_columns, stored["targets"]))
    if [part.shape for part in (idf, *weights, intercepts)] != [(size,), (size, outputs), (outputs,), (outputs,)]:
        raise ValueError("the arrays do not match the vocabulary")
    return LinearMember(task, TuningTarget(tuple(stored["targets"])), vocabulary, idf, weights, intercepts, dense)


def exact_from_json(
    stored: Json, variant: Variant, task: Task, index: TextIndex, archive: zipfile.ZipFile
) -> ExactMember:
    arrays = {name: read_array(archive, stored["folder"] + name) for name in stored["arrays"]}
    target = TuningTarget(tuple(stored["targets"]), stored["suffix"])
    member = variant.member_type(variant, task, index, target, stored["params"], arrays, stored["converged"])
    member.check()
    return member


def index_from_json(stored: Json, archive: zipfile.ZipFile) -> TextIndex:
    orders = sorted((Stream[name.upper()], order) for name, order in stored["orders"].items())
    return TextIndex(read_strings(archive, stored["texts"].removesuffix(".json")), dict(orders))


def variant_to_json(variant: Variant) -> Json:
    from gramtune.variants.registry import BUILT_IN  # A compact model loads none of the variants.

    return {"name": variant.name, "built_in": variant.name in BUILT_IN, "settings": variant.settings()}


def variant_from_json(stored: Json, path: Path) -> Variant:
    from gramtune.variants.registry import BUILT_IN, REGISTERED

    name = stored["name"]
    known = BUILT_IN if stored["built_in"] else REGISTERED
    if stored["built_in"] and name not in known:
        raise InputError(f"{path} has a member of the variant {name!r}, which this gramtune lacks. Upgrade gramtune.")
    if not stored["built_in"] and name in BUILT_IN:  # A built-in variant has taken the name since the file was written.
        name = f"own-{name}"
    if name not in known:
        raise InputError(
            f"{path} is a model of your own variant {stored['name']!r}, which is not built in. Load it from Python, "
            f"after the `gramtune.register_variant` call that defines it as {name!r}."
        )
    return known[name].with_settings(stored["settings"])
