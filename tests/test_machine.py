"""The limits of a machine with 64 cores and 256 GiB, whose control groups are fake folders."""

import os
import resource
from types import SimpleNamespace

import joblib
import psutil
import pytest

from gramtune import machine

GIB = 2**30


@pytest.fixture(autouse=True)
def _large_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=256 * GIB))
    monkeypatch.setattr(resource, "getrlimit", lambda _: (-1, -1))
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_ALL_GROUPS", tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


def quota(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("groups", "files", "cores", "gibibytes"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3, 256),
        ("0::/job/step", {"job/memory.max": 8 * GIB, "job/step/memory.high": "max"}, 64, 8),
        ("0::/job", {"job/memory.max": 8 * GIB, "job/memory.high": 6 * GIB}, 64, 6),
        ("0::/job", {"other/memory.max": GIB, "job/cpu.max": "9900000 100000"}, 64, 256),
        ("1:cpu:/job", quota("cpu/job", 50_000), 1, 256),
        ("1:cpu:/job", quota("cpu/job", -1), 64, 256),
        ("1:cpu,cpuacct:/job/step", quota("cpu,cpuacct/job", 400_000) | quota("cpu,cpuacct/job/step", -1), 4, 256),
        ("1:cpuacct,cpu:/job", quota("cpu/job", 200_000), 2, 256),
        ("1:cpu,cpuacct:/docker/only-the-host-sees-this", quota("cpu,cpuacct", 200_000), 2, 256),
        ("2:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 4 * GIB}, 64, 4),
        ("2:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, 64, 256),
    ],
)
def test_control_groups(tmp_path, groups, files, cores, gibibytes):
    for name, content in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert (machine.cores(), machine.memory_limit()) == (cores, gibibytes * GIB)


@pytest.mark.parametrize(
    ("variables", "cores", "gibibytes"),
    [
        ({}, 64, 256),
        ({"CPUS_PER_TASK": 8, "CPUS_ON_NODE": 16, "MEM_PER_NODE": 32768}, 8, 32),
        ({"CPUS_PER_TASK": 8, "CPUS_ON_NODE": 16, "MEM_PER_CPU": 2048}, 8, 16),
        ({"CPUS_ON_NODE": 16, "MEM_PER_CPU": 2048}, 16, 32),
        ({"CPUS_ON_NODE": 128, "MEM_PER_NODE": 0}, 64, 256),
        ({"CPUS_PER_TASK": "", "CPUS_ON_NODE": "many", "MEM_PER_CPU": 2048}, 64, 256),
    ],
)
def test_slurm_without_control_groups(monkeypatch, variables, cores, gibibytes):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (machine.cores(), machine.memory_limit()) == (cores, gibibytes * GIB)
