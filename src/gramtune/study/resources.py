"""How much memory a search needs, and how many workers the machine allows it."""

from typing import NamedTuple

from gramtune.machine import cores, memory_limit
from gramtune.processes import can_start_workers, forks
from gramtune.runtime.errors import InputError, warn
from gramtune.search.definition import VariantSearch
from gramtune.variants.compact.memory import compact_memory
from gramtune.variants.ngrams import NgramVariant

_BYTES_OF_LIBRARIES = 350e6
_BYTES_OF_A_FORK = 60e6
_USABLE_SHARE = 0.85
_MOST_OVERESTIMATE = 2
# A table that skips folds spends most of its time in one process, so further workers gain little for their memory.
_MOST_BYTES_OF_WORKERS_ON_FEW_FOLDS = 4e9


class Resources(NamedTuple):
    workers: int
    memory: float  # in bytes


def resources(search: VariantSearch, trials: int, asked_workers: int | None) -> Resources:
    """Raises an `InputError` if even one worker, or the number asked for, is forecast not to fit in memory."""
    if search.scores_compact_models and isinstance(search.variant, NgramVariant):
        needed = compact_memory(search.cv)
    else:
        needed = search.variant.memory(search.cv, trials)
    limit = memory_limit()
    shared = _BYTES_OF_LIBRARIES + needed.shared_bytes
    per_worker = _BYTES_OF_A_FORK + needed.worker_bytes
    if can_start_workers() and not forks():  # Each worker then loads the libraries and counts the texts by itself.
        per_worker = shared + needed.worker_bytes
    if shared + per_worker > limit:
        raise InputError(
            f"`{search.variant.name}` is forecast to need {(shared + per_worker) / 1e9:.1f} GB, over the memory limit "
            f"of {limit / 1e9:.1f} GB. Lower the highest `char_ngrams` and `word_ngrams` under [space], or use fewer "
            "rows."
        )

    workers = 1
    if can_start_workers():
        fitting = int((_USABLE_SHARE * limit - shared) / per_worker)
        if search.cv.data.skipped_folds:
            fitting = min(fitting, int(_MOST_BYTES_OF_WORKERS_ON_FEW_FOLDS / per_worker))
        workers = asked_workers or max(1, min(cores(), fitting))
    memory = shared + workers * per_worker
    if memory > limit:
        forecast = f"{workers:,} workers are forecast to need {memory / 1e9:,.1f} GB of {limit / 1e9:.1f} GB"
        if memory > _MOST_OVERESTIMATE * limit:
            most = int((limit - shared) / per_worker)
            raise InputError(f"{forecast}. Give --workers {most} or fewer, or leave --workers out.")
        warn(f"{forecast}. If the memory runs out, use fewer --workers.")
    return Resources(workers, memory)
