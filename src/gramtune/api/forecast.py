"""How long a study will take, how much memory it needs, and how many workers the machine allows."""

import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import joblib
import psutil

from gramtune.api.experiment import Experiment
from gramtune.ensemble.blend import CANDIDATES_A_STUDY
from gramtune.errors import InputError
from gramtune.search.job import Job

_BYTES_OF_LIBRARIES = 350e6
_BYTES_OF_A_FORK = 60e6
_SECONDS_TO_STORE_A_TRIAL = 0.011
_SECONDS_TO_START_AND_REPORT = 8


class Forecast(NamedTuple):
    workers: int
    memory: float
    fixed_seconds: float
    seconds_a_slot: float

    def seconds(self, trials: int) -> float:
        return self.fixed_seconds + trials * self.seconds_a_slot


def forecast(experiment: Experiment, job: Job) -> Forecast:
    """By the variant's cost model, whose constants are those of the machine in docs/benchmarks.md."""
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
    candidates = min(CANDIDATES_A_STUDY, file.trials) if file.blend else 1
    members = min(file.ensemble, file.trials) + (candidates - 1) / 2
    fits = studies * (rounds * members + candidates * problem.data.fold_count / 2) / parallel
    fixed = _SECONDS_TO_START_AND_REPORT + cost.preparation_seconds / math.sqrt(parallel) + fits * cost.fit_seconds
    slot = studies * (cost.trial_seconds / parallel + _SECONDS_TO_STORE_A_TRIAL)
    return Forecast(workers, shared + workers * each, fixed, slot)


def cores() -> int:
    """joblib knows the affinity and a container's quota, but not the quota of a cluster job's nested control group."""
    count: int = joblib.cpu_count()
    for quota, period, *_ in _control_group_values("cpu.max"):
        if quota.isdigit():
            count = min(count, math.ceil(int(quota) / int(period)))
    return count


def memory_limit() -> float:
    """The least of the machine's memory, a container's or cluster job's limit, and `ulimit -v`."""
    limits = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory.limit_in_bytes"):
        limits += [int(value) for value, *_ in _control_group_values(name) if value.isdigit()]
    if sys.platform != "win32":
        import resource

        limits += [limit for limit in resource.getrlimit(resource.RLIMIT_AS)[:1] if limit > 0]
    return float(min(limits))


def _control_group_values(name: str) -> list[list[str]]:
    """The words of that file in this process's Linux control groups, and in those above them."""
    values = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            for folder in (Path(group), *Path(group).parents):
                if (path := Path("/sys/fs/cgroup", controller, folder.relative_to("/"), name)).is_file():
                    values.append(path.read_text().split())
    return values
