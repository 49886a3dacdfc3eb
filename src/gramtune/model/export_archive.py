"""export.gramtune: a zip of JSON and `.npy` arrays, none of which can hold code. See docs/formats.md."""

import json
import zipfile
from pathlib import Path

import numpy as np

from gramtune.arrays import Array
from gramtune.encoders.dense import DenseInputs, Scaling
from gramtune.model.file import fields
from gramtune.model.file.container import check_version, read_array, write_archive
from gramtune.model.file.fields import Json, ModelInfo
from gramtune.model.linear import DensePart, ExportedModel
from gramtune.ngrams.fixed.vocabulary import Vectorizing, Vocabulary

FORMAT_VERSION = 1
SIGNATURE = "gramtune-export"
_SCALING_ARRAYS = ("vector_mean", "column_means", "column_scales")


def as_stored(weights: Array) -> Array:
    """The weights as a file would give them back, so that the model which is scored is the one that is saved."""
    return _from_float16(*_to_float16(weights))


def save_export(path: Path, model: ExportedModel, info: ModelInfo) -> None:
    characters, words, lowercase, tokens, sublinear_tf, norm, use_idf, stop_words = model.vocabulary.vectorizing
    header = {
        "format": SIGNATURE,
        "format_version": FORMAT_VERSION,
        "task": fields.task_to_json(model.task),
        "targets": list(model.targets),
        "features": {
            "char_ngrams": characters,
            "word_ngrams": words,
            "lowercase": lowercase,
            "tokens": tokens,
            "sublinear_tf": sublinear_tf,
            "norm": norm,
            "idf": use_idf,
            "stop_words": list(stop_words),
        },
        "dense": model.dense.inputs.to_json() if model.dense else None,
        "decisions": [fields.rule_to_json(rule) for rule in model.decisions],
        "about": fields.info_to_json(info),
    }
    halves, exponents = _to_float16(model.weights)
    arrays = {"idf": model.idf, "weights": halves, "exponents": exponents, "intercepts": model.intercepts}
    if model.dense:
        arrays |= {f"dense/{name}": array for name, array in zip(_SCALING_ARRAYS, model.dense.scaling, strict=True)}
        arrays["dense/weights"] = model.dense.weights
    lists = {"characters.json": model.vocabulary.characters, "words.json": model.vocabulary.words}
    write_archive(path, header, lists, arrays, compression=6)


def read_export(archive: zipfile.ZipFile, header: Json, path: Path) -> tuple[ExportedModel, ModelInfo]:
    check_version(header, FORMAT_VERSION, path)
    keys = ("char_ngrams", "word_ngrams", "lowercase", "tokens", "sublinear_tf", "norm", "idf", "stop_words")
    vectorizing = Vectorizing(*(header["features"][key] for key in keys))
    vocabulary = Vocabulary(
        vectorizing, *(json.loads(archive.read(f"{kind}.json")) for kind in ("characters", "words"))
    )
    task, dense = fields.task_from_json(header["task"]), None
    if header["dense"]:
        scaling = Scaling(*(read_array(archive, f"dense/{name}") for name in _SCALING_ARRAYS))
        dense = DensePart(DenseInputs.from_json(header["dense"]), scaling, read_array(archive, "dense/weights"))
    idf, intercepts = read_array(archive, "idf"), read_array(archive, "intercepts")
    weights = _from_float16(read_array(archive, "weights"), read_array(archive, "exponents"))

    outputs = sum(map(task.score_columns, header["targets"]))
    shapes = (idf.shape, weights.shape, intercepts.shape)
    if shapes != ((len(vocabulary),), (len(vocabulary), outputs), (outputs,)):
        raise ValueError("the arrays do not match the vocabulary")
    decisions = [fields.rule_from_json(rule) for rule in header["decisions"]]
    model = ExportedModel(task, header["targets"], vocabulary, idf, weights, intercepts, dense, decisions)
    return model, fields.info_from_json(header["about"])


def _to_float16(weights: Array) -> tuple[Array, Array]:
    """Float16 weights, each output's scaled by a power of two into the range in which that type is precise."""
    exponents = np.frexp(np.abs(weights).max(axis=0, initial=0))[1] - 12
    return np.ldexp(weights, -exponents).astype(np.float16), exponents


def _from_float16(halves: Array, exponents: Array) -> Array:
    return np.ascontiguousarray(np.ldexp(halves.astype(np.float32), exponents))
