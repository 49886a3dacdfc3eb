"""A blend's candidates as members: their out-of-fold outputs, and their fits on the final training set."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.member import PredictBatch
from gramtune.model.ensemble import WeightedMember
from gramtune.model.linear import LinearMember
from gramtune.runtime.arrays import Array
from gramtune.runtime.calibration import Calibration
from gramtune.runtime.features import FeatureConfig
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.linear import DensePart, HalfWeights, SubwordPart, linear_output
from gramtune.runtime.steps import MemberOutput
from gramtune.runtime.vocabulary import Vocabulary
from gramtune.tasks.base import Task
from gramtune.training.candidates import Candidate
from gramtune.training.exact import ExactFitter
from gramtune.variants.base import MemberSpec
from gramtune.variants.compact.fitter import CompactFitter, CompactFitters, CompactSpec, FinalFit
from gramtune.variants.dense import dense_index, scaling_of
from gramtune.variants.linear import LinearVariant

_NO_NGRAMS = Vocabulary(FeatureConfig(0, 0, "none"), [], [])
_WEIGHTS_WORTH_ROUNDING = 1_000_000
_LOGIT_STEP = 1 / 32


class CandidateGroup(ABC):
    """Candidates that are fitted together.

    Attributes:
        candidates: each with the very parameters that it is fitted with.
    """

    candidates: list[Candidate]

    @abstractmethod
    def out_of_fold(self) -> list[MemberOutput]:
        """For each candidate, every validated document's output from the model that was fitted without its fold."""

    @abstractmethod
    def fit(
        self, weights: Mapping[int, float], training: Corpus, calibrations: Mapping[str, Calibration]
    ) -> list[WeightedMember]:
        """Fit the candidates that have `weights`, which are by their place in `candidates`.

        `calibrations` are given only if this group `adds_up` and is the whole model. They become part of its weights.
        """

    @property
    def adds_up(self) -> bool:
        """Whether the candidates become a single linear member."""
        return False

    def warnings(self) -> list[str]:
        return []


def group_candidates(
    candidates: Sequence[Candidate], task: Task, fitters: CompactFitters, workers: int
) -> list[CandidateGroup]:
    """The linear variants of one task form one group, and any other variant is a group of its own."""
    linear = defaultdict[str, list[Candidate]](list)
    others = defaultdict[str, list[Candidate]](list)
    for candidate in candidates:
        search = candidate.search
        if isinstance(search.variant, LinearVariant):
            linear[search.cv.task.name].append(candidate)
        else:
            others[search.variant.name].append(candidate)
    groups: list[CandidateGroup] = []
    for group in linear.values():
        groups.append(CompactGroup(group, task, fitters.of(group[0].search.cv), workers))
    for group in others.values():
        groups.append(ExactGroup(group, workers))
    return groups


class ExactGroup(CandidateGroup):
    """Trials of a variant that has no linear form. Each stays a member of its own."""

    def __init__(self, candidates: Sequence[Candidate], workers: int) -> None:
        self.candidates = list(candidates)
        self._specs = [
            MemberSpec(TuningTarget((candidate.target,)), candidate.trial.params) for candidate in candidates
        ]
        self._fitter = ExactFitter(candidates[0].search, self._specs, workers)

    def out_of_fold(self) -> list[MemberOutput]:
        return self._fitter.out_of_fold(self._specs)

    def fit(
        self, weights: Mapping[int, float], training: Corpus, calibrations: Mapping[str, Calibration]
    ) -> list[WeightedMember]:
        members = self._fitter.fit([self._specs[place] for place in weights], self._fitter.train_set(training))
        return [
            WeightedMember(member, {member.target.name: weight})
            for member, weight in zip(members, weights.values(), strict=True)
        ]


class CompactGroup(CandidateGroup):
    """Trials of linear variants, on the n-grams of the model that ships. `blend_task` is the whole blend's task."""

    def __init__(self, candidates: Sequence[Candidate], blend_task: Task, fitter: CompactFitter, workers: int) -> None:
        self._task = fitter.data.task
        self._blend_task = blend_task
        self._fitter = fitter
        self._workers = workers
        specs = []
        for search, _, trial, target in candidates:
            assert isinstance(search.variant, LinearVariant)
            specs.append(fitter.spec(search.variant, search.cv.space, target, trial.params))
        self._config = _covering([spec.ngrams for spec in specs if spec.ngrams])
        self._specs = [spec._replace(ngrams=self._config) if spec.ngrams else spec for spec in specs]
        self.candidates = [
            candidate._replace(trial=candidate.trial._replace(params=spec.params))
            for candidate, spec in zip(candidates, specs, strict=True)
        ]

    @property
    def adds_up(self) -> bool:
        """Between classes and numbers, each candidate's scores are converted, so they cannot be added up first."""
        return self._task == self._blend_task

    def out_of_fold(self) -> list[MemberOutput]:
        outputs = self._fitter.out_of_fold(self._specs, self._workers)
        return [
            linear_output(self._task, {spec.target: scores.astype(float)})
            for spec, scores in zip(self._specs, outputs, strict=True)
        ]

    def fit(
        self, weights: Mapping[int, float], training: Corpus, calibrations: Mapping[str, Calibration]
    ) -> list[WeightedMember]:
        specs = [self._specs[place] for place in weights]
        fit = self._fitter.fit(specs, training, self._workers)
        if self.adds_up:
            member = _weighted_sum(self._task, specs, fit, list(weights.values()), calibrations)
            return [WeightedMember(member, dict.fromkeys(member.target.targets, 1.0))]
        members = self._members_apart(specs, fit)
        return [
            WeightedMember(member, {spec.target: weight})
            for member, spec, weight in zip(members, specs, weights.values(), strict=True)
        ]

    def outputs(self, training: Corpus, held_out: Corpus) -> list[MemberOutput]:
        """For each candidate, the outputs for `held_out` of a model of `training`, which has `guessed` marks."""
        fit = self._fitter.fit(self._specs, training, self._workers)
        batch = PredictBatch(held_out)
        return [member.output(batch) for member in self._members_apart(self._specs, fit)]

    def _members_apart(self, specs: Sequence[CompactSpec], fit: FinalFit) -> list[LinearMember]:
        return [
            _weighted_sum(self._task, [spec], fit._replace(models=[model]), [1.0], {})
            for spec, model in zip(specs, fit.models, strict=True)
        ]

    def warnings(self) -> list[str]:
        if not self._config:
            return []
        size = self._fitter.choice(self._config).size
        if not size.loses_too_much:
            return []
        return [
            f"With so many classes, the model keeps only {size.ngrams:,} n-grams, so that it loads in 1 GB. That "
            f"lowers the score by about {size.loss:.3f}. For a larger and better model, set `max_ngrams` higher at "
            "the top of the study file."
        ]


def _covering(configs: Sequence[FeatureConfig]) -> FeatureConfig | None:
    """The config with the highest orders of any. They differ only where the variants' spaces do."""
    if not configs:
        return None
    return configs[0]._replace(
        char_ngrams=max(config.char_ngrams for config in configs),
        word_ngrams=max(config.word_ngrams for config in configs),
    )


def _round_logit_weights(weights: Array) -> None:
    """Round in place to few different values, which makes a large model's file about a third of the size.

    A row has unit length, so this adds noise with a deviation of `_LOGIT_STEP` / √12 to a logit, whatever the text.
    """
    weights /= _LOGIT_STEP
    np.round(weights, out=weights)
    weights *= _LOGIT_STEP
    weights += 0.0  # −0 becomes 0, so that both compress alike.


def _weighted_sum(
    task: Task,
    specs: Sequence[CompactSpec],
    fit: FinalFit,
    weights: Sequence[float],
    calibrations: Mapping[str, Calibration],
) -> LinearMember:
    """One linear member that gives the calibrated, weighted sum of the models' outputs."""
    ngram_count = len(fit.ngrams) if fit.ngrams is not None else 0
    dense_width = dense_index(fit.dense).inputs.width if fit.dense else 0
    vector_start = ngram_count + dense_width
    vector_width = fit.sums.table.dimension if fit.sums else 0
    targets = {spec.target for spec in specs}
    names = [name for name in dict.fromkeys([*task.targets, *task.output_names]) if name in targets]

    # A target's matrix has a row for each n-gram, dense column and dimension of the word vectors, then the intercepts.
    dtype = np.float64 if task.numeric else np.float32  # A number may have any scale.
    matrices = {name: np.zeros((vector_start + vector_width + 1, task.score_columns(name)), dtype) for name in names}
    for spec, model, weight in zip(specs, fit.models, weights, strict=True):
        matrix = matrices[spec.target]
        if spec.ngrams and fit.ngrams is not None:
            matrix[:ngram_count] += weight * fit.ngrams.by_ngram(model.weights, spec.subset)
        elif spec.variant.reads_word_vectors:
            matrix[vector_start:-1] += weight * model.weights
        else:
            matrix[ngram_count:vector_start] += weight * model.weights
        matrix[-1] += weight * model.intercepts
    for name, calibration in calibrations.items():
        matrices[name] = matrices[name] @ calibration.matrix.astype(dtype)
        matrices[name][-1] += calibration.intercepts
    joined = np.hstack([matrices.pop(name) for name in names])

    are_logits = bool(calibrations) and not task.numeric
    vocabulary = _NO_NGRAMS
    idf: Array = np.zeros(0)
    order: Array = np.zeros(0, np.int64)
    config = next((spec.ngrams for spec in specs if spec.ngrams), None)
    if config and fit.ngrams is not None:
        vocabulary, order = fit.ngrams.vocabulary(config)
        idf = fit.ngrams.idf(config)[order]
        if are_logits and config.norm == "l2" and joined.size > _WEIGHTS_WORTH_ROUNDING:
            _round_logit_weights(joined[:ngram_count])
    dense = None
    dense_weights = joined[ngram_count:vector_start]
    if fit.dense and dense_weights.any():
        dense = DensePart(dense_index(fit.dense).inputs, scaling_of(fit.dense), dense_weights).trimmed()
    subword_part = None
    if fit.sums and joined[vector_start:-1].any():
        subword_weights = fit.sums.subword_weights(joined[vector_start:-1])
        if are_logits and subword_weights.size > _WEIGHTS_WORTH_ROUNDING:
            _round_logit_weights(subword_weights)
        subword_part = SubwordPart(fit.sums.table.subwords, fit.sums.root_idf, HalfWeights.of(subword_weights))
    intercepts = joined[-1].astype(float)
    return LinearMember(
        task,
        TuningTarget(tuple(names)),
        vocabulary,
        idf,
        HalfWeights.of(joined[order]),
        intercepts,
        dense,
        subword_part,
    )
