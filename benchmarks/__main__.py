"""`make bench`: run some parts, each in an empty folder, and print their tables as Markdown."""

import argparse
import contextlib
import os
import platform
import re
import tempfile
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import optuna
from threadpoolctl import threadpool_limits

from benchmarks.measuring import Bench, compile_kernels
from gramtune.machine import cores
from tests.support import CORPORA

SPEED = ["ridge", "svm", "counting", "words"]
FULL = [
    *SPEED,
    "own_variant",
    "racing",
    "task2",
    "svm_workers",
    "samplers",
    "portfolio",
    "to_model",
    "large_table",
    "ngram_cut",
    "time_limits",
    "storage",
    "scale",
    "word_vectors",
    "embeddings",
    "distilling",
    "dense_svm",
    "blend",
    "serving",
    "forecasts",
    "workers",
    "mishaps",
    "honesty",
    "few_rows",
    "rewritten_texts",
    "later_texts",
    "promises",
    "suspects",
    "labelling",
    "screening",
]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(FULL)}")
    parser.add_argument("--quick", action="store_true", help=f"run {', '.join(SPEED)} on a small share of the work")
    parser.add_argument("--full", action="store_true", help="run all parts")
    parser.add_argument("--data", type=Path, default=CORPORA, help="the folder that holds a folder for each corpus")
    parser.add_argument(
        "--keep", type=Path, help="a new folder to work in, so that `blend` reuses earlier parts' studies"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(FULL):
        parser.error(f"there is no part {unknown.pop()!r}; choose from {', '.join(FULL)}")

    os.environ.pop("GRAMTUNE_STORAGE", None)  # A benchmark must never write to the user's database.
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    bench = Bench(arguments.data.resolve(), arguments.quick)
    print(describe_machine() + "\nThis is the quick form: its ratios are not those of the whole corpora." * bench.quick)
    compile_kernels()
    for name in arguments.parts or (FULL if arguments.full else SPEED):
        started = time.monotonic()
        part = import_module(f"benchmarks.{name}")
        print(f"\n## {name}: {part.__doc__}", flush=True)
        with empty_folder(arguments.keep), threadpool_limits(1):
            part.run(bench)
        print(f"\nThis part took {time.monotonic() - started:.0f} s.", flush=True)


def describe_machine():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("scikit-learn", "optuna", "numba", "numpy"))
    processor = model[1] if model else platform.machine()
    return f"{cores()} cores of {processor}; Python {platform.python_version()}, {libraries}"


@contextlib.contextmanager
def empty_folder(kept=None):
    if kept:
        kept.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(kept or folder):
        yield


if __name__ == "__main__":
    main()
