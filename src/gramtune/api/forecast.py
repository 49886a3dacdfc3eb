"""How long a study will take, how much memory it needs, and how many workers the machine allows."""

import math
from typing import NamedTuple

from gramtune.api.experiment import Experiment
from gramtune.ensemble.blend import CANDIDATES_PER_STUDY
from gramtune.errors import InputError
from gramtune.machine import cores, memory_limit
from gramtune.search.job import Job

_BYTES_OF_LIBRARIES = 350e6
_BYTES_OF_A_FORK = 60e6
_SECONDS_TO_STORE_A_TRIAL = 0.011
_SECONDS_TO_START_AND_REPORT = 8


class Forecast(NamedTuple):
    workers: int
    memory: float
    fixed_seconds: float
    seconds_per_slot: float
    embedding_seconds: float

    def seconds(self, trials: int) -> float:
        return self.fixed_seconds + trials * self.seconds_per_slot


def forecast(experiment: Experiment, job: Job) -> Forecast:
    """Apply the variant's cost model, which was measured on the machine in docs/benchmarks.md."""
    file, problem, dataset = experiment.file, job.problem, job.problem.data.dataset
    cost, limit = job.variant.cost(problem, file.trials), memory_limit()
    shared, each = _BYTES_OF_LIBRARIES + cost.shared_bytes, _BYTES_OF_A_FORK + cost.worker_bytes
    if shared + each > limit:
        raise InputError(
            f"`{job.variant.name}` is forecast to need {(shared + each) / 1e9:.1f} GB, over the memory limit of "
            f"{limit / 1e9:.1f} GB. Lower the highest `char_ngrams` and `word_ngrams` under [space], or use fewer rows."
        )
    workers = experiment.options.workers or max(1, min(cores(), int((0.85 * limit - shared) / each)))
    parallel, studies = min(workers, cores()), len(problem.targets)

    rounds = (2 if dataset.dev else 1) * (2 if file.adapt and job.variant.adapts else 1)
    candidates = min(CANDIDATES_PER_STUDY, file.trials) if file.blend else 1
    members = min(file.ensemble, file.trials) + (candidates - 1) / 2
    fits = studies * (rounds * members + candidates * problem.data.fold_count / 2) / parallel
    fixed = _SECONDS_TO_START_AND_REPORT + cost.preparation_seconds / math.sqrt(parallel) + fits * cost.fit_seconds
    fixed += cost.embedding_seconds
    slot = studies * (cost.trial_seconds / parallel + _SECONDS_TO_STORE_A_TRIAL)
    return Forecast(workers, shared + workers * each, fixed, slot, cost.embedding_seconds)
