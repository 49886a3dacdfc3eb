"""Seeded simulations, on synthetic data, of what the scores and their intervals promise."""

from scipy.stats import sem

from benchmarks.measuring import print_table
from tests import simulations


def run(bench):
    truth, adjusted, plain, covered = simulations.biased_samples(300)
    best, nested = simulations.shuffled_studies(60, trials=50)
    optimistic, nested_blend = simulations.shuffled_blends(40, trials=6)
    rows = [
        ("bias-adjusted F1 of a biased sample", truth, adjusted),
        ("plain F1 of the same sample", truth, plain),
        ("coverage of the adjusted F1's interval", 0.95, covered),
        ("best CV score, shuffled labels", 0, best),
        ("nested score, shuffled labels", 0, nested),
        ("a blend's out-of-fold `mcc`, shuffled labels", 0, optimistic),
        ("its nested `mcc`", 0, nested_blend),
        ("coverage of the test interval, shuffled labels", 0.95, simulations.null_coverage(400, 1)),
        ("the same with groups of four like rows", 0.95, simulations.null_coverage(400, 4)),
    ]
    print_table(
        ["quantity", "should be", "mean ± standard error", "rounds"],
        [(name, ideal, f"{values.mean():.3f} ± {sem(values):.3f}", len(values)) for name, ideal, values in rows],
    )
    print_class_mean_coverage()


def print_class_mean_coverage():
    def cell(population, metric):
        score, difference = simulations.class_mean_coverage(400, population, metric).mean(axis=0)
        return f"{score:.2f}, {difference:.2f}"

    rows = []
    for name, population in simulations.POPULATIONS.items():
        rows.append((name, *(cell(population, metric) for metric in simulations.CLASS_MEANS)))
    rows.append(("60 labels with a long tail, 300 rows", cell(simulations.SPARSE_LABELS, "macro-f1"), "", ""))
    print_table(["coverage of a score, and of a difference", *simulations.CLASS_MEANS], rows)
