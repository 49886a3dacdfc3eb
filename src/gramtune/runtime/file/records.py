"""How a model file stores the labels, a linear member and the output steps. Each writer stands beside its reader."""

import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from typing import TypeVar

import numpy as np

from ..calibration import Calibration
from ..decisions import RULES, DecisionRule, Promise
from ..dense import DenseLayout, Scaling
from ..familiarity import Familiarity
from ..features import FeatureConfig
from ..labels import Labels, TuningTarget
from ..linear import DensePart, HalfWeights, LinearScorer, SubwordPart
from ..steps import OutputSteps
from ..subwords import Spelling, Subwords
from ..vocabulary import Vocabulary
from .container import Entries, Entry, Json, StoredAs, read_array, read_packed_strings, read_strings

_Labels = TypeVar("_Labels", bound=Labels)
_Scorer = TypeVar("_Scorer", bound=LinearScorer)

_MOST_OUTPUTS_IN_FLOAT16 = 8
_FEATURE_FIELDS = {
    "char_ngrams": "char_ngrams",
    "word_ngrams": "word_ngrams",
    "lowercase": "lowercase",
    "tokens": "tokens",
    "sublinear_tf": "sublinear_tf",
    "norm": "norm",
    "idf": "use_idf",
    "stop_words": "stop_words",
}
"""The keys of a linear member's `features`, in the file's order, with the field of `FeatureConfig` that each holds."""


def is_linear(member: Json) -> bool:
    return "features" in member


def is_compact(header: Json) -> bool:
    """Whether the model is one linear member and nothing else."""
    return len(header["members"]) == 1 and is_linear(header["members"][0])


def labels_to_json(labels: Labels) -> Json:
    return {"type": labels.name} | asdict(labels)


def labels_from_json(stored: Json, types: Mapping[str, type[_Labels]]) -> _Labels:
    """`types` has the class to build for each kind of target."""
    fields = dict(stored)
    return types[fields.pop("type")](**fields)


def features_to_json(config: FeatureConfig) -> Json:
    return {key: getattr(config, field) for key, field in _FEATURE_FIELDS.items()}


def features_from_json(stored: Json) -> FeatureConfig:
    fields = {field: stored[key] for key, field in _FEATURE_FIELDS.items()}
    fields["stop_words"] = tuple(fields["stop_words"])
    return FeatureConfig(**fields)


def linear_entries(scorer: LinearScorer) -> Entries:
    """The entries in a linear member's folder."""
    entries: dict[str, Entry] = {
        "characters": scorer.vocabulary.characters,
        "words": scorer.vocabulary.words,
        "idf": scorer.idf,
        "weights": StoredAs(scorer.weights.values, np.float16),
        "exponents": scorer.weights.exponents,
        "intercepts": scorer.intercepts,
    }
    if scorer.dense:
        for name, array in scorer.dense.scaling._asdict().items():
            entries[f"dense/{name}"] = array
        entries["dense/weights"] = scorer.dense.weights
    if scorer.subword_part:
        subwords, root_idf, weights = scorer.subword_part
        entries["subwords/texts"] = subwords.texts
        entries["subwords/costs"] = subwords.costs
        entries["subwords/root_idf"] = root_idf
        entries["subwords/weights"] = StoredAs(weights.values, np.float16)
        entries["subwords/exponents"] = weights.exponents
    return entries


def read_linear(
    scorer_type: type[_Scorer],
    archive: zipfile.ZipFile,
    member: Json,
    labels: Labels,
    layout: DenseLayout | None,
    packed: bool = False,
) -> _Scorer:
    """Read a linear member.

    Args:
        layout: that of its dense inputs, if it has any.
        packed: save memory, with `PackedStrings` and with weights in float16. Such a member can only
            predict, and only with the runtime's own lookups.
    """
    folder = member["folder"]
    read_list = read_packed_strings if packed else read_strings
    vocabulary = Vocabulary(
        features_from_json(member["features"]),
        read_list(archive, folder + "characters"),
        read_list(archive, folder + "words"),
    )
    idf = read_array(archive, folder + "idf")
    intercepts = read_array(archive, folder + "intercepts")
    # numpy converts float16 slowly, and a text has hundreds of n-grams. So only a few outputs stay in float16.
    weight_type = np.float16 if packed and intercepts.size <= _MOST_OUTPUTS_IN_FLOAT16 else np.float32
    values = np.ascontiguousarray(read_array(archive, folder + "weights", weight_type))
    exponents = read_array(archive, folder + "exponents")

    # The compiled lookup checks no bounds, so the shapes must be right.
    columns = len(vocabulary)
    outputs = sum(labels.score_columns(name) for name in member["targets"])
    shapes = [idf.shape, values.shape, exponents.shape, intercepts.shape]
    if shapes != [(columns,), (columns, outputs), (outputs,), (outputs,)]:
        raise ValueError("the arrays do not match the vocabulary")

    dense = None
    if layout:
        scaling = Scaling(**{name: read_array(archive, f"{folder}dense/{name}") for name in member["scaling_arrays"]})
        dense = DensePart(layout, scaling, read_array(archive, folder + "dense/weights"))
    subword_part = None
    if member["subwords"]:
        spelling = Spelling(**member["subwords"])
        subword_part = _read_subword_part(archive, folder + "subwords/", spelling, outputs, packed)
    target = TuningTarget(tuple(member["targets"]))
    return scorer_type(labels, target, vocabulary, idf, HalfWeights(values, exponents), intercepts, dense, subword_part)


def _read_subword_part(
    archive: zipfile.ZipFile, folder: str, spelling: Spelling, outputs: int, packed: bool
) -> SubwordPart:
    read_list = read_packed_strings if packed else read_strings
    subwords = Subwords(spelling, read_list(archive, folder + "texts"), read_array(archive, folder + "costs"))
    subwords.check()
    root_idf = read_array(archive, folder + "root_idf")
    values = np.ascontiguousarray(read_array(archive, folder + "weights", np.float16 if packed else np.float32))
    exponents = read_array(archive, folder + "exponents")
    if [root_idf.shape, values.shape, exponents.shape] != [(len(subwords),), (len(subwords), outputs), (outputs,)]:
        raise ValueError("the arrays do not match the subwords")
    return SubwordPart(subwords, root_idf, HalfWeights(values, exponents))


def steps_to_json(steps: OutputSteps) -> Json:
    """The header's keys for the output steps."""
    return {
        "combiner": steps.combiner,
        "calibrations": {name: calibration is not None for name, calibration in steps.calibrations.items()},
        "decisions": [_rule_to_json(rule) for rule in steps.decisions],
        "promises": [promise._asdict() for promise in steps.promises],
        "familiarity": asdict(steps.familiarity) if steps.familiarity else None,
    }


def calibration_entries(steps: OutputSteps) -> Entries:
    entries = {}
    for number, calibration in enumerate(steps.calibrations.values()):
        if calibration:
            entries[f"calibrations/{number}/matrix"] = calibration.matrix
            entries[f"calibrations/{number}/intercepts"] = calibration.intercepts
    return entries


def read_steps(archive: zipfile.ZipFile, header: Json) -> OutputSteps:
    if header["combiner"] not in ("sum", "vote") or not header["members"]:
        raise ValueError("the members cannot be combined")
    calibrations: dict[str, Calibration | None] = {}
    for number, (name, has_arrays) in enumerate(header["calibrations"].items()):
        calibrations[name] = None
        if has_arrays:
            matrix = read_array(archive, f"calibrations/{number}/matrix")
            intercepts = read_array(archive, f"calibrations/{number}/intercepts")
            calibrations[name] = Calibration(matrix, intercepts)
    rules = [_rule_from_json(rule) for rule in header["decisions"]]
    promises = [Promise(**fields) for fields in header["promises"]]
    familiarity = Familiarity(**header["familiarity"]) if header["familiarity"] else None
    return OutputSteps(header["combiner"], calibrations, rules, promises, familiarity)


def _rule_to_json(rule: DecisionRule) -> Json:
    kind = next(name for name, rule_type in RULES.items() if isinstance(rule, rule_type))
    return {"type": kind} | {key: np.asarray(value).tolist() for key, value in rule._asdict().items()}


def _rule_from_json(stored: Json) -> DecisionRule:
    rule_type = RULES[stored["type"]]
    fields = []
    for key in rule_type._fields:
        fields.append(stored[key] if key in ("target", "targets") else np.array(stored[key]))
    return rule_type._make(fields)
