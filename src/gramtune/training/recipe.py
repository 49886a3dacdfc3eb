"""A result is what gets a folder of outputs. Its recipe says which trials make its model, and how they combine."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import Metric
from gramtune.model.ensemble import Ensemble
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.steps import MemberOutput, OutputSteps, WeightedOutputs, Weights, weighted_sum
from gramtune.search.definition import VariantSearch
from gramtune.tasks.decisions import OutOfFold
from gramtune.tasks.scoring import metric_function
from gramtune.tasks.splitting import StudyData
from gramtune.training.require import Required
from gramtune.training.select import Selection
from gramtune.variants.cross_validation import TrialResult


class ChosenTrial(NamedTuple):
    """A trial in the model, with the parameters that it was fitted with. `study` names its Optuna study."""

    study: str
    trial: TrialResult
    weights: Weights


@dataclass(frozen=True)
class Adaptation:
    """The setup of self-training. If the folds chose it, `scores` has their mean after 0, 1, 2, … rounds."""

    rounds: int
    even_weights: bool
    scores: list[float] | None = None


class Models(NamedTuple):
    """The `final` model and, if it was adapted or distilled, the model before adaptation or its teacher."""

    final: Ensemble
    unadapted: Ensemble | None = None
    teacher: Ensemble | None = None


class Recipe(ABC):
    """The members and output steps, chosen on the tuning documents alone.

    Attributes:
        trials: the heaviest or best first.
        required: how the result's requirement is met, if it has one.
        adaptation: how self-training was set up, if there is any.
        warnings: what the user should know of how the model is made.
    """

    trials: Sequence[ChosenTrial]
    required: Required | None = None
    adaptation: Adaptation | None = None
    warnings: Sequence[str] = ()

    @abstractmethod
    def out_of_fold(self) -> Prediction:
        """The predictions of the validated documents."""

    @abstractmethod
    def fit(self, training: Corpus, unlabelled: Corpus | None) -> Models:
        """Fit the model, and adapt it to the `unlabelled` texts if the recipe does that.

        `training` is the tuning corpus, or its leading rows if the dev rows stay out of the model. In self-training it
        is a corpus of its own, whose mask `guessed` marks the rows that the model has labelled itself.
        """

    def alternatives(self) -> Sequence["Recipe"]:
        """Other recipes of the same trials, which may do better in self-training."""
        return []

    def best_members_alone(self, outputs: Sequence[MemberOutput]) -> Prediction | None:
        """From the fitted members' outputs, what the best would predict without the others, if there are others."""
        return None


@dataclass(frozen=True)
class Result(ABC):
    """One variant's ensemble, or the blend.

    Attributes:
        main: the search that gives the result its task, data and metric.
        selections: one for each variant that it draws on.
        require, adapt: as in a study file, where they apply.
    """

    name: str
    main: VariantSearch
    selections: Sequence[Selection]
    require: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    adapt: bool | str = field(default=False, kw_only=True)

    @property
    def searches(self) -> list[VariantSearch]:
        return [selection.search for selection in self.selections]

    @abstractmethod
    def recipe(self, workers: int) -> Recipe:
        """Choose the members and the output steps, in up to `workers` processes."""


def with_calibration(steps: OutputSteps, data: StudyData, outputs: WeightedOutputs) -> OutputSteps:
    """Fit each target's calibration on the members' out-of-fold `outputs`."""
    calibrations = {
        name: data.loss(name).calibration(scores, mix_classes=True)
        for name, scores in weighted_sum(data.task, outputs).items()
    }
    return replace(steps, calibrations=calibrations)


def with_decision_rules(
    steps: OutputSteps, data: StudyData, outputs: WeightedOutputs, metric: Metric, apart: bool = False
) -> OutputSteps:
    """Fit the rules that do best on the metric. With `apart`, each target is decided alone, as a requirement needs."""
    task = data.task
    calibrated = steps.apply(data.task, outputs)
    targets = task.scoring.report_targets_for(metric)
    if apart:
        targets = [TuningTarget((name,)) for name in task.output_names]
    rules = []
    for target in targets:
        score = metric_function(task, metric.for_decisions, data.validated, [target])
        rows = OutOfFold(data.validated, calibrated, data.final_training, score, metric.sign)
        if rule := task.fitting.fit_rule(target, metric, rows):
            rules.append(rule)
    return replace(steps, decisions=rules)
