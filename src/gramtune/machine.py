"""The cores and the memory that this process may use."""

import math
import sys
from contextlib import suppress
from pathlib import Path


def cores() -> int:
    """joblib knows the affinity and a container's quota, but not the quota of a cluster job's nested control group."""
    import joblib

    count: int = joblib.cpu_count()
    for quota, period, *_ in _control_group_values("cpu.max"):
        if quota.isdigit():
            count = min(count, math.ceil(int(quota) / int(period)))
    return count


def memory_limit() -> float:
    """The least of the machine's memory, a container's or cluster job's limit, and `ulimit -v`."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory.limit_in_bytes"):
        limits += [int(value) for value, *_ in _control_group_values(name) if value.isdigit()]
    if sys.platform != "win32":
        import resource

        limits += [limit for limit in resource.getrlimit(resource.RLIMIT_AS)[:1] if limit > 0]
    return float(min(limits))


def _control_group_values(name: str) -> list[list[str]]:
    """The fields of the file `name` in each of this process's Linux control groups and their ancestors."""
    values = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            for folder in (Path(group), *Path(group).parents):
                if (path := Path("/sys/fs/cgroup", controller, folder.relative_to("/"), name)).is_file():
                    values.append(path.read_text().split())
    return values
