"""How much memory a study needs, and how many workers the machine allows it."""

from typing import NamedTuple

from gramtune.errors import InputError, warn
from gramtune.machine import cores, memory_limit
from gramtune.processes import can_start_workers, forks
from gramtune.search.definition import VariantSearch
from gramtune.study.study import Study

_BYTES_OF_LIBRARIES = 350e6
_BYTES_OF_A_FORK = 60e6
_MOST_OVERESTIMATE = 2


class Resources(NamedTuple):
    workers: int
    memory: float


def resources(study: Study, search: VariantSearch) -> Resources:
    """Raises an `InputError` if even one worker, or the number asked for, is forecast not to fit in memory."""
    cost = search.variant.memory(search.cv, study.file.trials)
    limit = memory_limit()
    shared = _BYTES_OF_LIBRARIES + cost.shared_bytes
    each = _BYTES_OF_A_FORK + cost.worker_bytes
    if can_start_workers() and not forks():  # Each worker then loads the libraries and counts the texts by itself.
        each = shared + cost.worker_bytes
    if shared + each > limit:
        raise InputError(
            f"`{search.variant.name}` is forecast to need {(shared + each) / 1e9:.1f} GB, over the memory limit of "
            f"{limit / 1e9:.1f} GB. Lower the highest `char_ngrams` and `word_ngrams` under [space], or use fewer rows."
        )
    workers = study.options.workers or max(1, min(cores(), int((0.85 * limit - shared) / each)))
    workers = workers if can_start_workers() else 1
    if (memory := shared + workers * each) > limit:
        forecast = f"{workers:,} workers are forecast to need {memory / 1e9:,.1f} GB of {limit / 1e9:.1f} GB"
        if memory > _MOST_OVERESTIMATE * limit:
            raise InputError(f"{forecast}. Give --workers {int((limit - shared) / each)} or fewer, or leave it out.")
        warn(f"{forecast}. If the memory runs out, use fewer --workers.")
    return Resources(workers, memory)
