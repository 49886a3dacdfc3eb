"""Which trials a blend may use."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gramtune.runtime.features import FeatureConfig
from gramtune.search.definition import VariantSearch
from gramtune.search.record import SearchRecord
from gramtune.studyfile.space import Choice, Space, searched
from gramtune.training.select import Selection
from gramtune.variants.cross_validation import TrialResult, best_trials
from gramtune.variants.linear import LinearVariant

CANDIDATES_PER_STUDY = 3  # Out of fold, a fourth gained under 0.001.
SHORTEST_SHORTLIST = 8
_SHORTLIST_SHARE = 0.25


class Candidate(NamedTuple):
    """A trial of the Optuna study named `study`, which the blend may use for `target`."""

    search: VariantSearch
    study: str
    trial: TrialResult
    target: str


def choose_candidates(selections: Sequence[Selection], targets: Sequence[str], per_study: int) -> Iterator[Candidate]:
    """Up to `per_study` good trials of each Optuna study that differ from each other, the best first."""
    by_task = defaultdict[str, list[Selection]](list)
    for selection in selections:
        by_task[selection.search.cv.task.name].append(selection)
    for selection in selections:
        search = selection.search
        weighting = _best_weighting(by_task[search.cv.task.name])
        for target, record in selection.records.items():
            # The trials that were tuned for one part of a sum are fitted for the sum itself.
            names = [name for name in targets if name in target.targets] or targets
            trials = _with_weighting(search, record.trials, weighting)
            for trial in _diverse_trials(trials, record, search.cv.space, per_study):
                for name in names:
                    yield Candidate(search, record.name, trial, name)


def _best_weighting(selections: Sequence[Selection]) -> FeatureConfig | None:
    """The config of the best n-gram trial. Where the targets are tuned apart, the first target decides."""
    best: list[tuple[float, FeatureConfig]] = []
    first_target = None
    for selection in selections:
        variant = selection.search.variant
        for target, record in selection.records.items():
            (trial,) = record.best(1)
            config = variant.feature_config(trial.params) if isinstance(variant, LinearVariant) else None
            if config and first_target in (None, target.targets):
                first_target = target.targets
                best.append((selection.search.cv.metric.sign * trial.score, config))
    return max(best, key=lambda entry: entry[0])[1] if best else None


def _with_weighting(
    search: VariantSearch, trials: Sequence[TrialResult], weighting: FeatureConfig | None
) -> list[TrialResult]:
    """The trials that can be added up with those of this case, tokens and tf-idf.

    If no trial matches, all are returned with these settings in place of their own, provided the variant has them.
    Their scores are then still those of the settings that were searched.
    """
    variant = search.variant
    if not (weighting and isinstance(variant, LinearVariant)) or variant.dense_inputs or variant.reads_word_vectors:
        return list(trials)
    matching = []
    changed = []
    for trial in trials:
        params = variant.with_weighting(trial.params, weighting)
        if params == trial.params:
            matching.append(trial)
        elif params is not None:
            changed.append(trial._replace(params=params))
    return matching or changed


def _diverse_trials(trials: Sequence[TrialResult], record: SearchRecord, space: Space, count: int) -> list[TrialResult]:
    """Take the best trial, then keep adding the shortlisted trial that is furthest from all those taken."""
    size = max(round(_SHORTLIST_SHARE * len(trials)), SHORTEST_SHORTLIST)
    shortlist = best_trials(trials, record.direction, size)
    chosen = shortlist[:1]
    distances = np.full(len(shortlist), np.inf)
    while len(chosen) < min(count, len(shortlist)):
        distances = np.minimum(distances, [_distance(trial, chosen[-1], space) for trial in shortlist])
        chosen.append(shortlist[int(distances.argmax())])
    return chosen


def _distance(first: TrialResult, second: TrialResult, space: Space) -> float:
    """The sum over the parameters of how far apart they are, as a share of their range. A choice counts one half."""
    total = 0.0
    for name in searched(space):
        dimension = space[name]
        values = [trial.params[name] for trial in (first, second) if name in trial.params]
        if isinstance(dimension, Choice) or len(values) < 2:
            total += 0.5 * (first.params.get(name) != second.params.get(name))
        else:
            total += float(np.ptp(dimension.places(values)))
    return total
