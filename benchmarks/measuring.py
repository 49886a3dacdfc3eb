"""Stopwatches for commands and for code, and the tables that they fill."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil

from gramtune.machine import cores
from gramtune.plan.making import make_plan
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.search.storage import catalogue
from tests.support import GRAMTUNE, table


class Bench(NamedTuple):
    data: Path
    quick: bool

    def study_file(self, corpus):
        if not (path := self.data / corpus / "study.toml").is_file():
            sys.exit(f"There is no {path}. docs/benchmarks.md describes the corpora; name their folder with DATA=.")
        return path

    def dataset(self, corpus):
        """The corpus with its texts as they were written, so that a peer does not get gramtune's normalising."""
        path = self.study_file(corpus)
        keys = tomllib.loads(path.read_text())
        keys["data"]["normalize"] = "none"
        # Only the texts are wanted, so a corpus whose study names an encoder must not need one here.
        keys["data"].pop("embeddings", None)
        keys["variants"] = keys["variants"][:1]
        plan = make_plan(load_settings(keys, Options(data=path.parent)))
        return plan.searches[0].cv.data.dataset

    def excerpt(self, corpus, documents, variant, settings):
        """A study file of a corpus's first documents, with `settings` after its `[data]` keys."""
        first = self.dataset(corpus).tuning.take(np.arange(documents))
        pd.DataFrame({"text": first.texts} | first.targets).to_csv("train.csv", index=False)
        keys = f'train = "train.csv"\ntext = "text"\ntargets = {list(first.targets)}'
        Path("study.toml").write_text(
            f'name = "{corpus}"\nvariants = ["{variant}"]\nsampler = "random"\n[data]\n{keys}\n{settings}\n'
        )
        return Path("study.toml")


class Usage(NamedTuple):
    """Of a command with all its processes. `memory` is their largest total, in GB, with shared pages counted once."""

    cpu: float
    wall: float
    memory: float


def gramtune(*arguments, status=0, command=GRAMTUNE):
    started = time.monotonic()
    memory = 0
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([*command, *map(str, arguments)], stdout=log, stderr=log)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            before = time.thread_time()
            with suppress(psutil.Error):
                family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
                memory = max(memory, sum(member.memory_full_info().pss for member in family))
            # Reading the pages of a large process is slow, and must not take a core from the command.
            time.sleep(max(min(0.25, (time.monotonic() - started) / 50), 10 * (time.thread_time() - before)))
        _, wait_status, usage = ended
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        log.seek(0)
        assert process.returncode == status, log.read()
    # Sampling can miss a short peak, which the kernel's record of the largest process does not.
    # That record starts at the size of this process, from which the command was forked.
    peak = 1024 * usage.ru_maxrss * (usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return Usage(usage.ru_utime + usage.ru_stime, time.monotonic() - started, max(memory, peak) / 1e9)


def compile_kernels():
    """numba compiles each kernel once for each installation and width of lanes, which is not what is measured."""
    classes = {f"of_{count}": [f"c{row % count}" for row in range(200)] for count in (2, 4, 8, 16, 32)}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        table(200).assign(**classes).to_csv("train.csv", index=False)
        gramtune("init", "train.csv", "--text", "text", "--target", *classes)
        gramtune("run", "study.toml", "--trials", 1, "--workers", 1)
        gramtune("run", "task1", "--trials", 2)


def timed(function, *arguments, **keywords):
    """The CPU seconds of a call, and its result."""
    started = time.process_time()
    result = function(*arguments, **keywords)
    return time.process_time() - started, result


def side_by_side(function, cases):
    """Run the cases on all cores, so that a baseline shares the memory bus just as gramtune's workers do."""
    with ProcessPoolExecutor(cores(), multiprocessing.get_context("fork")) as pool:
        return list(pool.map(function, *zip(*cases, strict=True)))


def search_of(study_file, variant, data=None):
    plan = make_plan(load_settings(study_file, Options(variants=[variant], data=data)))
    return plan.searches[0]


def stored_history(name):
    with Options().database() as database:
        (study,) = catalogue.studies_under(database, name)
        return catalogue.history(database, study)


def stored_results(name):
    return sorted(stored_history(name).finished, key=lambda trial: trial.slot)


def print_table(header, rows):
    print()
    for cells in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(_shown, cells)) + " |", flush=True)


def _shown(cell):
    if isinstance(cell, str):
        return cell
    return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
