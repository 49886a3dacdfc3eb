"""The blend: diverse trials of several variants, weighted, calibrated and decided by their out-of-fold outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.metrics.registry import Direction, Metric
from gramtune.model.combiners import MemberOutput
from gramtune.model.ensemble import OutputSteps
from gramtune.results.exact import Refitter
from gramtune.results.recipe import Recipe, RecipeMember, Trials, with_calibration, with_decision_rules
from gramtune.studyfile.space import Choice, Space, searched
from gramtune.tasks.calibration import SmoothLoss
from gramtune.tasks.splitting import StudyData
from gramtune.variants.cross_validation import TrialResult, best_trials

BLEND = "blend"
CANDIDATES_PER_STUDY = 4
_ROUNDS = 20
_SHORTLIST_SHARE, SHORTEST_SHORTLIST = 0.25, 8


class Candidate(NamedTuple):
    """A trial that the blend may use, with its out-of-fold output. Its member has no weights yet."""

    member: RecipeMember
    rank: int
    output: MemberOutput


def candidates_of(refitter: Refitter, trials: Trials) -> list[Candidate]:
    """A few good but diverse trials of each of a variant's Optuna studies, the best one first."""
    cv = refitter.cv
    ranked = [
        (RecipeMember(refitter.variant.name, target, trial, {}), rank)
        for target, finished in trials.items()
        for rank, trial in enumerate(diverse_trials(finished, cv.space, cv.metric.direction))
    ]
    outputs = refitter.out_of_fold([member.spec for member, _ in ranked])
    return [Candidate(*pair, output) for pair, output in zip(ranked, outputs, strict=True)]


def blend_recipe(data: StudyData, metric: Metric, candidates: Sequence[Candidate]) -> Recipe:
    """Each target gets its own weights. No step reads anything but the tuning documents."""
    task, weights = data.task, [dict[str, float]() for _ in candidates]
    for name in (name for target in task.report_targets for name in target.targets):
        teams, loss = _teams(candidates, name), SmoothLoss.of(task, data.validated, name)
        scores = [np.sum([candidates[at].output.linear_scores(name, task) for at in team], axis=0) for team in teams]
        for team, weight in zip(teams, blend_weights(scores, loss), strict=True):
            for at in team if weight else ():
                weights[at][name] = float(weight)

    chosen = sorted((at for at in range(len(candidates)) if weights[at]), key=lambda at: -max(weights[at].values()))
    outputs = [(candidates[at].output, weights[at]) for at in chosen]
    steps = with_calibration(OutputSteps("sum"), task, data.validated, outputs)
    steps = with_decision_rules(steps, data, outputs, metric)
    members = [candidates[at].member._replace(weights=weights[at]) for at in chosen]
    return Recipe(task, members, steps, steps.apply(task, outputs))


def blend_weights(scores: Sequence[Array], loss: SmoothLoss) -> Array:
    """The weights, which sum to 1, of some models' (documents, columns) out-of-fold `scores`."""
    # Variants score on different scales, so each is calibrated before the selection compares them.
    calibrations = [loss.calibration(model_scores) for model_scores in scores]
    factors = np.array([calibration.matrix[0, 0] for calibration in calibrations])
    calibrated = [
        factor * model_scores + calibration.intercepts
        for factor, model_scores, calibration in zip(factors, scores, calibrations, strict=True)
    ]
    shares = greedy_weights(calibrated, loss)
    weights = shares * factors if shares @ factors > 0 else shares
    return np.asarray(weights / weights.sum())


def greedy_weights(scores: Sequence[Array], loss: SmoothLoss) -> Array:
    """Ensemble selection with replacement (Caruana et al. 2004): keep adding the model that lowers the loss most.

    Returns each model's share of the picks, as they stood in the round with the lowest loss.
    """
    counts, total = np.zeros(len(scores)), np.zeros_like(scores[0])
    best_loss, best_shares = np.inf, counts
    for size in range(1, _ROUNDS + 1):
        losses = [loss((total + model_scores) / size) for model_scores in scores]
        pick = int(np.argmin(losses))
        counts[pick] += 1
        total += scores[pick]
        if size == 1 or losses[pick] < best_loss * (1 - 1e-9):
            best_loss, best_shares = losses[pick], counts / size
    return best_shares


def diverse_trials(trials: Sequence[TrialResult], space: Space, direction: Direction) -> list[TrialResult]:
    """Take the best trial, then keep adding the shortlisted trial that is furthest from all those taken."""
    shortlist = best_trials(trials, direction, max(round(_SHORTLIST_SHARE * len(trials)), SHORTEST_SHORTLIST))
    chosen, nearest = [0], np.full(len(shortlist), np.inf)
    while len(chosen) < min(CANDIDATES_PER_STUDY, len(shortlist)):
        nearest = np.minimum(nearest, [_distance(trial, shortlist[chosen[-1]], space) for trial in shortlist])
        chosen.append(int(nearest.argmax()))
    return [shortlist[at] for at in chosen]


def _distance(first: TrialResult, second: TrialResult, space: Space) -> float:
    """The sum over the parameters of how far apart they are, as a share of their range. A choice counts one half."""
    total = 0.0
    for name in searched(space):
        dimension, values = space[name], [trial.params[name] for trial in (first, second)]
        if isinstance(dimension, Choice):
            total += 0.5 * (values[0] != values[1])
        else:
            total += float(np.ptp(dimension.places(values)))
    return total


def _teams(candidates: Sequence[Candidate], name: str) -> list[list[int]]:
    """The places of the candidates that together predict a target.

    That is usually one candidate. But a variant with a study for each target predicts their sum with a team of one
    candidate from each study.
    """
    direct = [at for at, candidate in enumerate(candidates) if name in candidate.member.target.targets]
    teams = [[at] for at in direct]
    if all(name not in candidate.output.task.targets for candidate in candidates):
        by_rank: dict[tuple[str, int], list[int]] = {}
        for at, candidate in enumerate(candidates):
            if at not in direct:
                by_rank.setdefault((candidate.member.variant, candidate.rank), []).append(at)
        teams += [team for team in by_rank.values() if len(team) == len(candidates[team[0]].output.task.targets)]
    return teams
