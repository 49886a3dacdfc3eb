"""What a race of 4,000 `svm` trials would take on all of drama-speeches, extrapolated from its first 20 minutes."""

from benchmarks.measuring import gramtune, print_table, stored_history
from benchmarks.racing import fits, raced
from benchmarks.svm import ROWS, SPACE

TRIALS, SECONDS = 4000, 1200


def run(bench):
    flags = ["--variant", "svm", "--trials", TRIALS]
    small = gramtune("worker", raced(bench.excerpt("drama-speeches", ROWS, "svm", SPACE)), *flags, "--name", "small")
    study = bench.study_file("drama-speeches")
    flags += ["--data", study.parent, "--name", "large", "--timeout", SECONDS]
    large = gramtune("worker", raced(study), *flags, status=3)

    races = {"20,000 rows, to the end": stored_history("small/svm"), "all rows, stopped": stored_history("large/svm")}
    print_table(
        ["race", "finished", "pruned", "fits", "seconds", "GB"],
        [
            (title, len(race.finished), len(race.pruned), fits(race), usage.wall, usage.memory)
            for (title, race), usage in zip(races.items(), (small, large), strict=True)
        ],
    )
    needed, done = map(fits, races.values())
    hours_per_fit = large.wall / done / 3600
    print(f"\nExtrapolated: {needed * hours_per_fit:.1f} h if all rows need as many fits as 20,000 did,")
    print(f"and {5 * TRIALS * hours_per_fit:.0f} h if nothing were pruned.")
