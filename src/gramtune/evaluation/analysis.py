"""A close look at a result's predictions: by class, by rank, by confidence, by subgroup and by n-gram."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gramtune.evaluation.audits import Audit, audits_by_column, audits_by_period
from gramtune.evaluation.classes import ClassTable
from gramtune.evaluation.core import Evaluation
from gramtune.evaluation.examples import MistakeTable, mistake_table
from gramtune.evaluation.ngrams import NgramFilter, NgramTable, ngram_table
from gramtune.evaluation.reliability import Reliability, reliability
from gramtune.evaluation.result import EvaluatedResult
from gramtune.evaluation.whole_words import WholeWords
from gramtune.metrics.bootstrap import Estimate
from gramtune.metrics.numbers import ranks
from gramtune.model.explanation import Evidence
from gramtune.tasks.regression import Regression

RankPairs = tuple[list[float], list[float]]
"""The documents' gold ranks, and their predicted ranks."""


@dataclass(frozen=True)
class Analysis:
    """What the report shows of a result's main evaluation. It holds no text, and each of its dicts is by target.

    Attributes:
        documents, groups: how many of each were scored.
        estimates: the study's metric with its resamples, for paired differences between results.
        spreads: for numbers, the standard deviation of the predictions divided by that of the gold values.
    """

    on_test: bool
    documents: int
    groups: int
    estimates: dict[str, Estimate]
    ranks: dict[str, RankPairs]
    classes: dict[str, ClassTable]
    reliability: dict[str, Reliability]
    audits: list[Audit]
    ngrams: list[NgramTable]
    mistakes: dict[str, MistakeTable]
    spreads: dict[str, float] = field(default_factory=dict)

    def standard_error(self, target: str) -> float:
        """The standard error of the study's metric. A target that is not scored gets the mean of the others."""
        estimates = [self.estimates[target]] if target in self.estimates else self.estimates.values()
        return float(np.mean([np.std(estimate.resampled) for estimate in estimates]))


def analyse(
    evaluated: EvaluatedResult, strongest: Sequence[Evidence], may_quote: NgramFilter | None, words: WholeWords
) -> Analysis:
    """Analyse the test predictions, or the out-of-fold predictions if there is no labelled test set.

    Args:
        strongest: the model's strongest n-grams.
        may_quote: which n-grams the examples of mistakes may show. With None they quote nothing.
    """
    cv = evaluated.cv
    main = evaluated.main
    held_out = evaluated.held_out
    model = evaluated.fitted.model
    promises = model.steps.promises
    reliabilities = {}
    for target, scored in main.class_sets.items():
        if scored.probabilities is not None:
            reliabilities[target] = reliability(scored, held_out.class_sets[target], held_out.corpus.groups)
    return Analysis(
        on_test=main.on_test,
        documents=len(main.corpus),
        groups=int(main.corpus.groups.max()) + 1,
        estimates=main.estimates(cv.metric),
        ranks=_rank_pairs(main),
        classes=main.class_tables,
        reliability=reliabilities,
        audits=[
            *audits_by_column(cv.metric, promises, main, held_out),
            *audits_by_period(cv.metric, promises, main, held_out, cv.data),
        ],
        ngrams=[ngram_table(evidence, words) for evidence in strongest],
        mistakes={target: mistake_table(model, main, target, may_quote, words) for target in main.mistakes},
        spreads=_spreads(main),
    )


def _spreads(evaluation: Evaluation) -> dict[str, float]:
    if not evaluation.task.numeric:
        return {}
    spreads = {}
    for name, gold in evaluation.task.gold(evaluation.corpus).items():
        if name in evaluation.prediction.values and np.ptp(gold):
            spreads[name] = float(np.std(evaluation.prediction.values[name]) / np.std(gold))
    return spreads


def _rank_pairs(evaluation: Evaluation) -> dict[str, RankPairs]:
    task = evaluation.task
    if not isinstance(task, Regression):
        return {}
    pairs = {}
    for target in task.report_targets:
        gold_ranks = ranks(task.scoring.ranked_values(evaluation.corpus, target.name))
        predicted_ranks = ranks(evaluation.prediction.values[target.name])
        pairs[target.name] = (gold_ranks.tolist(), predicted_ranks.tolist())
    return pairs
