"""Check an environment that has only gramtune_runtime: its size, the cost of a first answer, and a release's answers.

`.ci/runtime` runs this with that environment's Python. The argument is a folder of fixtures.
"""

import json
import subprocess
import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

import gramtune_runtime

MODEL = "models/precision.blend.gramtune"
FIRST_ANSWER = """
import re, sys, time, gramtune_runtime
gramtune_runtime.load(sys.argv[1]).predict(["The printer is on fire"])
print(time.thread_time(), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def main(release):
    assert {package.name for package in distributions()} == {"gramtune-runtime", "numpy"}
    files = [path for path in Path(sysconfig.get_path("purelib")).rglob("*") if path.is_file()]
    installed_megabytes = sum(path.stat().st_size for path in files) / 1e6

    # Other checks run at the same time, so this takes the least CPU time of some runs, and not the time on the clock.
    command = [sys.executable, "-I", "-c", FIRST_ANSWER, release / MODEL]
    seconds, kibibytes = min(tuple(map(float, subprocess.check_output(command).split())) for _ in range(3))
    megabytes = kibibytes * 1024 / 1e6
    print(f"{installed_megabytes:.0f} MB installed; a first answer takes {seconds:.2f} s and {megabytes:.0f} MB.")
    assert installed_megabytes < 120
    assert seconds < 0.3
    assert megabytes < 60

    rows = [json.loads(line) for line in (release / "test.jsonl").read_text(encoding="utf-8").splitlines()]
    stored = json.loads((release / "expected/predictions.json").read_text(encoding="utf-8"))[MODEL]["columns"]
    model = gramtune_runtime.load(release / MODEL)
    (target,) = model.classes
    assert model.predict(rows) == stored[f"predicted_{target}"]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
