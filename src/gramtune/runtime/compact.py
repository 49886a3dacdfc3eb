"""A model of linear members by itself: reading it from its file, and predicting documents."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .dense import DenseLayout, RawInputs
from .errors import InputError
from .file.container import Json
from .file.records import is_linear, labels_from_json, read_linear, read_steps
from .inputs import Documents
from .labels import LABEL_TYPES, Labels
from .linear import LinearScorer
from .prediction import Prediction
from .steps import OutputSteps, Weights
from .texts import Preprocessing, blanked


@dataclass(frozen=True)
class CompactModel:
    """Linear members, usually just one, and the steps from their scores to a prediction."""

    labels: Labels
    members: Sequence[tuple[LinearScorer, Weights]]
    steps: OutputSteps
    preprocessing: Preprocessing

    @property
    def layouts(self) -> list[DenseLayout]:
        """The dense inputs of the members that have any."""
        return [scorer.dense.inputs for scorer, _ in self.members if scorer.dense]

    def predict(self, documents: Documents) -> Prediction:
        texts = self.preprocessing.for_ngrams(documents.texts)
        unfamiliar = self.steps.unfamiliar(texts)
        texts_to_score = blanked(texts, unfamiliar)
        outputs = []
        for scorer, weights in self.members:
            raw = self._dense_inputs(scorer.dense.inputs, documents) if scorer.dense else None
            outputs.append((scorer.score(texts_to_score, raw), weights))
        prediction = self.steps.apply(self.labels, outputs)
        return self.steps.with_unfamiliar(self.labels, prediction, unfamiliar, bool(self.layouts))

    def _dense_inputs(self, layout: DenseLayout, documents: Documents) -> RawInputs:
        vectors = np.zeros((len(documents.texts), 0), np.float32)
        if layout.widths and documents.vectors is not None:
            vectors = documents.vectors
        pairs: tuple[list[str], list[str]] = ([], [])
        if layout.reads_pairs:
            firsts, seconds = documents.text_columns
            pairs = (self.preprocessing.for_ngrams(firsts), self.preprocessing.for_ngrams(seconds))
        return layout.assemble(vectors, documents.features, pairs)


def read_compact_model(archive: zipfile.ZipFile, header: Json, file_name: str) -> CompactModel:
    """Read a model from its upgraded header and its archive. One that needs more than numpy raises an `InputError`."""
    _refuse_other_models(header, file_name)
    all_labels = [labels_from_json(stored, LABEL_TYPES) for stored in header["tasks"]]
    members = []
    for stored in header["members"]:
        layout = DenseLayout.from_json(stored["dense"]) if stored["dense"] else None
        scorer = read_linear(LinearScorer, archive, stored, all_labels[stored["task"]], layout, packed=True)
        members.append((scorer, stored["weights"]))
    steps = read_steps(archive, header)

    # A first prediction builds the lookups, so that threads and forked processes share them. It also shows now, and
    # not at the first request, if the file's parts do not fit together.
    steps.unfamiliar([""])
    steps.apply(all_labels[0], [(scorer.score([""], None), weights) for scorer, weights in members])
    return CompactModel(all_labels[0], members, steps, Preprocessing.of(header["about"]["columns"]))


def _refuse_other_models(header: Json, file_name: str) -> None:
    dense_inputs = [member.get("dense") for member in header["members"]]
    dense_inputs += [variant["settings"] for variant in header["variants"]]
    if any(inputs and inputs.get("encoders") for inputs in dense_inputs):
        raise InputError(
            f"{file_name} needs an encoder, which gramtune_runtime cannot run. Install gramtune[embeddings] and use "
            "`gramtune.load`. Or make a model without the encoder, with `distil = true` at the top of the study file, "
            "or with `gramtune export STUDY --no-embeddings`."
        )
    if not all(map(is_linear, header["members"])):
        raise InputError(
            f"{file_name} is an exact ensemble or has a member that is not linear, which gramtune_runtime cannot run. "
            "Install gramtune and use `gramtune.load`, or write a linear model with `gramtune export STUDY`."
        )
