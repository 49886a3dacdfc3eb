"""What `gramtune check` forecasts, beside what `gramtune run` then takes. No study here was used to set it."""

import time
from pathlib import Path

from benchmarks.cases import CASES
from benchmarks.measuring import gramtune, print_table
from gramtune.plan.making import make_plan
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.study.checks import check_data
from gramtune.study.forecast import forecast, measure
from gramtune.study.resources import resources

STUDIES = [
    ("drama-speakers", "ridge", 4000, ""),
    ("merlin", "ridge-factored", 200, 'sampler = "tpe"'),
    ("germeval2018", "svm-hierarchical", 200, "race = true"),
    ("crisislex", "nb-svm-independent", 10, ""),
    ("goemotions", "word-svm", 40, ""),
    ("goemotions-28", "svm", 4, ""),
]
WITH_THE_DEFAULTS = ["germeval2018-fine", "crisislex"]


def run(bench):
    rows = []
    for corpus, variant, trials, key in STUDIES:
        source = bench.study_file(corpus)
        lines = [
            line for line in source.read_text().splitlines() if not line.startswith(("variants", "blend", "embed"))
        ]
        Path("study.toml").write_text("\n".join([f'variants = ["{variant}"]', key, *lines]))
        title = f"{corpus}, `{variant}`" + f", `{key}`" * bool(key)
        rows.append((title, *compared("study.toml", trials, source.parent)))
    for case in (case for case in CASES if case.name in WITH_THE_DEFAULTS):
        case.init(bench, name := f"{case.name}-defaults")
        rows.append((f"{case.name}, `init`'s blend", *compared(f"{name}.toml", None, Path())))
    print_table(["study", "trials", "forecast s", "taken", "taken ÷ forecast", "forecast GB", "taken"], rows)


def compared(path, trials, data):
    settings = load_settings(path, Options(trials, data=data))
    plan = make_plan(settings)
    check_data(plan)
    seconds = time.monotonic() - settings.options.started
    seconds += forecast(settings, plan.searches, measure(settings, plan.searches)).total
    budget = ["--trials", trials] if trials else []
    memory = max(resources(search, settings.file.trials, None).memory for search in plan.searches)
    usage = gramtune("run", path, *budget, "--data", data)
    return trials or "as many as pay", seconds, usage.wall, usage.wall / seconds, memory / 1e9, usage.memory
