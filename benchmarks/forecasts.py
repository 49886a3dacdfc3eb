"""What `gramtune check` forecasts, beside what `gramtune run` then takes."""

from benchmarks.measuring import gramtune, print_table
from gramtune.api.experiment import Experiment
from gramtune.api.forecast import forecast
from gramtune.api.options import Options

CASES = [
    ("merlin", "ridge", 4000),
    ("drama-speakers", "ridge", 4000),
    ("germeval2018", "svm", 100),
    ("crisislex", "svm", 30),
    ("crisislex", "svm-hierarchical", 30),
    ("goemotions", "word-logistic", 100),
    ("goemotions", "word-forest", 10),
    ("drama-speeches", "svm", 2),
]


def run(bench):
    rows = []
    for corpus, variant, trials in CASES:
        experiment = Experiment.open(bench.study_file(corpus), Options(trials, [variant]))
        expected = forecast(experiment, experiment.job(experiment.variants[0]))
        usage = gramtune("run", experiment.label, "--variant", variant, "--trials", trials)
        seconds, memory = expected.seconds(trials), expected.memory / 1e9
        rows.append((f"{corpus}, `{variant}`", trials, seconds, usage.wall, memory, usage.memory))
    print_table(["study", "trials", "forecast s", "taken", "forecast GB", "taken"], rows)
