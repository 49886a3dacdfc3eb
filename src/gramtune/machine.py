"""The cores and the memory that this process may use."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

_OWN_GROUPS = Path("/proc/self/cgroup")
_ALL_GROUPS = Path("/sys/fs/cgroup")


def cores() -> int:
    """How many cores may be used. joblib knows the affinity and a container's quota, but not a cluster's limits."""
    import joblib

    counts: list[int] = [joblib.cpu_count()]
    if granted := _slurm_cores():
        counts.append(granted)
    for folder in _control_groups():
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            numbers = _positive_numbers(folder, *names)
            if len(numbers) == 2:
                quota, period = numbers
                counts.append(math.ceil(quota / period))
    return min(counts)


def memory_limit() -> float:
    """The least of the machine's memory, a container's or cluster's limit, and `ulimit -v`."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for folder in _control_groups():
        # Above memory.high nothing is killed, but the kernel slows the processes to a crawl.
        limits += _positive_numbers(folder, "memory.max", "memory.high", "memory.limit_in_bytes")
    megabytes = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm_cores()
    if megabytes:
        limits.append(megabytes * 2**20)
    if sys.platform != "win32":
        import resource

        soft_limit, _ = resource.getrlimit(resource.RLIMIT_AS)
        if soft_limit > 0:
            limits.append(soft_limit)
    return float(min(limits))


def _slurm(name: str) -> int:
    """What SLURM has granted, or 0 for no limit. Not every cluster enforces it with a control group."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _slurm_cores() -> int:
    return _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")


def _control_groups() -> set[Path]:
    """The folders where this process's Linux control groups and their ancestors may be."""
    folders = set()
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            # In cgroup v1, the folder of `cpu,cpuacct` has that name or a link for each controller. In v2 it has none.
            for name in (controllers, *controllers.split(",")):
                for path in (Path(group), *Path(group).parents):
                    folders.add(_ALL_GROUPS / name / path.relative_to("/"))
    return folders


def _positive_numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in those of the files that exist. `max` and -1 mean no limit, and are left out."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return [int(word) for word in words if word.isdecimal() and int(word)]
